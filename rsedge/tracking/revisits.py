"""Giving objects their old ids when ground is seen again: in an overlapping photo, or on a survey's next leg."""

import numpy as np
from numpy.typing import NDArray

from rsedge.imaging.frames import Frame
from rsedge.structures.detections import Detections
from rsedge.tracking.association import pair_standing
from rsedge.tracking.atlas import Atlas, Ground, Sheet, Sighted
from rsedge.tracking.camera_motion import Homography, moved
from rsedge.tracking.tracks import Tracks

_SHEET_SPACING = 0.3  # of a video's shorter side
_SHEET_MARGIN = 0.3  # of the picture: what came and went between two sheets lies there
_MAX_RETIRED, _MAX_BATCHES = 500_000, 256


class Revisits:
    """The atlas, and the tracks that it can bring back."""

    def __init__(self) -> None:
        self.atlas = Atlas()
        self._retired: list[Tracks] = []
        self._since_sheet: Homography | None = None

    def retire(self, tracks: Tracks) -> None:
        if len(self.atlas) and (kept := (tracks.ids >= 0) & ~tracks.are_driving()).any():
            self._retired.append(tracks.select(kept))
        if len(self._retired) > _MAX_BATCHES:
            self._retired = [Tracks.joined(*self._retired).select(slice(-_MAX_RETIRED, None))]

    def before_photo(self, frame: Frame, ground: Ground | None, now: float) -> tuple[Sheet, Tracks]:
        """The photo's sheet, and the known objects in it. All tracks must have been retired."""
        to_ground = ground.homography() if ground else None
        is_exact = ground is not None and ground.is_exact and to_ground is not None
        sheet = self.atlas.sheet_of(frame, to_ground, is_exact=is_exact)
        sheet.from_first = None if len(self.atlas) else np.eye(3)
        ids, boxes = self.atlas.recall(sheet)
        shown = (boxes[:, 2:] > 0).all(axis=1) & (boxes[:, :2] < (frame.width, frame.height)).all(axis=1)
        return sheet, self._bring_back(Sighted(ids[shown], boxes[shown]), now)

    def is_sheet_due(self, frame: Frame, step: Homography | None) -> bool:
        """Take in a video's step from its last frame, or None after a cut."""
        if step is None:
            self.atlas.leave()
        if step is None or self._since_sheet is None:
            self._since_sheet = None
            return True
        self._since_sheet = step @ self._since_sheet
        points = np.array([(0.2, 0.5), (0.8, 0.5), (0.5, 0.8)]) * (frame.width, frame.height)
        shift = np.abs(moved(points, self._since_sheet) - points).max()
        return not shift < _SHEET_SPACING * min(frame.width, frame.height)

    def add_video_sheet(self, frame: Frame, ground: Ground, tracks: Tracks, now: float) -> tuple[Tracks, Tracks]:
        """The tracks, with old ids where the ground is known, and those that have turned out to be duplicates."""
        duplicates = tracks.select(np.zeros(len(tracks), np.bool_))
        if (to_ground := ground.homography()) is None:
            return tracks, duplicates
        self._since_sheet = np.eye(3)
        sheet = self.atlas.sheet_of(frame, to_ground)
        if len((known := self.atlas.recall(sheet)).ids):
            tracks, duplicates = self._merge(tracks, known, max(sheet.hw), now)
        near = (np.abs(tracks.positions() / (frame.width, frame.height) - 0.5) < 0.5 + _SHEET_MARGIN).all(axis=1)
        standing = near & (tracks.ids >= 0) & ~tracks.are_driving()
        self.atlas.add(sheet, Sighted(tracks.ids[standing], tracks.resting_boxes()[standing]))
        return tracks, duplicates

    def _merge(self, tracks: Tracks, known: Sighted, side: int, now: float) -> tuple[Tracks, Tracks]:
        """The known objects replace the standing tracks at their places, whose own memory of them has drifted."""
        is_known = np.isin(tracks.ids, known.ids)
        standing = np.flatnonzero(~tracks.are_driving() & ~(is_known & (tracks.misses > 0)))
        which, near = pair_standing(tracks.resting_boxes()[standing], known.boxes, side)
        paired, boxes = standing[which], known.boxes.copy()
        boxes[near] = tracks.resting_boxes()[paired]
        is_twin = np.zeros(len(tracks), np.bool_)
        is_twin[paired] = ~is_known[paired]
        returning = is_known & ~tracks.are_driving()
        self.retire(tracks.select(returning))
        back = self._bring_back(Sighted(known.ids, boxes), now)
        is_twin[paired] &= np.isin(known.ids[near], back.ids)
        renamed = is_twin[paired] & (tracks.ids[paired] >= 0)
        self.atlas.rename(tracks.ids[paired][renamed], known.ids[near][renamed])
        return tracks.select(~returning & ~is_twin).joined(back), tracks.select(is_twin)

    def _bring_back(self, known: Sighted, now: float) -> Tracks:
        """`known.ids` ascend."""
        retired = Tracks.start(Detections.empty(), now).joined(*self._retired)
        wanted: NDArray[np.bool_] = np.isin(retired.ids, known.ids)
        self._retired = [retired.select(np.flatnonzero(~wanted)[-_MAX_RETIRED:])]
        back = retired.select(wanted)
        back.put(slice(None), known.boxes[np.searchsorted(known.ids, back.ids)], now)
        back.misses[:] = 1
        return back
