"""Weighted boxes fusion: one list of objects from several passes over the same picture."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from rsedge.ops.nms import soft_nms
from rsedge.structures.boxes import overlaps
from rsedge.structures.detections import Detections
from rsedge.structures.suppression import MAX_BOXES, Suppression

Indices: TypeAlias = NDArray[np.intp]

_MIN_VOTE = 0.05  # a weaker box changes no other, so a fused score is the same at any threshold
_SAME_IOU, _VOTE_IOU = 0.55, 0.5
_POWER = 1.5  # of the mean over the passes. At this, the model's threshold keeps about the recall of one pass
_HEADROOM = 4  # a pass reports weaker boxes than the result will


def voting_suppression(suppression: Suppression) -> Suppression:
    """For each of the passes that are to be fused under `suppression`."""
    limit = min(MAX_BOXES, _HEADROOM * max(suppression.max_detections, Suppression.max_detections))
    return replace(suppression, min_score=min(suppression.min_score, _MIN_VOTE), max_detections=limit)


def fuse(
    passes: Sequence[Detections], scales: Sequence[float], usual: Sequence[float] | None, suppression: Suppression
) -> Detections:
    """An object's box is a mean of its boxes, and its score a mean of each pass's best, or of 0 where it has none.

    `scales` are the network's pixels for each of the picture's. A pass has less say in an object that it saw shorter
    than is `usual` for its class.
    """
    found = Detections.joined(passes)
    leaders, members, objects = _cluster(found, suppression)
    pass_ids = np.repeat(np.arange(len(passes)), list(map(len, passes)))[members]
    lengths = (found.boxes[leaders, 2:] - found.boxes[leaders, :2]).max(axis=1, initial=1)
    enough = np.maximum(usual, 1)[found.class_ids[leaders], None] if usual else 1
    say = np.minimum(np.outer(lengths, scales) / enough, 1) ** 2

    best = np.zeros(say.shape)
    np.maximum.at(best, (objects, pass_ids), found.scores[members])
    scores = (((say * best**_POWER).sum(axis=1) / say.sum(axis=1)) ** (1 / _POWER)).astype(np.float32)
    weights = say[objects, pass_ids] * np.maximum(found.scores[members], _MIN_VOTE)
    sums = np.column_stack([np.bincount(objects, weights * side, len(leaders)) for side in found.boxes[members].T])
    boxes = (sums / np.bincount(objects, weights, len(leaders))[:, None]).astype(np.float32)

    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= suppression.min_score)]
    was_cut = any(each.truncated and each.scores.min(initial=1) >= suppression.min_score for each in passes)
    truncated = was_cut or len(order) > suppression.max_detections
    return Detections(boxes, scores, found.class_ids[leaders], truncated).select(order[: suppression.max_detections])


def _cluster(found: Detections, suppression: Suppression) -> tuple[Indices, Indices, Indices]:
    """Each object's best box; then all the boxes that count, and the object that each belongs to."""
    boxes, scores, groups = found.boxes, found.scores, found.class_ids * (not suppression.class_agnostic)
    # A looser rule would leave an object's boxes from different passes apart, each too weak to report.
    is_stricter = suppression.method == "hard" and suppression.threshold < _SAME_IOU
    overlap, threshold = (suppression.overlap, suppression.threshold) if is_stricter else ("iou", _SAME_IOU)
    leaders, _ = soft_nms(boxes, scores, groups, min_score=0, method="hard", overlap=overlap, threshold=threshold)

    voters = np.setdiff1d(np.flatnonzero(scores >= _MIN_VOTE), leaders, assume_unique=True)
    # The leaders come best first, so a place among the strong ones is a place among all.
    pairs = overlaps(boxes[voters], boxes[leaders[scores[leaders] >= _MIN_VOTE]], _VOTE_IOU)
    voter, leader = voters[pairs.first], leaders[pairs.second]
    pairs = pairs.select((groups[voter] == groups[leader]) & (scores[voter] <= scores[leader]))
    nearest_first = np.argsort(-pairs.iou, kind="stable")
    votes = pairs.select(nearest_first[np.unique(pairs.first[nearest_first], return_index=True)[1]])
    members = np.concatenate([leaders, voters[votes.first]])
    return leaders, members, np.concatenate([np.arange(len(leaders)), votes.second])
