"""How a real camera departs from an ideal pinhole."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

_UNDISTORT_STEPS = 30


@dataclass(frozen=True)
class Lens:
    """OpenCV's camera model, apart from the focal length. The default is a pinhole with square pixels."""

    pixel_aspect: float = 1.0  # a pixel's width over its height
    centre: tuple[float, float] = (0.0, 0.0)  # the optical centre, right of and below the middle, in picture widths
    distortion: tuple[float, ...] = ()  # k1, k2, p1, p2 and optionally k3 to k6

    def to_rays(self, points_xy: NDArray[np.float64], hw: tuple[int, int], focal: float) -> NDArray[np.float64]:
        """How far right and down of the line of sight each pixel looks, at a distance of 1."""
        seen = (points_xy - self._principal_point(hw)) / (focal, focal * self.pixel_aspect)
        ideal = seen
        for _ in range(_UNDISTORT_STEPS if self.distortion else 0):
            radial, tangential = self._terms(ideal)
            ideal = (seen - tangential) / radial
        return ideal

    def to_pixels(self, from_camera: NDArray[np.float64], hw: tuple[int, int], focal: float) -> NDArray[np.float64]:
        """(N, 3) points right of, below and ahead of the camera, as homogeneous pixels."""
        across, ahead = from_camera[:, :2].copy(), from_camera[:, 2:]
        if self.distortion:  # the model folds back on itself outside the picture
            corner = np.hypot(*self.to_rays(np.zeros((1, 2)), hw, focal)[0])
            shown = np.hypot(*across.T) < corner * ahead[:, 0]
            radial, tangential = self._terms(across[shown] / ahead[shown])
            across[shown] = across[shown] * radial + tangential * ahead[shown]
        return np.hstack([across * (focal, focal * self.pixel_aspect) + ahead * self._principal_point(hw), ahead])

    def turned(self, quarters_clockwise: int, hw: tuple[int, int]) -> "Lens":
        """The lens of a picture that was turned, and then has the size `hw`."""
        turn, sideways = 1j**quarters_clockwise, quarters_clockwise % 2
        centre = complex(*self.centre) * turn * (hw[0] / hw[1] if sideways else 1)
        lens = replace(self, centre=(centre.real, centre.imag), pixel_aspect=self.pixel_aspect ** (1 - 2 * sideways))
        if not self.distortion:
            return lens
        k1, k2, p1, p2, *higher = self.distortion
        tilt = complex(p2, p1) * turn
        return replace(lens, distortion=(k1, k2, tilt.imag, tilt.real, *higher))

    def _principal_point(self, hw: tuple[int, int]) -> tuple[float, float]:
        return hw[1] * (0.5 + self.centre[0]), hw[0] / 2 + hw[1] * self.centre[1]

    def _terms(self, ideal: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.distortion, 0.0, 0.0, 0.0, 0.0)[:8]
        r2 = (ideal**2).sum(axis=1, keepdims=True)
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        return radial, 2 * ideal * (ideal @ (p2, p1))[:, None] + r2 * (p2, p1)
