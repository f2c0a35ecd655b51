"""Where the labels are likelier to be wrong than the model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rsedge.datasets.dataset import Sample
from rsedge.evaluation.review import Outcome, Review
from rsedge.evaluation.scores import THRESHOLDS, Scores
from rsedge.structures.boxes import overlaps

_MIN_CORRECT = 10  # detections of a class; with fewer, nothing says what the model's scores are worth
_MIN_RECALL = 0.7  # a model that misses more of a class says nothing by missing one
_SURE_PRECISION = 0.9
_TWICE_IOU = 0.9


class LabelDoubt(NamedTuple):
    sample: Sample
    box: list[float]
    kind: str  # "missing label", "wrong class", "labelled twice" or "nothing there"
    labelled: str | None
    detected: str | None = None
    score: float | None = None

    def to_json(self) -> dict[str, Any]:
        fields = self._asdict()
        return {"file": str(fields.pop("sample").path), **fields}


def label_doubts(scores: Scores) -> list[LabelDoubt]:
    """The likeliest first. A detection counts against a label only if those of its score are mostly right."""
    correct = [review.found.select(review.outcomes == Outcome.CORRECT) for review in scores.reviews]
    class_ids, values = np.concatenate([c.class_ids for c in correct]), np.concatenate([c.scores for c in correct])
    sure = np.full(len(scores.class_names), np.inf)
    for class_id in np.flatnonzero(np.bincount(class_ids) >= _MIN_CORRECT):
        precise = THRESHOLDS[scores.score_curves[scores.class_names[class_id]].precision >= _SURE_PRECISION]
        sure[class_id] = precise.min(initial=np.median(values[class_ids == class_id]))
    recalls = [scores.by_class[name].recall if name in scores.by_class else 0 for name in scores.class_names]
    reliable = np.isfinite(sure) & (np.array(recalls) >= _MIN_RECALL)
    doubts = [doubt for review in scores.reviews for doubt in _doubts(review, scores.class_names, sure, reliable)]
    return sorted(doubts, key=lambda doubt: -1 if doubt.kind == "labelled twice" else -(doubt.score or 0))


def _doubts(review: Review, names: tuple[str, ...], sure: np.ndarray, reliable: np.ndarray) -> Iterator[LabelDoubt]:
    sample, found = review.sample, review.found
    for index in np.flatnonzero(found.scores >= sure[found.class_ids]):
        box, name, score = found.boxes[index].tolist(), names[found.class_ids[index]], float(found.scores[index])
        if review.outcomes[index] == Outcome.FALSE and review.on_nothing[index]:
            yield LabelDoubt(sample, box, "missing label", None, name, score)
        elif review.outcomes[index] == Outcome.CONFUSED:
            yield LabelDoubt(sample, box, "wrong class", names[sample.class_ids[review.targets[index]]], name, score)
    pairs = overlaps(sample.boxes, sample.boxes, _TWICE_IOU)
    unseen = np.flatnonzero(review.unseen & ~sample.difficult & reliable[sample.class_ids])
    for kind, indices in (
        ("labelled twice", np.unique(pairs.second[pairs.first < pairs.second])),
        ("nothing there", unseen),
    ):
        yield from (LabelDoubt(sample, sample.boxes[i].tolist(), kind, names[sample.class_ids[i]]) for i in indices)
