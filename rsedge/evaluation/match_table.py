"""All the images' objects and detections in flat arrays, with the pairs that could match."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rsedge.datasets.dataset import Sample
from rsedge.structures.boxes import Overlaps, areas, intersections, overlaps
from rsedge.structures.detections import Detections

MIN_IOU = 0.5


@dataclass(frozen=True, eq=False)
class Boxes:
    xyxy: NDArray[np.float64]
    class_ids: NDArray[np.int32]
    ignore: NDArray[np.bool_]  # no error if left unmatched: a difficult object, or a detection in an ignored region


@dataclass(frozen=True, eq=False)
class MatchTable:
    truth: Boxes
    truth_images: NDArray[np.intp]  # which image each object is in
    found: Boxes  # best first
    scores: NDArray[np.float32]
    pairs: Overlaps  # a detection and an object of the same image, of any classes


def build_match_table(samples: Sequence[Sample], detections: Sequence[Detections]) -> MatchTable:
    pairs, in_ignored = [], []
    found_before = truth_before = 0
    for sample, found in zip(samples, detections, strict=True):
        first, second, iou = overlaps(found.boxes, sample.boxes, MIN_IOU)
        pairs.append((first + found_before, second + truth_before, iou))
        in_ignored.append(_mostly_inside(found.boxes, sample.ignored))
        found_before, truth_before = found_before + len(found), truth_before + len(sample.boxes)
    scores = np.concatenate([found.scores for found in detections])
    order = np.argsort(-scores, kind="stable")
    first, second, iou = map(np.concatenate, zip(*pairs, strict=True))
    return MatchTable(
        truth=Boxes(
            np.concatenate([sample.boxes for sample in samples], dtype=np.float64),
            np.concatenate([sample.class_ids for sample in samples]),
            np.concatenate([sample.difficult for sample in samples]),
        ),
        truth_images=np.repeat(np.arange(len(samples)), [len(sample.boxes) for sample in samples]),
        found=Boxes(
            np.concatenate([found.boxes for found in detections], dtype=np.float64)[order],
            np.concatenate([found.class_ids for found in detections])[order],
            np.concatenate(in_ignored)[order],
        ),
        scores=scores[order],
        pairs=Overlaps(np.argsort(order)[first], second, iou),
    )


def _mostly_inside(boxes: NDArray[np.float32], regions: NDArray[np.float32]) -> NDArray[np.bool_]:
    inside = np.zeros(len(boxes), np.bool_)
    for region in regions:
        inside |= intersections(boxes, region) >= areas(boxes) / 2
    return inside
