"""What is wrong in one image, among the detections that a user would see."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from rsedge.datasets.dataset import Sample
from rsedge.evaluation.matching import MIN_IOU, in_ignored_region, match_in_order
from rsedge.structures.boxes import Overlaps
from rsedge.structures.detections import Detections

NEAR_IOU = 0.1  # a box that overlaps an object by less has nothing to do with it
ERROR_KINDS = ("missed", "false", "confused", "badly_placed")


class Outcome(IntEnum):
    CORRECT = 0
    CONFUSED = 1  # on an object of another class
    BADLY_PLACED = 2  # on an object of its class, but with an IoU under 0.5
    DUPLICATE = 3  # on an object of its class that a better detection has found
    FALSE = 4
    IGNORED = 5  # on a difficult object, or in an ignored region


@dataclass(frozen=True, eq=False)
class Review:
    sample: Sample
    found: Detections  # those of at least the threshold
    outcomes: NDArray[np.int8]  # for each detection
    targets: NDArray[np.intp]  # for each detection: the object that it is correct, confused or badly placed on, or -1
    on_nothing: NDArray[np.bool_]  # for each detection: no label is near it
    unseen: NDArray[np.bool_]  # for each object: no detection is near it, however low its score

    def objects_with(self, *outcomes: Outcome) -> NDArray[np.bool_]:
        chosen = np.zeros(len(self.sample.boxes), np.bool_)
        chosen[self.targets[np.equal.outer(self.outcomes, outcomes).any(axis=1)]] = True
        return chosen

    @property
    def missed(self) -> NDArray[np.bool_]:
        """For each object. One with a confused or badly placed detection counts as that error, and not twice."""
        return ~(self.sample.difficult | self.objects_with(Outcome.CORRECT, Outcome.CONFUSED, Outcome.BADLY_PLACED))

    @property
    def error_classes(self) -> dict[str, NDArray[np.int32]]:
        """For each of the ERROR_KINDS, the class of each such error: the label's, or a false detection's own."""
        truth, is_false = self.sample.class_ids, (self.outcomes == Outcome.FALSE) | (self.outcomes == Outcome.DUPLICATE)
        on_objects = (truth[self.targets[self.outcomes == kind]] for kind in (Outcome.CONFUSED, Outcome.BADLY_PLACED))
        return dict(zip(ERROR_KINDS, (truth[self.missed], self.found.class_ids[is_false], *on_objects), strict=True))

    @property
    def errors(self) -> dict[str, int]:
        return {kind: len(class_ids) for kind, class_ids in self.error_classes.items()}


def review_image(sample: Sample, found: Detections, near: Overlaps, conf: float) -> Review:
    """Detections, best first, take objects of their own class, then those of another, then those that they are near."""
    unseen = np.bincount(near.second, minlength=len(sample.boxes)) == 0
    found = found.select(np.flatnonzero(found.scores >= conf))
    first, second, iou = near.select(near.first < len(found))
    alike, close = found.class_ids[first] == sample.class_ids[second], iou >= MIN_IOU
    kinds = np.where(close, np.where(alike, Outcome.CORRECT, Outcome.CONFUSED), Outcome.BADLY_PLACED)

    outcomes = np.where(in_ignored_region(sample, found.boxes), Outcome.IGNORED, Outcome.FALSE).astype(np.int8)
    on_own_class = np.zeros(len(found), np.bool_)
    on_own_class[first[alike & close]] = True
    is_spare = (outcomes == Outcome.FALSE) & ~on_own_class
    outcomes[on_own_class & (outcomes == Outcome.FALSE)] = Outcome.DUPLICATE

    order = np.lexsort((-iou, sample.difficult[second], first, kinds))
    order = order[(close | (alike & is_spare[first] & ~sample.difficult[second]))[order]]
    taken = order[match_in_order(first[order], second[order])]
    outcomes[first[taken]] = np.where(sample.difficult[second[taken]], Outcome.IGNORED, kinds[taken])
    targets = np.full(len(found), -1)
    targets[first[taken]] = second[taken]
    return Review(sample, found, outcomes, targets, np.bincount(first, minlength=len(found)) == 0, unseen)
