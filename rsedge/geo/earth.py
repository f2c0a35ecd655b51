"""Between WGS 84 positions and metres on the ground nearby."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

_EQUATOR_RADIUS = 6378137.0
_SQUASH = 1 - 6.69437999014e-3  # the square of the polar radius over the equator's


class LocalPlane:
    """East and north in the plane that touches the Earth at a point. It holds at the poles and the 180th meridian."""

    def __init__(self, lat: float, lon: float) -> None:
        self.origin = lat, lon

    def to_lat_lon(self, east_north: NDArray[Any]) -> NDArray[np.float64]:
        centre, axes = self._frame
        x, y, z = (centre + east_north @ axes).T
        return np.degrees([np.arctan2(z, _SQUASH * np.hypot(x, y)), np.arctan2(y, x)]).T

    def to_metres(self, lat_lon: NDArray[Any]) -> NDArray[np.float64]:
        centre, axes = self._frame
        radians = np.radians(lat_lon.T)
        (sin_lat, sin_lon), (cos_lat, cos_lon) = np.sin(radians), np.cos(radians)
        radius = _EQUATOR_RADIUS / np.sqrt(1 - (1 - _SQUASH) * sin_lat**2)
        return ((radius * np.array([cos_lat * cos_lon, cos_lat * sin_lon, _SQUASH * sin_lat])).T - centre) @ axes.T

    @cached_property
    def _frame(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The origin, and the directions east and north, in Earth-centred coordinates."""
        (sin_lat, cos_lat), (sin_lon, cos_lon) = ((math.sin(a), math.cos(a)) for a in map(math.radians, self.origin))
        radius = _EQUATOR_RADIUS / math.sqrt(1 - (1 - _SQUASH) * sin_lat**2)
        centre = radius * np.array([cos_lat * cos_lon, cos_lat * sin_lon, _SQUASH * sin_lat])
        return centre, np.array([(-sin_lon, cos_lon, 0), (-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat)])
