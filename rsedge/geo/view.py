"""What one picture shows of the ground."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsedge.geo.earth import LocalPlane
from rsedge.geo.pose import Pose
from rsedge.geo.relief import Relief

Points = NDArray[np.float64]  # (N, 2). A row of NaN stands for a point that is not on the ground

_MAX_USEFUL_RANGE = 6  # camera heights. Beyond it, the ground is too foreshortened to count as seen


class GroundView(ABC):
    hw: tuple[int, int]
    plane: LocalPlane | None = None  # of `metres`. None where the scale is known and the place is not
    pose: Pose | None = None  # a map has none

    @abstractmethod
    def metres(self, points_xy: Points) -> Points:
        """East and north of the plane's origin."""

    @abstractmethod
    def sizes(self, boxes: NDArray[Any]) -> Points:
        """The widths and heights of boxes, in metres."""

    def lat_lon(self, points_xy: Points) -> Points:
        return np.full_like(points_xy, np.nan) if self.plane is None else self.plane.to_lat_lon(self.metres(points_xy))

    def project(self, lat_lon: Points) -> NDArray[np.float64]:
        """Positions as (N, 3) homogeneous pixels, whose last value is negative behind the camera."""
        if self.plane is None or (to_plane := self.homography(self.plane)) is None:
            return np.full((len(lat_lon), 3), np.nan)
        return np.column_stack([self.plane.to_metres(lat_lon), np.ones(len(lat_lon))]) @ np.linalg.inv(to_plane).T

    def resolution(self) -> float | None:
        """Metres a pixel at the picture's centre, in the direction that is least foreshortened."""
        y, x = np.divide(self.hw, 2)
        metres = float(self.sizes(np.array([(x - 0.5, y - 0.5, x + 0.5, y + 0.5)])).min())
        return metres if metres > 0 else None

    def homography(self, plane: LocalPlane) -> NDArray[np.float64] | None:
        """From pixels to metres on a plane, as nearly as a homography can."""
        import cv2

        pixels, lat_lon = self.seen_grid
        if len(pixels) < 6:
            return None
        places = plane.to_metres(lat_lon)
        middle = places.mean(axis=0)  # OpenCV fits in single precision
        fitted, _ = cv2.findHomography(pixels, places - middle)
        if fitted is None or not abs(np.linalg.det(fitted)) > 0:
            return None
        return np.array([(1, 0, middle[0]), (0, 1, middle[1]), (0, 0, 1)]) @ fitted / (fitted[2] @ (*pixels[-1], 1))

    @cached_property
    def seen_grid(self) -> tuple[Points, Points]:
        """Pixels all over the picture that show the ground well, and their positions."""
        pixels = np.mgrid[:9, :9].reshape(2, -1).T / 8 * self.hw[::-1]
        reach = math.inf if self.pose is None else _MAX_USEFUL_RANGE * self.pose.height
        lat_lon = self.lat_lon(pixels)
        seen = np.isfinite(lat_lon).all(axis=1) & (np.hypot(*self.metres(pixels).T) < reach)
        return pixels[seen], lat_lon[seen]


class UnknownView(GroundView):
    """That of a moment without a pose, in a source that has them."""

    def __init__(self, hw: tuple[int, int]) -> None:
        self.hw = hw

    def metres(self, points_xy: Points) -> Points:
        return np.full_like(points_xy, np.nan)

    def sizes(self, boxes: NDArray[Any]) -> Points:
        return np.full((len(boxes), 2), np.nan)


class CameraView(GroundView):
    """Without `is_placed`, only the pose's height, tilt and lens mean anything."""

    pose: Pose

    def __init__(
        self, pose: Pose, hw: tuple[int, int], relief: Relief | None = None, *, is_placed: bool = True
    ) -> None:
        self.pose, self.hw, self._relief = pose, hw, relief
        self.plane = LocalPlane(pose.lat, pose.lon) if is_placed else None

    def metres(self, points_xy: Points) -> Points:
        rays = self.pose.rays(points_xy, self.hw)
        return rays[:, :2] * self._depths(rays)[:, None]

    def sizes(self, boxes: NDArray[Any]) -> Points:
        """Across the line of sight, so that the height of an object seen from the side is not taken for depth."""
        corners = self.pose.lens.to_rays(boxes.reshape(-1, 2), self.hw, self.pose.focal(self.hw)).reshape(-1, 2, 2)
        axes = self.pose.axes
        rays = (corners[:, 0] + corners[:, 1]) / 2 @ axes[:2] + axes[2]
        return (corners[:, 1] - corners[:, 0]) * self._depths(rays)[:, None]

    def project(self, lat_lon: Points) -> NDArray[np.float64]:
        if self.plane is None:
            return super().project(lat_lon)
        east_north = self.plane.to_metres(lat_lon)
        down = self._relief.drops(east_north) if self._relief else np.full(len(lat_lon), np.nan)
        from_camera = np.column_stack([east_north, np.nan_to_num(down, nan=self.pose.height)]) @ self.pose.axes.T
        return self.pose.lens.to_pixels(from_camera, self.hw, self.pose.focal(self.hw))

    def _depths(self, rays: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.pose.depths(rays) if self._relief is None else self._relief.depths(rays)


class MapView(GroundView):
    plane: LocalPlane

    def __init__(self, lat_lon: Callable[[Points], Points], hw: tuple[int, int]) -> None:
        self._lat_lon, self.hw = lat_lon, hw
        self.plane = LocalPlane(*np.nan_to_num(lat_lon(np.array([hw[::-1]]) / 2)[0]))

    def lat_lon(self, points_xy: Points) -> Points:
        return self._lat_lon(points_xy)

    def metres(self, points_xy: Points) -> Points:
        return self.plane.to_metres(self._lat_lon(points_xy))

    def sizes(self, boxes: NDArray[Any]) -> Points:
        corner, right, below = (self.metres(boxes[:, xy].astype(np.float64)) for xy in ([0, 1], [2, 1], [0, 3]))
        return np.column_stack([np.hypot(*(right - corner).T), np.hypot(*(below - corner).T)])
