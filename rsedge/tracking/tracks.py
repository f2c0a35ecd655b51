"""What is remembered of each object, as arrays with a row for each track."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.structures.detections import Detections

# A track keeps running means of its centre, over so many seconds. The first is its position, and the gap to the second
# predicts it. The gap from there to the third gives a steadier velocity, and the gap to the fourth tells driving from
# the jitter of a parked car's box. The last is reset at each stride, so that even a crawl adds up to one.
_MEMORY_S = np.array([0.02, 0.3, 1.0, 2.0, 10.0])
_NOW, _RECENT, _EARLIER, _HOME, _WAYPOINT = range(5)
_MIN_VELOCITY_S = 0.35
_JITTER = 0.12  # distances are in lengths of the object
_TRAVEL = 0.6
_SIZE_GAIN = 0.5
_EDGE_PX = 2.0
_SETTLED = 10  # sightings
_DRIVING_STRIDE = 0.15
CONFIDENT = 0.5


@dataclass(eq=False)
class Tracks:
    centres: NDArray[np.float64]  # (N, 5, 2), in pixels of the current frame
    times: NDArray[np.float64]  # (N, 5): the same means of the times of the sightings
    sizes: NDArray[np.float64]  # (N, 2)
    ids: NDArray[np.int64]  # -1 until confirmed
    class_ids: NDArray[np.int32]
    votes: NDArray[np.float32]  # (N, classes so far): the sums of its scores
    evidence: NDArray[np.float64]
    misses: NDArray[np.int64]  # frames since it was last seen
    missing_s: NDArray[np.float64]  # for how long since then it should have been in view
    sightings: NDArray[np.int64]
    chances: NDArray[np.int64]  # frames that showed its place
    score_sums: NDArray[np.float64]
    proven: NDArray[np.bool_]  # it has moved, or was once seen steadily for long
    counted_as: NDArray[np.int32]  # the class under which it is in the counts, or -1

    @classmethod
    def start(cls, found: Detections, now: float) -> "Tracks":
        boxes, count = found.boxes.astype(np.float64), len(found)
        votes = np.zeros((count, found.class_ids.max(initial=0) + 1), np.float32)
        votes[np.arange(count), found.class_ids] = found.scores
        return cls(
            centres=np.repeat((boxes[:, None, :2] + boxes[:, None, 2:]) / 2, len(_MEMORY_S), axis=1),
            times=np.full((count, len(_MEMORY_S)), now),
            sizes=np.maximum(boxes[:, 2:] - boxes[:, :2], 1),
            ids=np.full(count, -1, np.int64),
            class_ids=found.class_ids.astype(np.int32),
            votes=votes,
            evidence=np.zeros(count),
            misses=np.zeros(count, np.int64),
            missing_s=np.zeros(count),
            sightings=np.ones(count, np.int64),
            chances=np.ones(count, np.int64),
            score_sums=found.scores.astype(np.float64),
            proven=np.zeros(count, np.bool_),
            counted_as=np.full(count, -1, np.int32),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, which: NDArray[Any] | slice) -> "Tracks":
        return Tracks(**{name: column[which] for name, column in vars(self).items()})

    def joined(self, *others: "Tracks") -> "Tracks":
        parts = self, *others
        for part in parts:
            part._make_room(max(each.votes.shape[1] for each in parts))
        return Tracks(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(self)})

    def put(self, rows: NDArray[np.intp] | slice, boxes: NDArray[Any], now: float) -> None:
        """Stand tracks at places, with no past motion."""
        self.centres[rows] = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
        self.sizes[rows], self.times[rows] = np.maximum(boxes[:, 2:] - boxes[:, :2], 1), now

    def follow_camera(self, homography: NDArray[np.floating[Any]]) -> None:
        if len(self):
            depth = self.centres[:, _NOW] @ homography[2, :2] + homography[2, 2]
            self.sizes *= np.sqrt(np.abs(np.linalg.det(homography) / depth**3))[:, None]
            self.centres = np.asarray(cv2.perspectiveTransform(self.centres, homography))

    def positions(self) -> NDArray[np.float64]:
        return self.centres[:, _NOW]

    def lengths(self) -> NDArray[np.float64]:
        return np.maximum(self.sizes[:, 0], self.sizes[:, 1])

    def are_driving(self) -> NDArray[np.bool_]:
        return np.hypot(*(self.centres[:, _NOW] - self.centres[:, _HOME]).T) > _TRAVEL * self.lengths()

    def resting_boxes(self) -> NDArray[np.float64]:
        return np.hstack([self.centres[:, _HOME] - self.sizes / 2, self.centres[:, _HOME] + self.sizes / 2])

    def strayed_from_home(self, boxes: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The settled, standing tracks for which `boxes` are not where they have long stood, and the boxes there."""
        away = np.hypot(*((boxes[:, :2] + boxes[:, 2:]) / 2 - self.centres[:, _HOME]).T)
        rows = np.flatnonzero((away > _JITTER * self.lengths()) & (self.sightings >= _SETTLED) & ~self.are_driving())
        return rows, self.resting_boxes()[rows]

    def are_doubtful(self) -> NDArray[np.bool_]:
        """Weak, unproven, and missing from most of the frames that showed their place."""
        return (2 * self.sightings < self.chances) & (self.score_sums < CONFIDENT * self.sightings) & ~self.proven

    def stride(self, rows: NDArray[np.intp]) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        """Which of `rows` have gone further than their boxes jitter since their last stride, and from where."""
        centres, lengths = self.centres[rows], self.lengths()[rows]
        from_home, from_waypoint = (np.hypot(*(centres[:, _NOW] - centres[:, mean]).T) for mean in (_HOME, _WAYPOINT))
        strode = from_waypoint > np.where(from_home > _TRAVEL * lengths, _DRIVING_STRIDE, _TRAVEL) * lengths
        self.centres[rows[strode], _WAYPOINT] = centres[strode, _NOW]
        self.proven[rows[strode]] = True
        return strode, centres[:, _WAYPOINT]

    def recent_ways(self, rows: NDArray[np.intp]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """(N, 2, 2) points that each went from and to, and in how many seconds: NaN for one that is too new."""
        ways, took = (
            self.centres[rows, _EARLIER : _RECENT - 1 : -1],
            self.times[rows, _RECENT] - self.times[rows, _EARLIER],
        )
        stands = np.hypot(*(ways[:, 1] - ways[:, 0]).T) < _JITTER * self.lengths()[rows]
        ways[stands, 0] = ways[stands, 1]
        return ways, np.where(took >= _MIN_VELOCITY_S, took, np.nan)

    def unseen_s(self, now: float) -> NDArray[np.float64]:
        return now - self.times[:, _NOW]

    def expected_boxes(self, now: float) -> NDArray[np.float64]:
        """A lost object is looked for where it stood, unless it was driving."""
        way = self.centres[:, _NOW] - self.centres[:, _RECENT]
        took = np.maximum(self.times[:, _NOW] - self.times[:, _RECENT], 1e-3)
        squared = way[:, 0] ** 2 + way[:, 1] ** 2
        belief = squared / (squared + (_JITTER * self.lengths()) ** 2)
        ahead = np.where((self.misses == 0) | self.are_driving(), belief * self.unseen_s(now) / took, belief - 1)
        centres = self.centres[:, _NOW] + way * ahead[:, None]
        if len(rows := np.flatnonzero((ahead > 0) & (self.unseen_s(now) > _MEMORY_S[_RECENT]) & (self.misses > 1))):
            # Over a long absence, only the steadier velocity will do.
            way, took = (means[rows, _RECENT] - means[rows, _EARLIER] for means in (self.centres, self.times))
            ahead = (now - self.times[rows, _RECENT]) / np.maximum(took, 1e-3)
            centres[rows] = self.centres[rows, _RECENT] + way * ahead[:, None]
        return np.hstack([centres - self.sizes / 2, centres + self.sizes / 2])

    def see(self, rows: NDArray[np.intp], found: Detections, wh: tuple[int, int], now: float) -> None:
        """Take in one detection for each of `rows`."""
        low, high = self._whole_boxes(rows, found.boxes, wh)
        gain = -np.expm1(-self.unseen_s(now)[rows, None] / _MEMORY_S)
        self.centres[rows] += gain[..., None] * ((low + high)[:, None] / 2 - self.centres[rows])
        self.times[rows] += gain * (now - self.times[rows])
        self.sizes[rows] += _SIZE_GAIN * (np.maximum(high - low, 1) - self.sizes[rows])
        self.tally(rows, found.scores, wh)

    def tally(self, seen: NDArray[np.intp], scores: NDArray[np.float32], wh: tuple[int, int]) -> None:
        """Note which were seen in a frame, and which of the others should have been."""
        x, y = self.centres[:, _NOW].T
        half_width, half_height = self.sizes.T / 2
        had_chance = (np.minimum(x, wh[0] - x) > half_width) & (np.minimum(y, wh[1] - y) > half_height)
        had_chance[seen] = True
        self.chances += had_chance
        self.sightings[seen] += 1
        self.score_sums[seen] += scores
        self.misses += 1
        self.misses[seen] = 0

    def vote(self, rows: NDArray[np.intp], class_ids: NDArray[np.int32], scores: NDArray[np.float32]) -> None:
        self._make_room(class_ids.max(initial=0) + 1)
        self.votes[rows, class_ids] += scores
        rivals = rows[class_ids != self.class_ids[rows]]
        self.class_ids[rivals] = self.votes[rivals].argmax(axis=1)

    def _make_room(self, classes: int) -> None:
        if classes > self.votes.shape[1]:
            self.votes = np.pad(self.votes, ((0, 0), (0, classes - self.votes.shape[1])))

    def _whole_boxes(
        self, rows: NDArray[np.intp], boxes: NDArray[np.float32], wh: tuple[int, int]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Opposite corners, with what the frame cuts off put back. Coming further into view is not taken for motion."""
        low, high = boxes[:, :2].astype(np.float64), boxes[:, 2:].astype(np.float64)
        cut_low, cut_high = low < _EDGE_PX, high > np.subtract(wh, _EDGE_PX)
        at, axis = np.nonzero(cut_low != cut_high)
        track, outward = rows[at], np.where(cut_low[at, axis], -1, 1)
        revealed = (high - low)[at, axis] - self.sizes[track, axis]
        self.sizes[track, axis] += np.maximum(revealed, 0)
        self.centres[track, :, axis] += (outward * np.maximum(revealed, 0) / 2)[:, None]
        low[at, axis] += np.minimum(revealed, 0) * (outward < 0)
        high[at, axis] -= np.minimum(revealed, 0) * (outward > 0)
        return low, high
