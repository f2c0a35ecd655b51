"""Geometry of upright boxes, as x1, y1, x2, y2."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# COCO's sizes, by a box's area in pixels of the source image.
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
SAME_OBJECT_IOU = 0.6  # boxes that overlap by more are counted as one object, whatever their classes
_PAIRS_AT_ONCE = 1 << 20


class Overlaps(NamedTuple):
    first: NDArray[np.intp]  # indices into the first set
    second: NDArray[np.intp]
    iou: NDArray[np.float64]

    def select(self, which: NDArray[np.bool_] | NDArray[np.intp]) -> "Overlaps":
        return Overlaps(self.first[which], self.second[which], self.iou[which])


def areas(boxes: NDArray[Any]) -> NDArray[Any]:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def centres(boxes: NDArray[Any]) -> NDArray[np.float64]:
    return (boxes[..., :2].astype(np.float64) + boxes[..., 2:]) / 2


def intersections(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """The areas that (..., 4) boxes have in common, element by element."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """Intersection over union, element by element. Two boxes without area have 0."""
    shared = intersections(a, b)
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-12)


def overlaps(first: NDArray[Any], second: NDArray[Any], min_iou: float) -> Overlaps:
    """Every pair of boxes whose IoU is at least `min_iou`, which must be above 0, without comparing each with all."""
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    order = np.argsort(second[:, 0])
    # A box that starts further to the left than this is either too wide to reach `min_iou`, or ends too soon.
    widest = np.max(second[:, 2] - second[:, 0], initial=0)
    reach = np.minimum((first[:, 2] - first[:, 0]) / min_iou, widest)
    starts = np.searchsorted(second[order, 0], first[:, 0] - reach)
    counts = np.maximum(np.searchsorted(second[order, 0], first[:, 2]) - starts, 0)
    found = []
    for rows in np.array_split(np.arange(len(first)), 1 + counts.sum() // _PAIRS_AT_ONCE):
        i = np.repeat(rows, counts[rows])
        j = order[np.arange(len(i)) + np.repeat(starts[rows] + counts[rows] - np.cumsum(counts[rows]), counts[rows])]
        level = (first[:, 1][i] < second[:, 3][j]) & (second[:, 1][j] < first[:, 3][i])
        i, j = i[level], j[level]
        overlap = iou(first[i], second[j])
        enough = overlap >= min_iou
        found.append((i[enough], j[enough], overlap[enough]))
    return Overlaps(*map(np.concatenate, zip(*found, strict=True)))


def greedy_match(first: NDArray[np.intp], second: NDArray[np.intp]) -> list[int]:
    """Greedy one-to-one matching: the positions of the pairs accepted, in list order."""
    taken, used_first, used_second = [], set(), set()
    for position, (i, j) in enumerate(zip(first.tolist(), second.tolist(), strict=True)):
        if i not in used_first and j not in used_second:
            taken.append(position)
            used_first.add(i)
            used_second.add(j)
    return taken
