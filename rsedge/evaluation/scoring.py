"""Scoring detections against labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rsedge.datasets.dataset import Sample
from rsedge.errors import InputError
from rsedge.evaluation.average_precision import precision_table
from rsedge.evaluation.match_table import MatchTable, build_match_table
from rsedge.evaluation.scores import GroupScores, Scores
from rsedge.structures.boxes import SIZES, areas, greedy_match
from rsedge.structures.detections import Detections

_IOU_50, _IOU_75 = 0, 5  # rows of a precision table


def score(
    samples: Sequence[Sample], detections: Sequence[Detections], class_names: Sequence[str], conf: float = 0.25
) -> Scores:
    """COCO's mAP over all the detections, however many an image has, and counts over those of at least `conf`.

    Both sides' class ids index `class_names`. A difficult object may be found or missed at no cost, and so may
    whatever lies at least half inside an ignored region.
    """
    if all(sample.difficult.all() for sample in samples):
        raise InputError("These images have no labelled objects, so there is nothing to score")
    boxes = build_match_table(samples, detections)
    asked = ~boxes.truth.ignore
    counts = _count(boxes, conf, len(class_names))
    tables = {class_id: precision_table(boxes, class_id) for class_id in np.unique(boxes.truth.class_ids[asked])}
    stacked = np.stack(list(tables.values()), axis=2)  # [IoU, recall, class, size]
    area = areas(boxes.truth.xyxy)
    of_size = [asked & (low <= area) & (area <= high) for low, high in SIZES.values()]
    overall = _group(stacked[..., 0], counts.hit[asked])
    true_detections = int(np.trace(counts.confusion))
    return Scores(
        images=len(samples),
        objects=overall.objects,
        map=overall.ap,
        map50=overall.ap50,
        map75=overall.ap75,
        by_class={
            class_names[class_id]: _group(table[..., 0], counts.hit[asked & (boxes.truth.class_ids == class_id)])
            for class_id, table in tables.items()
        },
        by_size={
            size: _group(stacked[..., column], counts.hit[members])
            for column, (size, members) in enumerate(zip(SIZES, of_size, strict=True), 1)
            if members.any()
        },
        conf=conf,
        precision=true_detections / max(1, int(counts.confusion[:, :-1].sum())),
        recall=overall.recall,
        duplicates=counts.duplicates,
        confusion=counts.confusion,
        class_names=tuple(class_names),
        pr_curves={class_names[class_id]: table[_IOU_50, :, 0] for class_id, table in tables.items()},
    )


def _group(table: NDArray[np.float64], hit: NDArray[np.bool_]) -> GroupScores:
    ap, ap50, ap75 = (float(np.nanmean(rows)) for rows in (table, table[_IOU_50], table[_IOU_75]))
    return GroupScores(len(hit), ap, ap50, ap75, float(hit.mean()))


@dataclass(frozen=True, eq=False)
class _Counts:
    hit: NDArray[np.bool_]  # for each object: found, and with its own class
    duplicates: int
    confusion: NDArray[np.int64]


def _count(boxes: MatchTable, conf: float, class_count: int) -> _Counts:
    """Match the confident detections, best first: to objects of their own class, then what is left to any other."""
    truth, found = boxes.truth, boxes.found
    confident = boxes.scores >= conf
    kept = confident[boxes.pairs.first]
    first, second, iou = boxes.pairs.first[kept], boxes.pairs.second[kept], boxes.pairs.iou[kept]
    alike = found.class_ids[first] == truth.class_ids[second]
    order = np.lexsort((-iou, truth.ignore[second], first, ~alike))
    taken = order[greedy_match(first[order], second[order])]

    hit = np.zeros(len(truth.xyxy), np.bool_)
    hit[second[taken[alike[taken]]]] = True
    missed, spurious = ~truth.ignore, confident & ~found.ignore
    missed[second[taken]] = spurious[first[taken]] = False
    counted = taken[~truth.ignore[second[taken]]]
    confusion = np.zeros((class_count + 1, class_count + 1), np.int64)
    np.add.at(confusion, (truth.class_ids[second[counted]], found.class_ids[first[counted]]), 1)
    confusion[:, -1] = np.bincount(truth.class_ids[missed], minlength=class_count + 1)
    confusion[-1] = np.bincount(found.class_ids[spurious], minlength=class_count + 1)
    return _Counts(hit, len(np.unique(first[alike & spurious[first]])), confusion)
