"""The pictures of a survey so far, and what stood in each, so that ground that is seen again is recognised."""

import logging
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.imaging.frames import Frame
from rsedge.tracking.camera_motion import Homography, moved, small_grey
from rsedge.tracking.registration import Features, Registration, find_features, register

logger = logging.getLogger(__name__)

MAX_PICTURES = 5000
_PHOTO_SIDE, _VIDEO_SIDE = 900, 640
_CACHED_FEATURES = 64
_GRID = 24  # points a side, at which overlap is measured
_SURE_OVERLAP = 0.25  # of a picture. Less may be only the error of two poses
_MAX_POSE_ERROR = 0.35  # of a picture's longer side
_MAX_REGISTRATIONS = 10
_MAX_LINKS = 3
_MAX_WARNINGS = 5


class Ground(NamedTuple):
    """Where a frame's pixels lie, in metres on a plane that is the same for all frames."""

    homography: Callable[[], Homography | None]  # asked for only when it is needed
    is_exact: bool = False  # a map's is, and a camera's pose is not


class Sighted(NamedTuple):
    ids: NDArray[np.int64]
    boxes: NDArray[np.float64]


@dataclass(eq=False)
class Sheet:
    """One picture of the atlas."""

    name: str
    hw: tuple[int, int]
    jpeg: bytes  # a small grey copy. There is none of a map, which needs no registration
    to_ground: Homography | None
    from_first: Homography | None = None  # from the pixels of the stream's first picture
    objects: Sighted | None = None
    is_in_view: bool = False  # a video has not left it since it was added


class Atlas:
    def __init__(self) -> None:
        self.unregistered = 0  # pictures that overlap earlier ones, or may, and could not be matched with any
        self._sheets: list[Sheet] = []
        self._neighbours: list[tuple[Sheet, Homography | None]] = []
        self._features: OrderedDict[Sheet, Features] = OrderedDict()

    def __len__(self) -> int:
        return len(self._sheets)

    def sheet_of(self, frame: Frame, to_ground: Homography | None, *, is_exact: bool = False) -> Sheet:
        jpeg = b""
        if not is_exact:
            side = min(_PHOTO_SIDE if frame.still else _VIDEO_SIDE, max(frame.height, frame.width))
            jpeg = cv2.imencode(".jpg", small_grey(frame, side), (cv2.IMWRITE_JPEG_QUALITY, 88))[1].tobytes()
        name = frame.source if frame.still else f"{frame.source} at {frame.time:.1f} s"
        return Sheet(name, (frame.height, frame.width), jpeg, to_ground, is_in_view=not frame.still)

    def add(self, sheet: Sheet, objects: Sighted) -> None:
        sheet.objects = objects
        self._sheets = [*self._sheets[1 - MAX_PICTURES :], sheet]

    def leave(self) -> None:
        """After a cut, no sheet is still in view."""
        for sheet in self._sheets:
            sheet.is_in_view = False

    def recall(self, sheet: Sheet) -> Sighted:
        """The objects of earlier sheets that share ground with this one, in its pixels.

        Each sheet has inherited those of the ones before it, so for each place only the latest is registered.
        """
        grid = (np.mgrid[:_GRID, :_GRID].reshape(2, -1).T + 0.5) / _GRID * sheet.hw[::-1]
        uncovered = np.ones(len(grid), np.bool_)
        found: list[Sighted] = []
        failed: list[tuple[Sheet, Homography | None]] = []
        self._neighbours = self._candidates(sheet, grid)
        for earlier, expected in self._neighbours:
            if (
                not (_covers(earlier, expected, grid) & uncovered).any()
                or len(found) + len(failed) == _MAX_REGISTRATIONS
            ):
                continue
            if (registration := self._register(earlier, sheet, expected)) is None:
                failed.append((earlier, expected))
                continue
            uncovered &= ~_covers(earlier, registration.homography, grid, margin=-0.02)
            found.append(_carried(earlier, registration))
            if sheet.from_first is None and earlier.from_first is not None:
                sheet.from_first = registration.homography @ earlier.from_first
        for earlier, expected in failed:
            if (_covers(earlier, expected, grid) & uncovered).mean() > _SURE_OVERLAP:
                self._report(sheet, earlier)
                break
        ids = np.concatenate([np.empty(0, np.int64), *(each.ids for each in found)])
        boxes = np.concatenate([np.empty((0, 4)), *(each.boxes for each in found)])
        usable = np.flatnonzero(np.isfinite(boxes).all(axis=1))
        latest = usable[np.unique(ids[usable], return_index=True)[1]]
        return Sighted(ids[latest], boxes[latest])

    def earlier_views(self, points_xy: NDArray[np.float64]) -> NDArray[np.int64]:
        """How many earlier sheets surely showed each of some points of the one that was last recalled for."""
        views = np.zeros(len(points_xy), np.int64)
        for earlier, expected in self._neighbours:
            if expected is not None:
                views += _covers(earlier, expected, points_xy, margin=-0.05)
        return views

    def rename(self, old_ids: NDArray[np.int64], new_ids: NDArray[np.int64]) -> None:
        """In the sheets of the pass that is under way."""
        names = dict(zip(old_ids.tolist(), new_ids.tolist(), strict=True))
        for sheet in self._sheets:
            if sheet.is_in_view and sheet.objects is not None:
                sheet.objects.ids[:] = [names.get(each, each) for each in sheet.objects.ids.tolist()]

    def _candidates(self, sheet: Sheet, grid: NDArray[np.float64]) -> list[tuple[Sheet, Homography | None]]:
        """Earlier sheets, latest first, each with the homography from it to this one that is to be expected."""
        if sheet.to_ground is not None:
            placed = [(each, each.to_ground) for each in self._sheets if each.to_ground is not None]
            from_ground = np.linalg.inv(sheet.to_ground)
            near = {each: from_ground @ to_ground for each, to_ground in _overlapping(placed, sheet.to_ground, grid)}
            for each in self._sheets:
                each.is_in_view &= sheet.is_in_view and each in near
            return [(each, expected) for each, expected in reversed(near.items()) if not each.is_in_view]
        # Without poses, one of the last photos is the way to the others.
        for last in reversed(self._sheets[-_MAX_LINKS:]):
            if (link := self._register(last, sheet, None)) is not None:
                break
        else:
            return [(last, None) for last in self._sheets[-1:] if last.jpeg]
        if last.from_first is None:
            return [(last, link.homography)]
        from_first = link.homography @ last.from_first
        chained = [(each, np.linalg.inv(each.from_first)) for each in self._sheets if each.from_first is not None]
        linked = _overlapping(chained, np.linalg.inv(from_first), grid)
        return [(each, from_first @ to_first) for each, to_first in reversed(linked)]

    def _register(self, earlier: Sheet, sheet: Sheet, expected: Homography | None) -> Registration | None:
        if not (earlier.jpeg and sheet.jpeg):
            if expected is None or earlier.jpeg or sheet.jpeg:
                return None
            return Registration(expected, np.empty((0, 2)), np.empty((0, 2)))
        reach = _MAX_POSE_ERROR * max(sheet.hw)
        before, after = self._features_of(earlier), self._features_of(sheet)
        if expected is not None:
            before = _within(before, expected, sheet.hw, reach / 2)
            after = _within(after, np.linalg.inv(expected), earlier.hw, reach / 2)
        registration = register(before, after, sheet.hw)
        if registration is not None and expected is not None:  # one car park looks much like another
            supposed = moved(registration.anchors, expected @ np.linalg.inv(registration.homography))
            if not np.median(np.hypot(*(supposed - registration.anchors).T)) < reach:
                return None
        return registration

    def _features_of(self, sheet: Sheet) -> Features:
        if sheet not in self._features:
            grey = cv2.imdecode(np.frombuffer(sheet.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
            self._features[sheet] = find_features(np.asarray(grey), sheet.hw)
            if len(self._features) > _CACHED_FEATURES:
                self._features.popitem(last=False)
        self._features.move_to_end(sheet)
        return self._features[sheet]

    def _report(self, sheet: Sheet, earlier: Sheet) -> None:
        self.unregistered += 1
        if self.unregistered <= _MAX_WARNINGS:
            logger.warning(
                "Could not register %s with %s, so any objects that both show are counted twice.",
                sheet.name,
                earlier.name,
            )


def _overlapping(
    sheets: list[tuple[Sheet, Homography]], to_plane: Homography, grid: NDArray[np.float64]
) -> list[tuple[Sheet, Homography]]:
    """Of sheets with their homographies to a plane, those that show any of a picture's grid."""
    if not sheets:
        return []
    to_sheets = np.linalg.inv(np.array([homography for _, homography in sheets])) @ to_plane
    x, y, depth = (to_sheets @ np.column_stack([grid, np.ones(len(grid))])[::5].T).transpose(1, 0, 2)
    height, width = np.array([sheet.hw for sheet, _ in sheets]).T[..., None]
    shows = ((x > 0) & (x < width * depth) & (y > 0) & (y < height * depth)).any(axis=1)
    return [sheets[index] for index in np.flatnonzero(shows)]


def _covers(
    earlier: Sheet, homography: Homography | None, grid: NDArray[np.float64], margin: float = 0.0
) -> NDArray[np.bool_]:
    if homography is None:
        return np.ones(len(grid), np.bool_)
    return _inside(moved(grid, np.linalg.inv(homography)), earlier.hw, margin * max(earlier.hw))


def _within(features: Features, homography: Homography, hw: tuple[int, int], margin: float) -> Features:
    kept = _inside(moved(features.points, homography), hw, margin)
    return Features(features.points[kept], features.looks[kept])


def _inside(points: NDArray[np.float64], hw: tuple[int, int], margin: float) -> NDArray[np.bool_]:
    return np.asarray(((points > -margin) & (points < np.add(hw[::-1], margin))).all(axis=1))


def _carried(earlier: Sheet, registration: Registration) -> Sighted:
    """Its objects in the other picture. A box is carried as the ellipse in it, so that a turn does not inflate it."""
    assert earlier.objects is not None
    ids, boxes = earlier.objects
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    plain, right, down = (moved(centres + halves * step, registration.homography) for step in ((0, 0), (1, 0), (0, 1)))
    placed, halves = registration.place(centres), np.hypot(right - plain, down - plain)
    return Sighted(ids, np.hstack([placed - halves, placed + halves]))
