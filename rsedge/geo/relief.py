"""Where a camera's rays meet uneven ground."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_RANGE = 3000  # metres from the camera, on the ground
_MAX_STEPS, _STEPS_AT_ONCE, _REFINEMENTS = 1024, 16, 3
_EARTH_DIAMETER = 12_742_000


@dataclass(frozen=True, eq=False)
class Relief:
    """The ground around one camera."""

    elevations: NDArray[np.float32]
    span: tuple[float, float]  # the lowest and the highest of them
    to_cells: NDArray[np.float64]  # (3, 2): from east, north and 1 to a column and a row
    altitude: float = 0.0  # the camera's

    def drops(self, east_north: NDArray[np.float64]) -> NDArray[np.float64]:
        """How far the ground is below the camera at (..., 2) places. NaN where the model has none."""
        cells = east_north @ self.to_cells[:2] + self.to_cells[2]
        last = np.array(self.elevations.shape[::-1]) - 1
        inside = ((cells >= -0.5) & (cells <= last + 0.5)).all(axis=-1)
        low = np.clip(np.nan_to_num(cells), 0, last - 1).astype(np.intp)
        (x, y), (right, down) = np.moveaxis(low, -1, 0), np.moveaxis(cells - low, -1, 0)
        upper, lower = (
            self.elevations[row, x] * (1 - right) + self.elevations[row, x + 1] * right for row in (y, y + 1)
        )
        ground = upper * (1 - down) + lower * down - (east_north**2).sum(axis=-1) / _EARTH_DIAMETER
        return np.where(inside, self.altitude - ground, np.nan)

    def depths(self, rays: NDArray[np.float64]) -> NDArray[np.float64]:
        """By what each (east, north, down) ray is multiplied to reach the ground that it first meets."""
        level, down = np.maximum(np.hypot(rays[:, 0], rays[:, 1]), 1e-9), np.maximum(rays[:, 2], 1e-9)
        near = max(self.altitude - self.span[1] - 1, 0) / down
        far = np.minimum((self.altitude - self.span[0] + 2) / down, MAX_RANGE / level)
        cell = 1 / np.linalg.norm(self.to_cells[:2], 2)
        stride = np.maximum(np.minimum(cell / 2 / level, (far - near) / 2), (far - near) / _MAX_STEPS)
        beyond, marching = np.full(len(rays), np.nan), np.flatnonzero(near < far)
        while len(marching):
            steps = near[marching, None] + stride[marching, None] * np.arange(1, _STEPS_AT_ONCE + 1)
            under = self._clearance(rays[marching, None], steps) <= 0
            met = under.any(axis=1)
            beyond[marching[met]], near[marching] = steps[met, under[met].argmax(axis=1)], steps[:, -1]
            marching = marching[~met & (steps[:, -1] < far[marching])]
        return self._refined(rays, beyond - stride, beyond)

    def _refined(self, rays: NDArray[Any], before: NDArray[Any], beyond: NDArray[Any]) -> NDArray[np.float64]:
        """By false position. A ray that met the ground straight out of a void stays NaN."""
        over, under = self._clearance(rays, before), self._clearance(rays, beyond)
        for _ in range(_REFINEMENTS):
            depth = before + (beyond - before) * over / np.maximum(over - under, 1e-9)
            clearance = self._clearance(rays, depth)
            before, over = np.where(clearance > 0, (depth, clearance), (before, over))
            beyond, under = np.where(clearance > 0, (beyond, under), (depth, clearance))
        return depth

    def _clearance(self, rays: NDArray[Any], depths: NDArray[Any]) -> NDArray[np.float64]:
        return self.drops(rays[..., :2] * depths[..., None]) - rays[..., 2] * depths
