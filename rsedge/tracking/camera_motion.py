"""How the ground has moved in the picture since the last frame."""

from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.imaging.frames import Frame
from rsedge.structures.pixels import Yuv420

Grey: TypeAlias = NDArray[np.uint8]
Homography: TypeAlias = NDArray[np.floating[Any]]

_SIDE = 256  # the longer side of the copy on which motion is measured; the distances below are in its pixels
_CORNERS = 48
_CORNER_SPACING = 13
_FLOW_TOLERANCE = 0.6
_FEATURE_TOLERANCE = 2.0
_NOISE = 0.12
_MIN_POINTS = 12
_TRUSTED_SHARE = 0.5  # of the corners agreeing; rows of parked cars make a wrong shift plausible to a smaller share
_RENEW_BELOW_SHARE = 0.85
_REANCHOR_FRAMES = 20
_REANCHOR_SHARE = 0.4  # of the first frame's corners that must be in view
_UNRELATED_LEVELS = 10  # mean difference between the thumbnails of two pictures of different places


class _Fit(NamedTuple):
    homography: Homography
    agreeing: int


class CameraMotion:
    """Follows corners from a key frame, not from the last frame, so that error does not pile up while hovering.

    After a jump too long for optical flow, as when frames are dropped, it matches ORB features instead.
    """

    def __init__(self, frame: Frame) -> None:
        self._last = small_grey(frame)
        self._to_source = _to_source(frame, self._last)
        self._rate = np.zeros((3, 3))  # the last step's change in a second
        self._key = _KeyFrame(self._last)

    def step(self, frame: Frame, seconds: float) -> Homography | None:
        """From the last frame's pixels to this one's. None if this shows another place, and then it is skipped.

        Where there is nothing to hold on to, as over calm water, the camera is taken to stand still.
        """
        grey = small_grey(frame)
        expected = (np.eye(3) + self._rate * min(seconds, 0.5)) @ self._key.to_last
        fit = self._key.follow(grey, expected)
        if fit:
            step = fit.homography @ np.linalg.inv(self._key.to_last)
        elif len(self._key.corners) and (matched := _match_features(self._last, grey)):
            step = matched.homography
        elif _look_unrelated(self._last, grey):
            return None
        else:
            step = np.eye(3)
        step /= step[2, 2]
        self._last, self._rate = grey, (step - np.eye(3)) / seconds
        if fit and fit.agreeing >= _RENEW_BELOW_SHARE * len(self._key.corners):
            self._key.to_last = fit.homography
        else:
            self._key = _KeyFrame(grey)
        return self._to_source @ step @ np.linalg.inv(self._to_source)


class Anchor:
    """Keeps hold of a video's first frame: by adding up the steps, and now and then by looking at that frame again."""

    def __init__(self, frame: Frame) -> None:
        self.from_first: Homography | None = np.eye(3)  # to the current frame's pixels. None while it is lost
        self._first = _KeyFrame(small_grey(frame))
        self._to_first = _to_source(frame, self._first.grey)
        self._frames = 0

    def follow(self, frame: Frame, step: Homography | None) -> None:
        """Take in the step from the last frame, or None after a cut."""
        self.from_first = None if step is None or self.from_first is None else step @ self.from_first
        self._frames += 1
        if self._frames % _REANCHOR_FRAMES and step is not None:
            return
        grey = small_grey(frame)
        to_source = _to_source(frame, grey)
        if self.from_first is not None:
            corrected = self._corrected(grey, np.linalg.inv(to_source) @ self.from_first @ self._to_first)
        else:
            matched = _match_features(self._first.grey, grey)
            corrected = None if matched is None else self._corrected(grey, matched.homography)
        if corrected is not None:
            self.from_first = to_source @ corrected @ np.linalg.inv(self._to_first)

    def _corrected(self, grey: Grey, estimate: Homography) -> Homography | None:
        corners = self._first.corners
        shown = (np.abs(moved(corners[:, 0], estimate) / grey.shape[::-1] - 0.5) < 0.45).all(axis=1)
        if shown.sum() < _REANCHOR_SHARE * len(corners):
            return None
        fit = _KeyFrame(self._first.grey, corners[shown]).follow(grey, estimate)
        return None if fit is None else fit.homography


class _KeyFrame:
    def __init__(self, grey: Grey, corners: NDArray[Any] | None = None) -> None:
        self.grey = grey
        self.to_last: Homography = np.eye(3)
        if corners is None:
            corners = cv2.goodFeaturesToTrack(grey, _CORNERS, 0.01, _CORNER_SPACING)
        self.corners = np.empty((0, 1, 2), np.float32) if corners is None else corners

    def follow(self, grey: Grey, expected: Homography) -> _Fit | None:
        if len(self.corners) < _MIN_POINTS:
            return None
        # Flow only shifts its patches, so a turn or a climb since the key frame is undone first.
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        aligned = cv2.warpPerspective(
            grey, expected, self.grey.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03
        shifted, followed, _ = cv2.calcOpticalFlowPyrLK(
            self.grey, aligned, self.corners, self.corners.copy(), winSize=(16, 16), maxLevel=2, criteria=criteria
        )
        arrived = cv2.perspectiveTransform(shifted, expected)
        kept = (followed.ravel() == 1) & (np.abs(arrived[:, 0] / grey.shape[::-1] - 0.5) < 0.5).all(axis=1)
        fit = _fit(self.corners[kept], arrived[kept], _FLOW_TOLERANCE)
        return fit if fit and fit.agreeing >= _TRUSTED_SHARE * len(self.corners) else None


def moved(points_xy: NDArray[Any], homography: Homography) -> NDArray[np.float64]:
    """(N, 2) points under a homography. NaN for those that it puts behind the camera."""
    x, y, depth = homography[:, :2] @ points_xy.T + homography[:, 2:]
    return (np.array([x, y]) / np.where(depth > 0, depth, np.nan)).T


def small_grey(frame: Frame, longer_side: int = _SIDE) -> Grey:
    picture = frame.host_pixels.y if isinstance(frame.host_pixels, Yuv420) else frame.image
    width, height = (
        max(1, round(side * longer_side / max(frame.width, frame.height))) for side in (frame.width, frame.height)
    )
    # Sampling to twice the size and then averaging costs the same for any source, and aliases little.
    double = cv2.resize(picture, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    grey = double if double.ndim == 2 else cv2.cvtColor(double, cv2.COLOR_BGR2GRAY)
    return np.asarray(cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA))


def _to_source(frame: Frame, grey: Grey) -> Homography:
    to_source = np.diag([frame.width / grey.shape[1], frame.height / grey.shape[0], 1])
    to_source[:2, 2] = to_source.diagonal()[:2] / 2  # pixel centres are whole numbers in the copy
    return to_source


def _match_features(before: Grey, after: Grey) -> _Fit | None:
    if min(after.shape) < 32:
        return None
    orb = cv2.ORB.create(400, nlevels=3, edgeThreshold=12, patchSize=23, fastThreshold=10)
    (points_before, looks_before), (points_after, looks_after) = (
        orb.detectAndCompute(x, None) for x in (before, after)
    )
    if min(len(points_before), len(points_after)) < _MIN_POINTS:
        return None
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(looks_before, looks_after, k=2)
    distinct = [best for best, second in nearest if best.distance < 0.85 * second.distance]
    start = np.array([points_before[match.queryIdx].pt for match in distinct], np.float32)
    end = np.array([points_after[match.trainIdx].pt for match in distinct], np.float32)
    fit = _fit(start, end, _FEATURE_TOLERANCE)
    return fit if fit and fit.agreeing >= max(1.5 * _MIN_POINTS, len(distinct) / 4) else None


def _fit(start: NDArray[Any], end: NDArray[Any], tolerance: float) -> _Fit | None:
    """A turn, scale and shift, which is steadier, or a homography where that explains much more: oblique views."""
    if len(start) < _MIN_POINTS:
        return None
    similarity, agree = cv2.estimateAffinePartial2D(
        start, end, ransacReprojThreshold=tolerance, maxIters=300, refineIters=3
    )
    if similarity is None:
        return None
    fit = _Fit(np.vstack([similarity, (0, 0, 1)]), int(agree.sum()))
    if (error := _typical_error(fit.homography, start, end)) > _NOISE:
        homography, agree = cv2.findHomography(start, end, cv2.RANSAC, tolerance, maxIters=100)
        if homography is not None and _typical_error(np.asarray(homography), start, end) < 0.7 * error:
            fit = _Fit(np.asarray(homography), int(agree.sum()))
    plausible = 0.25 < np.linalg.det(fit.homography) < 4 and np.abs(fit.homography[2, :2]).max() < 0.25 / _SIDE
    return fit if plausible and fit.agreeing >= _MIN_POINTS else None


def _typical_error(homography: Homography, start: NDArray[Any], end: NDArray[Any]) -> float:
    misses = cv2.perspectiveTransform(start.reshape(-1, 1, 2), homography) - end.reshape(-1, 1, 2)
    return float(np.sort(np.hypot(*misses.T), axis=None)[len(start) // 2])


def _look_unrelated(before: Grey, after: Grey) -> bool:
    first, second = (cv2.resize(grey, (16, 16), interpolation=cv2.INTER_AREA) for grey in (before, after))
    change = first.astype(float) - second
    return bool(np.abs(change - change.mean()).mean() > _UNRELATED_LEVELS)  # a change of exposure alone is none
