"""The life of tracks: started, confirmed, counted and forgotten."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsedge.imaging.frames import Frame
from rsedge.structures.detections import Detections
from rsedge.tracking.association import associate
from rsedge.tracking.camera_motion import CameraMotion
from rsedge.tracking.tracks import Tracks

MEMORY_FRAMES = 550  # how long a standing object is waited for. No id returns after a longer absence
_DRIVING_MEMORY_S = 2.0
_FRAME_S = 1 / 30  # between frames that carry no times
_GLITCH_FRAMES = 10  # of another picture, after which it is a cut
# A sighting adds its score to a track's evidence, and a miss takes some away.
_EVIDENCE_TO_CONFIRM = 2.0
_MISS_COST = 0.3
_MAX_PACE = 3  # a frame counts for at most so many at 30 a second
_MAX_GAIN = 1.5  # one sighting is never enough


class Tracker:
    """Gives the detections of one source's frames ids that last, and counts the distinct objects.

    Call `update` for the frames in order, from one thread at a time. Frames may be missing. Ids are never reused.
    """

    def __init__(self) -> None:
        self._tracks = Tracks.start(Detections.empty(), 0.0)
        self._counts: Counter[int] = Counter()
        self._next_id = 1
        self._motion: CameraMotion | None = None
        self._sequence: object = None
        self._glitches = 0
        self._frame_time = 0.0
        self._now = 0.0  # a clock that only goes forward, whatever the source's does

    @property
    def counts(self) -> dict[int, int]:
        """How many distinct objects of each class id have been confirmed so far."""
        return {class_id: count for class_id, count in sorted(self._counts.items()) if count}

    def update(self, frame: Frame, detections: Detections) -> Detections:
        """The same detections with `track_ids`, and each confirmed one with the class that its track has most had."""
        seconds = frame.time - self._frame_time if frame.time > self._frame_time else _FRAME_S
        if not self._follow_camera(frame, seconds):
            self._tracks.misses += 1
            self._forget(frame)
            return replace(detections, track_ids=np.full(len(detections), -1, np.int64))
        self._frame_time, self._now = frame.time, self._now + seconds
        rows = self._assign(frame, detections)
        tracked, tracks = np.flatnonzero(rows >= 0), self._tracks
        # A slow source has few frames to confirm an object by, and a photograph has no second one.
        pace = float(np.clip(seconds / _FRAME_S, 1, _MAX_PACE))
        gain = _EVIDENCE_TO_CONFIRM if frame.still else np.minimum(detections.scores[tracked] * pace, _MAX_GAIN)
        self._confirm(rows[tracked], gain, _MISS_COST * pace)

        track_ids, class_ids = np.full(len(detections), -1, np.int64), detections.class_ids.copy()
        confirmed = tracked[tracks.ids[rows[tracked]] >= 0]
        track_ids[confirmed], class_ids[confirmed] = tracks.ids[rows[confirmed]], tracks.class_ids[rows[confirmed]]
        self._forget(frame)
        return replace(detections, track_ids=track_ids, class_ids=class_ids)

    def _follow_camera(self, frame: Frame, seconds: float) -> bool:
        """Move the tracks with the ground, or drop them after a cut. False for a frame that may be a passing glitch."""
        sequence = frame.width, frame.height, None if frame.still else frame.source
        if self._motion and sequence == self._sequence:
            if (homography := self._motion.step(frame, seconds)) is not None:
                self._tracks.follow_camera(homography)
                self._glitches = 0
                return True
            self._glitches += 1
            if not frame.still and self._glitches <= _GLITCH_FRAMES:
                return False
        self._motion, self._sequence, self._glitches = CameraMotion(frame), sequence, 0
        self._tracks = Tracks.start(Detections.empty(), self._now)
        return True

    def _assign(self, frame: Frame, detections: Detections) -> NDArray[np.intp]:
        """Continue and start tracks. Gives each detection's row among them, or -1 for a second box on one object."""
        tracks, wh = self._tracks, (frame.width, frame.height)
        rows, new = associate(tracks, detections, wh, self._now)
        classes_before = tracks.class_ids.copy()
        tracks.see(rows[rows >= 0], detections.select(rows >= 0), wh, self._now)
        reclassed = (tracks.class_ids != classes_before) & (tracks.ids >= 0)
        self._counts.subtract(classes_before[reclassed].tolist())
        self._counts.update(tracks.class_ids[reclassed].tolist())
        if new.any():
            rows[new] = len(tracks) + np.arange(new.sum())
            self._tracks = tracks.joined(Tracks.start(detections.select(new), self._now))
        return rows

    def _confirm(self, seen: NDArray[np.intp], gain: NDArray[np.float32] | float, miss_cost: float) -> None:
        tracks = self._tracks
        tracks.evidence[tracks.misses > 0] -= miss_cost
        tracks.evidence[seen] += gain
        ready = np.flatnonzero((tracks.ids < 0) & (tracks.evidence >= _EVIDENCE_TO_CONFIRM))
        tracks.ids[ready] = self._next_id + np.arange(len(ready))
        self._next_id += len(ready)
        self._counts.update(tracks.class_ids[ready].tolist())

    def _forget(self, frame: Frame) -> None:
        tracks = self._tracks
        if not tracks.misses.any():
            return
        gone = (tracks.misses > MEMORY_FRAMES) | ((tracks.ids < 0) & (tracks.evidence < 0))
        gone |= tracks.are_driving() & (tracks.unseen_s(self._now) > _DRIVING_MEMORY_S) & (tracks.misses > 1)
        # Further out than a frame's own size, a remembered place has drifted too much to be of use.
        x, y = tracks.positions().T
        gone |= ~((np.abs(x / frame.width - 0.5) < 1.5) & (np.abs(y / frame.height - 0.5) < 1.5))
        if gone.any():
            self._tracks = tracks.select(~gone)
