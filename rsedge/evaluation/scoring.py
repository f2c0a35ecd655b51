"""Scoring detections against labels."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from rsedge.datasets.dataset import Sample
from rsedge.errors import InputError
from rsedge.evaluation.average_precision import precision_table, rank, score_curve
from rsedge.evaluation.matching import asked_for, match_image
from rsedge.evaluation.review import NEAR_IOU, Outcome, Review, review_image
from rsedge.evaluation.scores import GroupScores, Scores
from rsedge.structures.boxes import SIZES, overlaps
from rsedge.structures.detections import Detections

_IOU_50, _IOU_75 = 0, 5  # rows of a precision table


def score(
    samples: Sequence[Sample], detections: Iterable[Detections], class_names: Sequence[str], conf: float = 0.25
) -> Scores:
    """COCO's mAP over all the detections, however many an image has, and counts over those of at least `conf`.

    Both sides' class ids index `class_names`. A difficult object may be found or missed at no cost, and so may
    whatever lies at least half inside an ignored region. `detections` is read once, an image at a time.
    """
    if all(sample.difficult.all() for sample in samples):
        raise InputError("These images have no labelled objects, so there is nothing to score")
    matches, reviews = [], []
    for sample, found in zip(samples, detections, strict=True):
        found = found.select(np.argsort(-found.scores, kind="stable"))
        near = overlaps(found.boxes, sample.boxes, NEAR_IOU)
        matches.append(match_image(sample, found, near))
        reviews.append(review_image(sample, found, near, conf))

    asked = np.concatenate([asked_for(sample) for sample in samples])  # [object, area range]
    class_ids = np.concatenate([sample.class_ids for sample in samples])
    hit = np.concatenate([review.objects_with(Outcome.CORRECT) for review in reviews])
    tables, curves = {}, {}
    for class_id in np.union1d(class_ids[asked[:, 0]], np.concatenate([np.unique(m.class_ids) for m in matches])):
        ranking, objects = rank(matches, class_id), asked[class_ids == class_id].sum(axis=0)
        curves[class_names[class_id]] = score_curve(ranking, int(objects[0]))
        if objects[0]:
            tables[class_id] = precision_table(ranking, objects)
    stacked = np.stack(list(tables.values()), axis=2)  # [IoU, recall, class, area range]
    overall = _group(stacked[..., 0], hit[asked[:, 0]])
    confusion = _confusion(reviews, len(class_names))
    return Scores(
        images=len(samples),
        objects=overall.objects,
        map=overall.ap,
        map50=overall.ap50,
        map75=overall.ap75,
        by_class={
            class_names[class_id]: _group(table[..., 0], hit[asked[:, 0] & (class_ids == class_id)])
            for class_id, table in tables.items()
        },
        by_size={
            size: _group(stacked[..., column], hit[asked[:, column]])
            for column, size in enumerate(SIZES, 1)
            if asked[:, column].any()
        },
        conf=conf,
        precision=int(np.trace(confusion)) / max(1, int(confusion[:, :-1].sum())),
        recall=overall.recall,
        duplicates=sum(int((review.outcomes == Outcome.DUPLICATE).sum()) for review in reviews),
        confusion=confusion,
        class_names=tuple(class_names),
        pr_curves={class_names[class_id]: table[_IOU_50, :, 0] for class_id, table in tables.items()},
        score_curves=curves,
        reviews=reviews,
    )


def _group(table: NDArray[np.float64], hit: NDArray[np.bool_]) -> GroupScores:
    ap, ap50, ap75 = (float(np.nanmean(rows)) for rows in (table, table[_IOU_50], table[_IOU_75]))
    return GroupScores(len(hit), ap, ap50, ap75, float(hit.mean()))


def _confusion(reviews: Sequence[Review], class_count: int) -> NDArray[np.int64]:
    confusion = np.zeros((class_count + 1, class_count + 1), np.int64)
    for review in reviews:
        truth, found = review.sample.class_ids, review.found.class_ids
        on_object = review.outcomes <= Outcome.CONFUSED
        np.add.at(confusion, (truth[review.targets[on_object]], found[on_object]), 1)
        np.add.at(confusion[-1], found[~on_object & (review.outcomes != Outcome.IGNORED)], 1)
        missed = ~(review.sample.difficult | review.objects_with(Outcome.CORRECT, Outcome.CONFUSED))
        np.add.at(confusion[:, -1], truth[missed], 1)
    return confusion
