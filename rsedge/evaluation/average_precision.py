"""Precision against recall, as COCO tabulates it, and both against the score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.evaluation.matching import AREA_RANGES, IOU_THRESHOLDS, MATCHED, UNMATCHED, Matches, state_at
from rsedge.evaluation.scores import THRESHOLDS, ScoreCurve

_RECALLS = np.linspace(0, 1, 101)


class Ranking(NamedTuple):
    """One class's detections in all the images, best first."""

    scores: NDArray[np.float32]
    sizes: NDArray[np.uint8]
    paired: NDArray[np.intp]  # the ranks of those that have `states`
    states: NDArray[np.uint32]


def rank(matches: Sequence[Matches], class_id: int) -> Ranking:
    def of_class(image: Matches) -> tuple[NDArray[np.generic], ...]:
        own = image.class_ids == class_id
        return image.scores[own], image.sizes[own], image.is_paired[own], image.states[own[image.is_paired]]

    scores, sizes, is_paired, states = map(np.concatenate, zip(*map(of_class, matches), strict=True))
    order = np.argsort(-scores, kind="stable")
    states = states[np.argsort(-scores[is_paired], kind="stable")]
    return Ranking(scores[order], sizes[order], np.flatnonzero(is_paired[order]), states)


def precision_table(ranking: Ranking, objects: NDArray[np.int64]) -> NDArray[np.float64]:
    """Precision by [IoU 0.5 ... 0.95, recall 0 ... 1, area range], given the objects in each; NaN without any."""
    table = np.full((len(IOU_THRESHOLDS), len(_RECALLS), len(AREA_RANGES)), np.nan)
    for size in np.flatnonzero(objects).tolist():
        counted = ranking.sizes >> size & 1
        # Precision peaks at true detections, so the unpaired ones only have to be counted up to each paired one.
        counted_so_far, counted = np.cumsum(counted, dtype=np.int32)[ranking.paired], counted[ranking.paired]
        for threshold in range(len(IOU_THRESHOLDS)):
            states = state_at(ranking.states[:, size], threshold)
            false = (counted_so_far - np.cumsum(counted * (states != UNMATCHED), dtype=np.int32))[states == MATCHED]
            true = np.arange(1, len(false) + 1)
            best_from_here = np.maximum.accumulate(np.r_[true / (true + false), 0][::-1])[::-1]
            table[threshold, :, size] = best_from_here[np.searchsorted(true / objects[size], _RECALLS)]
    return table


def score_curve(ranking: Ranking, objects: int) -> ScoreCurve:
    states = state_at(ranking.states[:, 0], 0)
    is_false = (ranking.sizes & 1).astype(np.bool_)
    is_false[ranking.paired] &= states == UNMATCHED
    true, false = ranking.scores[ranking.paired[states == MATCHED]], ranking.scores[is_false]
    limits = THRESHOLDS.astype(np.float32)
    return ScoreCurve(objects, *(np.searchsorted(-scores, -limits, "right") for scores in (true, false)))
