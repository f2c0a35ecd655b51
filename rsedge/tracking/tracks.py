"""What is remembered of each object, as arrays with a row for each track."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.structures.detections import Detections

# A track keeps three running means of its centre, over so many seconds. The first is its position, the gap to the
# second gives its velocity, and the gap to the third tells driving from the jitter of a parked car's box.
_MEMORY_S = np.array([0.02, 0.3, 2.0])
_NOW, _RECENT, _HOME = range(3)
_JITTER = 0.12  # distances are in lengths of the object
_TRAVEL = 0.6
_SIZE_GAIN = 0.5
_EDGE_PX = 2.0
_MAX_VOTES = 10.0  # so that a class can still be overturned after a long time


@dataclass(eq=False)
class Tracks:
    centres: NDArray[np.float64]  # (N, 3, 2), in pixels of the current frame
    times: NDArray[np.float64]  # (N, 3): the same means of the times of the sightings
    sizes: NDArray[np.float64]  # (N, 2)
    ids: NDArray[np.int64]  # -1 until confirmed
    class_ids: NDArray[np.int32]
    votes: NDArray[np.float64]  # the lead of its class over the others
    evidence: NDArray[np.float64]
    misses: NDArray[np.int64]  # frames since it was last seen

    @classmethod
    def start(cls, found: Detections, now: float) -> "Tracks":
        boxes, count = found.boxes.astype(np.float64), len(found)
        return cls(
            centres=np.repeat((boxes[:, None, :2] + boxes[:, None, 2:]) / 2, len(_MEMORY_S), axis=1),
            times=np.full((count, len(_MEMORY_S)), now),
            sizes=np.maximum(boxes[:, 2:] - boxes[:, :2], 1),
            ids=np.full(count, -1, np.int64),
            class_ids=found.class_ids.astype(np.int32),
            votes=found.scores.astype(np.float64),
            evidence=np.zeros(count),
            misses=np.zeros(count, np.int64),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, which: NDArray[Any]) -> "Tracks":
        return Tracks(**{name: column[which] for name, column in vars(self).items()})

    def joined(self, others: "Tracks") -> "Tracks":
        return Tracks(**{name: np.concatenate([column, vars(others)[name]]) for name, column in vars(self).items()})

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
        return np.hstack([centres - self.sizes / 2, centres + self.sizes / 2])

    def see(self, rows: NDArray[np.intp], found: Detections, wh: tuple[int, int], now: float) -> None:
        """Take in one detection for each of `rows`."""
        low, high = self._whole_boxes(rows, found.boxes, wh)
        gain = -np.expm1(-self.unseen_s(now)[rows, None] / _MEMORY_S)
        self.centres[rows] += gain[..., None] * ((low + high)[:, None] / 2 - self.centres[rows])
        self.times[rows] += gain * (now - self.times[rows])
        self.sizes[rows] += _SIZE_GAIN * (np.maximum(high - low, 1) - self.sizes[rows])
        votes = self.votes[rows] + np.where(found.class_ids == self.class_ids[rows], found.scores, -found.scores)
        self.class_ids[rows] = np.where(votes < 0, found.class_ids, self.class_ids[rows])
        self.votes[rows] = np.minimum(np.abs(votes), _MAX_VOTES)
        self.misses += 1
        self.misses[rows] = 0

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
