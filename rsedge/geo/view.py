"""What one picture shows of the ground."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rsedge.geo.earth import LocalPlane
from rsedge.geo.pose import Pose


@dataclass(frozen=True, eq=False)
class GroundView:
    hw: tuple[int, int]
    lat_lon: Callable[[NDArray[np.float64]], NDArray[np.float64]]  # of (N, 2) pixels; NaN for those off the ground
    pose: Pose | None = None  # a map has none

    @classmethod
    def from_pose(cls, pose: Pose, hw: tuple[int, int]) -> "GroundView":
        return cls(hw, partial(pose.lat_lon, hw=hw), pose)

    @classmethod
    def unknown(cls, hw: tuple[int, int]) -> "GroundView":
        """That of a moment without a pose, in a source that has them."""
        return cls(hw, partial(np.full_like, fill_value=np.nan))

    def resolution(self) -> float | None:
        """Metres a pixel at the picture's centre, in the direction that is least foreshortened."""
        lat_lon = self.lat_lon(np.array([(0, 0), (1, 0), (0, 1)]) + np.divide(self.hw[::-1], 2))
        if not np.isfinite(lat_lon).all():
            return None
        return float(np.linalg.svd(LocalPlane(*lat_lon[0]).to_metres(lat_lon[1:]), compute_uv=False)[-1]) or None
