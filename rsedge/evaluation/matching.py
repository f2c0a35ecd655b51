"""COCO's matching of one image's detections to its objects, at every IoU threshold and for every size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.datasets.dataset import Sample
from rsedge.structures.boxes import SIZES, Overlaps, areas, greedy_match, intersections
from rsedge.structures.detections import Detections

MIN_IOU = 0.5
IOU_THRESHOLDS = np.linspace(MIN_IOU, 0.95, 10)
AREA_RANGES = np.array([(0, np.inf), *SIZES.values()])  # all sizes, and then each
UNMATCHED, MATCHED, MATCHED_IGNORED = range(3)


class Matches(NamedTuple):
    """All that mAP needs of some detections. A dense data set has millions, so their boxes are not kept."""

    scores: NDArray[np.float32]  # (N,)
    class_ids: NDArray[np.int32]  # (N,)
    sizes: NDArray[np.uint8]  # (N,): a bit for each of the AREA_RANGES in which it counts as false, if unmatched
    is_paired: NDArray[np.bool_]  # (N,): it overlaps an object of its class
    states: NDArray[np.uint32]  # (paired detections, area range): two bits for each IoU threshold; see `state_at`


def match_image(sample: Sample, found: Detections, pairs: Overlaps) -> Matches:
    """`found` is best first. Each takes the free object that it overlaps most, preferring those that are asked for."""
    alike = (found.class_ids[pairs.first] == sample.class_ids[pairs.second]) & (pairs.iou >= MIN_IOU)
    first, second, iou = pairs.select(alike)
    paired, first = np.unique(first, return_inverse=True)
    ignored = ~asked_for(sample)
    # Every range and threshold is a matching of its own, between its own copies of the boxes, and all run as one.
    in_play = np.broadcast_to(iou >= IOU_THRESHOLDS[:, None], (len(AREA_RANGES), len(IOU_THRESHOLDS), len(iou)))
    size, threshold, pair = np.nonzero(in_play)
    copy, detection, target = size * len(IOU_THRESHOLDS) + threshold, first[pair], second[pair]
    order = np.lexsort((-target, -iou[pair], ignored[target, size], detection))
    taken = order[match_in_order((copy * len(paired) + detection)[order], (copy * len(ignored) + target)[order])]
    states = np.zeros((len(paired), len(AREA_RANGES)), np.uint32)
    bits = (MATCHED + ignored[target[taken], size[taken]]) << 2 * threshold[taken]
    np.add.at(states, (detection[taken], size[taken]), bits.astype(np.uint32))

    counted = _in_ranges(found.boxes) & ~in_ignored_region(sample, found.boxes)[:, None]
    is_paired = np.zeros(len(found), np.bool_)
    is_paired[paired] = True
    return Matches(found.scores, found.class_ids, np.packbits(counted, 1, "little").ravel(), is_paired, states)


def state_at(states: NDArray[np.uint32], threshold: int) -> NDArray[np.uint32]:
    """UNMATCHED, MATCHED or MATCHED_IGNORED, at the IoU threshold of this index."""
    return states >> np.uint32(2 * threshold) & np.uint32(3)


def asked_for(sample: Sample) -> NDArray[np.bool_]:
    """(objects, area range): whether missing it is an error."""
    return _in_ranges(sample.boxes) & ~sample.difficult[:, None]


def in_ignored_region(sample: Sample, boxes: NDArray[np.float32]) -> NDArray[np.bool_]:
    inside = np.zeros(len(boxes), np.bool_)
    for region in sample.ignored:
        inside |= intersections(boxes, region) >= areas(boxes) / 2
    return inside


def match_in_order(first: NDArray[np.intp], second: NDArray[np.intp]) -> NDArray[np.intp]:
    """What `greedy_match` accepts. Most pairs are the first of both their boxes, and those need no loop."""
    leads_first, leads_second = (np.unique(side, return_index=True)[1] for side in (first, second))
    leading = np.intersect1d(leads_first, leads_second, assume_unique=True)
    rest = np.flatnonzero(~(np.isin(first, first[leading]) | np.isin(second, second[leading])))
    return np.concatenate([leading, rest[greedy_match(first[rest], second[rest])]])


def _in_ranges(boxes: NDArray[np.float32]) -> NDArray[np.bool_]:
    area = areas(boxes.astype(np.float64))[:, None]
    return (AREA_RANGES[:, 0] <= area) & (area <= AREA_RANGES[:, 1])
