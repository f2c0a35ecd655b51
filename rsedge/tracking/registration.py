"""Finding the same ground in two pictures that were taken far apart."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.tracking.camera_motion import Grey, Homography, moved

_FEATURES = 2000
_DISTINCT_RATIO = 0.8
_TOLERANCE = 0.004  # of the picture's longer side
_RELIEF_TOLERANCE = 0.025  # how far hills and roofs may lie from the plane, likewise
_MIN_MATCHES = 15
_NEIGHBOURS = 7
_MAX_SCALE = 4


class Features(NamedTuple):
    points: NDArray[np.float32]  # (N, 2), in pixels of the source
    looks: NDArray[Any]  # (N, 128)


class Registration(NamedTuple):
    homography: Homography
    anchors: NDArray[np.float64]  # matched points, as the homography places them
    offsets: NDArray[np.float64]  # from there to where they really are

    def place(self, points_xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Ground is not flat, so each point also moves as the matches around it do."""
        placed = moved(points_xy, self.homography)
        if not len(self.anchors) or not len(placed):
            return placed
        matcher = cv2.BFMatcher(cv2.NORM_L2)
        nearest = matcher.knnMatch(
            np.nan_to_num(placed).astype(np.float32), self.anchors.astype(np.float32), _NEIGHBOURS
        )
        indices = [[match.trainIdx for match in row] for row in nearest]
        return placed + np.median(self.offsets[indices], axis=1)


def find_features(grey: Grey, hw: tuple[int, int]) -> Features:
    """SIFT features of a small copy of a picture whose own size is `hw`."""
    keypoints, looks = cv2.SIFT.create(_FEATURES, contrastThreshold=0.02).detectAndCompute(grey, None)
    if not keypoints:
        return Features(np.empty((0, 2), np.float32), np.empty((0, 128), np.uint8))
    points = (np.array([keypoint.pt for keypoint in keypoints]) + 0.25) * np.divide(hw, grey.shape)[::-1]
    return Features(points.astype(np.float32), np.asarray(looks).astype(np.uint8))


def register(earlier: Features, later: Features, later_hw: tuple[int, int]) -> Registration | None:
    if min(len(earlier.points), len(later.points)) < _MIN_MATCHES:
        return None
    first, second = _distinct_matches(earlier.looks.astype(np.float32), later.looks.astype(np.float32))
    if len(first) < _MIN_MATCHES:
        return None
    start, end, side = earlier.points[first], later.points[second], max(later_hw)
    homography, agree = cv2.findHomography(start, end, cv2.RANSAC, _TOLERANCE * side, maxIters=3000)
    if homography is None or len(np.unique(end[agree.ravel() > 0].round(), axis=0)) < _MIN_MATCHES:
        return None
    depth = start[agree.ravel() > 0] @ homography[2, :2] + homography[2, 2]
    homography, depth = homography / np.median(depth), depth / np.median(depth)
    area_scale = np.linalg.det(homography) / depth**3
    if not ((area_scale > _MAX_SCALE**-2) & (area_scale < _MAX_SCALE**2)).all():
        return None
    anchors = moved(start, homography)
    near = np.hypot(*(end - anchors).T) < _RELIEF_TOLERANCE * side
    return Registration(homography, anchors[near], (end - anchors)[near])


def _distinct_matches(first: NDArray[Any], second: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Lowe's ratio test. One matrix product is several times quicker than OpenCV's matcher."""
    distances = (second**2).sum(axis=1) - 2 * first @ second.T
    rows, best, own = np.arange(len(first)), distances.argmin(axis=1), (first**2).sum(axis=1)
    nearest = distances[rows, best] + own
    distances[rows, best] = np.inf
    distinct = nearest < _DISTINCT_RATIO**2 * (distances.min(axis=1) + own)
    return rows[distinct], best[distinct]
