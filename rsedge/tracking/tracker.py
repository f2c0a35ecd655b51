"""The life of tracks: started, confirmed, counted and forgotten."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsedge.imaging.frames import Frame
from rsedge.structures.boxes import centres
from rsedge.structures.detections import Detections
from rsedge.tracking.association import Association, associate, associate_standing, own_scores
from rsedge.tracking.atlas import Ground, Sighted
from rsedge.tracking.camera_motion import Anchor, CameraMotion, Homography
from rsedge.tracking.revisits import Revisits
from rsedge.tracking.step import Step
from rsedge.tracking.tracks import Tracks

MEMORY_FRAMES = 550  # how long a standing object is waited for. After that, only the atlas knows it
_DRIVING_MEMORY_S = 2.0  # while it should be in view
_OUT_OF_VIEW_MEMORY_S = 10.0
_FRAME_S = 1 / 30  # between frames that carry no times
_PHOTO_S = 1.0
_GLITCH_FRAMES = 10  # of another picture, after which it is a cut
# A sighting adds its score to a track's evidence, and a miss takes some away.
_EVIDENCE_TO_CONFIRM = 2.0
_EVIDENCE_TO_PROVE = 27.0  # three seconds at a score of 0.3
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
        self._anchor: Anchor | None = None
        self._revisits = Revisits()
        self._withdrawn: list[int] = []
        self._wanted: Sequence[int] | None = None
        self._sequence: object = None
        self._glitches = 0
        self._frame_time = self._frame_s = 0.0
        self._now = 0.0  # a clock that only goes forward, whatever the source's does

    @property
    def counts(self) -> dict[int, int]:
        """How many distinct objects of each class id have been confirmed so far."""
        return {class_id: count for class_id, count in sorted(self._counts.items()) if count}

    @property
    def unregistered(self) -> int:
        """How many pictures could not be registered with earlier ones, so that objects may have been counted twice."""
        return self._revisits.atlas.unregistered

    def update(self, frame: Frame, detections: Detections) -> Detections:
        """The same detections with `track_ids`, and each confirmed one with the class that its track has most had."""
        return self.advance(frame, detections)[0]

    def advance(
        self, frame: Frame, detections: Detections, ground: Ground | None = None, wanted: Sequence[int] | None = None
    ) -> tuple[Detections, Step]:
        """`update`, and what else it learnt. With `ground`, objects are recognised on a survey's next leg.

        Tracks of other classes than the `wanted` ones are followed, but have no id and are not counted.
        """
        self._wanted = wanted
        rows, from_first = (self._take_photo if frame.still else self._take_video_frame)(frame, detections, ground)
        tracks = self._tracks
        which = np.flatnonzero(rows >= 0)
        is_counted = tracks.counted_as[rows[which]] >= 0
        named, which = which[is_counted | self._are_unwanted()[rows[which]]], which[is_counted]
        track_ids, class_ids = np.full(len(detections), -1, np.int64), detections.class_ids.copy()
        track_ids[which], class_ids[named] = tracks.ids[rows[which]], tracks.class_ids[rows[named]]
        rows, withdrawn, self._withdrawn = rows[which], np.array(self._withdrawn, np.int64), []
        step = Step(
            self._now,
            from_first,
            which,
            track_ids[which],
            class_ids[which],
            tracks.positions()[rows],
            *tracks.stride(rows),
            *tracks.recent_ways(rows),
            withdrawn,
            tracks.ids.copy(),
        )
        self._forget(frame)
        return replace(detections, track_ids=track_ids, class_ids=class_ids), step

    def _take_photo(
        self, frame: Frame, detections: Detections, ground: Ground | None
    ) -> tuple[NDArray[np.intp], Homography | None]:
        """Each detection's row among the tracks, or -1 for a second box on one object; and `Step.from_first`."""
        self._start_afresh(None, None)
        self._now += _PHOTO_S
        sheet, tracks = self._revisits.before_photo(frame, ground, self._now)
        self._tracks, wh = tracks, (frame.width, frame.height)
        association = associate_standing(tracks, detections, wh)
        seen, new, scores = association.rows >= 0, association.new, own_scores(detections)
        tracks.put(association.rows[seen], detections.boxes[seen], self._now)
        tracks.tally(association.rows[seen], scores[seen], wh)
        rows = self._start_new(association, detections)
        self._tracks.score_sums[rows[new]] = scores[new]
        self._tracks.chances[rows[new]] += self._revisits.atlas.earlier_views(centres(detections.boxes[new]))
        self._confirm(rows[rows >= 0], _EVIDENCE_TO_CONFIRM, 0)  # a photograph may have no second one
        self._revisits.atlas.add(sheet, Sighted(self._tracks.ids.copy(), self._tracks.resting_boxes()))
        return rows, sheet.from_first

    def _take_video_frame(
        self, frame: Frame, detections: Detections, ground: Ground | None
    ) -> tuple[NDArray[np.intp], Homography | None]:
        seconds = frame.time - self._frame_time if frame.time > self._frame_time else _FRAME_S
        sequence, camera_step = (frame.width, frame.height, frame.source), None
        if self._motion and sequence == self._sequence:
            camera_step = self._motion.step(frame, seconds)
            self._glitches = self._glitches + 1 if camera_step is None else 0
            if 0 < self._glitches <= _GLITCH_FRAMES:
                self._tracks.misses += 1
                return np.full(len(detections), -1), None
        if camera_step is None:
            self._start_afresh(CameraMotion(frame), sequence)
        else:
            self._tracks.follow_camera(camera_step)
        if self._anchor is None:
            self._anchor = Anchor(frame)
        else:
            self._anchor.follow(frame, camera_step)
        self._frame_time, self._frame_s, self._now = frame.time, seconds, self._now + seconds
        if self._revisits.is_sheet_due(frame, camera_step) and ground is not None:
            self._tracks, duplicates = self._revisits.add_video_sheet(frame, ground, self._tracks, self._now)
            self._recount(duplicates, np.full(len(duplicates), -1, np.int32))

        wh = frame.width, frame.height
        association = associate(self._tracks, detections, wh, self._now)
        seen = association.rows >= 0
        self._tracks.see(association.rows[seen], detections.select(seen), wh, self._now)
        rows = self._start_new(association, detections)
        pace = min(max(seconds / _FRAME_S, 1), _MAX_PACE)  # a slow source has few frames to confirm an object by
        self._confirm(rows[rows >= 0], np.minimum(detections.scores[rows >= 0] * pace, _MAX_GAIN), _MISS_COST * pace)
        return rows, self._anchor.from_first

    def _start_afresh(self, motion: CameraMotion | None, sequence: object) -> None:
        self._motion, self._sequence, self._glitches = motion, sequence, 0
        self._revisits.retire(self._tracks)
        self._tracks = Tracks.start(Detections.empty(), self._now)

    def _start_new(self, association: Association, detections: Detections) -> NDArray[np.intp]:
        rows, new, voters = association
        self._tracks.vote(voters[voters >= 0], detections.class_ids[voters >= 0], detections.scores[voters >= 0])
        if new.any():
            rows[new] = len(self._tracks) + np.arange(new.sum())
            self._tracks = self._tracks.joined(Tracks.start(detections.select(new), self._now))
        return rows

    def _confirm(self, seen: NDArray[np.intp], gain: NDArray[np.float32] | float, miss_cost: float) -> None:
        tracks = self._tracks
        tracks.evidence[tracks.misses > 0] -= miss_cost
        tracks.evidence[seen] += gain
        tracks.proven |= tracks.evidence >= _EVIDENCE_TO_PROVE
        ready = np.flatnonzero((tracks.ids < 0) & (tracks.evidence >= _EVIDENCE_TO_CONFIRM))
        tracks.ids[ready] = self._next_id + np.arange(len(ready))
        self._next_id += len(ready)
        # What was counted before the wanted classes changed is no longer seen, and stays counted.
        counted_as = np.where(
            self._are_unwanted(), np.where(tracks.misses > 0, tracks.counted_as, -1), tracks.class_ids
        )
        self._recount(tracks, np.where((tracks.ids < 0) | tracks.are_doubtful(), -1, counted_as))

    def _are_unwanted(self) -> NDArray[np.bool_]:
        class_ids = self._tracks.class_ids
        return np.zeros(len(class_ids), np.bool_) if self._wanted is None else ~np.isin(class_ids, self._wanted)

    def _recount(self, tracks: Tracks, counted_as: NDArray[np.int32]) -> None:
        for row in np.flatnonzero(counted_as != tracks.counted_as).tolist():
            self._counts[int(tracks.counted_as[row])] -= 1
            self._counts[int(counted_as[row])] += 1
            if counted_as[row] < 0:
                self._withdrawn.append(int(tracks.ids[row]))
        del self._counts[-1]
        tracks.counted_as = counted_as

    def _forget(self, frame: Frame) -> None:
        tracks = self._tracks
        if frame.still or not tracks.misses.any():
            return
        gone = (tracks.misses > MEMORY_FRAMES) | ((tracks.ids < 0) & (tracks.evidence < 0))
        tracks.missing_s[tracks.misses == 0] = 0
        if (lost := tracks.are_driving() & (tracks.misses > 1)).any():
            places = centres(tracks.expected_boxes(self._now)) / (frame.width, frame.height)
            tracks.missing_s += self._frame_s * (lost & (np.abs(places - 0.5) < 0.5).all(axis=1))
            gone |= lost & (
                (tracks.missing_s > _DRIVING_MEMORY_S) | (tracks.unseen_s(self._now) > _OUT_OF_VIEW_MEMORY_S)
            )
        # Further out than a frame's own size, a remembered place has drifted too much to be of use.
        x, y = tracks.positions().T
        gone |= ~((np.abs(x / frame.width - 0.5) < 1.5) & (np.abs(y / frame.height - 0.5) < 1.5))
        if gone.any():
            self._revisits.retire(tracks.select(gone))
            self._tracks = tracks.select(~gone)
