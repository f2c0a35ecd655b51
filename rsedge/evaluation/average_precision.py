"""COCO's precision tables, from faster-coco-eval."""

from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray

from rsedge.evaluation.match_table import Boxes, MatchTable
from rsedge.structures.boxes import SIZES, areas

_CLUSTERS_PER_GROUP = 32
_UNPAIRED_PER_GROUP = 256
# An unmatched box whose area is in no size range is ignored, and unlike a "crowd" it can still be matched only once.
_NO_SIZE = -1.0


def precision_table(matches: MatchTable, class_id: int) -> NDArray[np.float64]:
    """One class's precision by [IoU 0.5 ... 0.95, recall 0 ... 1, all sizes and then each]; NaN without objects.

    The evaluator compares every detection of an image with every object, and keeps the results, which takes gigabytes
    on dense scenes. Boxes that do not overlap cannot affect each other's matches, so it is given small groups of
    overlapping boxes as its "images". The outcome is the same.
    """
    truth, found = (
        np.flatnonzero(matches.truth.class_ids == class_id),
        np.flatnonzero(matches.found.class_ids == class_id),
    )
    first, second, _ = matches.pairs
    alike = (matches.found.class_ids[first] == class_id) & (matches.truth.class_ids[second] == class_id)
    first, second = np.searchsorted(found, first[alike]), np.searchsorted(truth, second[alike])
    truth_groups, found_groups = _groups(first, second, matches.truth_images[truth], len(found))
    # False detections below the last one that could be true change no figure, and they are usually most of the list.
    kept = first.max(initial=-1) + 1
    found, found_groups = found[:kept], found_groups[:kept]
    group_count = int(found_groups.max(initial=truth_groups.max())) + 1
    evaluator = COCOeval_faster(
        _as_coco(matches.truth, truth, truth_groups, group_count),
        _as_coco(matches.found, found, found_groups, group_count),
        "bbox",
    )
    # No higher than needed: the evaluator reserves memory for this many detections in every group.
    evaluator.params.maxDets = [int(np.bincount(found_groups).max(initial=1))]
    evaluator.params.areaRng = [[0, SIZES["large"][1]], *map(list, SIZES.values())]
    evaluator.evaluate()
    evaluator.accumulate()
    table = np.asarray(evaluator.eval["precision"])[:, :, 0, :, 0]
    return np.where(table < 0, np.nan, table)


def _groups(
    first: NDArray[np.intp], second: NDArray[np.intp], images: NDArray[np.intp], detections: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Group numbers for objects and detections, equal within a pair and never across images."""
    cluster = np.arange(len(images))
    while True:
        lowest = np.full(detections, len(images))
        np.minimum.at(lowest, first, cluster[second])
        if np.array_equal(lowest[first], cluster[second]):
            break
        np.minimum.at(cluster, cluster[second], lowest[first])
        np.minimum.at(cluster, second, lowest[first])
        cluster = cluster[cluster]
    # Clusters are in the order of their images, so the sum steps up at each new image and at each full group.
    steps = images + np.unique(cluster, return_inverse=True)[1] // _CLUSTERS_PER_GROUP
    truth_groups = np.unique(steps, return_inverse=True)[1]
    # Detections in no pair go into further groups, which have no objects.
    found_groups = truth_groups.max() + 1 + np.arange(detections) // _UNPAIRED_PER_GROUP
    found_groups[first] = truth_groups[second]
    return truth_groups, found_groups


def _as_coco(boxes: Boxes, which: NDArray[np.intp], groups: NDArray[np.intp], group_count: int) -> Any:
    xyxy = boxes.xyxy[which]
    xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
    sizes = np.where(boxes.ignore[which], _NO_SIZE, areas(xyxy))
    # The rank stands in for the score, so that the grouping cannot reorder ties.
    annotations = [
        {"id": rank, "image_id": group, "category_id": 1, "bbox": box, "area": area, "iscrowd": 0, "score": 1 / rank}
        for rank, (group, box, area) in enumerate(zip(groups.tolist(), xywh.tolist(), sizes.tolist(), strict=True), 1)
    ]
    images = [{"id": group} for group in range(group_count)]
    return COCO({"images": images, "annotations": annotations, "categories": [{"id": 1}]})
