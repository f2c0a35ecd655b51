"""Choosing among overlapping boxes."""

import math
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rsedge.detections import Detections
from rsedge.errors import InputError
from rsedge.layout import Layout
from rsedge.native import cpu
from rsedge.native.structs import MAX_BOXES, METHODS, OVERLAPS, pack_rule


@dataclass(frozen=True)
class Suppression:
    """How the network's candidates become detections. A candidate is a box with its best class."""

    min_score: float = 0.25
    method: Literal["soft", "hard", "none"] = "soft"
    overlap: Literal["siou", "iou"] = "siou"
    sigma: float = 0.3  # soft: a neighbour's score is multiplied by exp(-overlap^2 / sigma)
    threshold: float = 0.45  # hard: a neighbour that overlaps by more is dropped
    max_detections: int = 5000

    def __post_init__(self) -> None:
        is_count = isinstance(self.max_detections, Integral) and 1 <= self.max_detections <= MAX_BOXES
        for name, is_valid, wanted in (
            ("min_score", 0 <= self.min_score < math.inf, "0 or more"),
            ("method", self.method in METHODS, "'soft', 'hard' or 'none'"),
            ("overlap", self.overlap in OVERLAPS, "'siou' or 'iou'"),
            ("sigma", 0 < self.sigma < math.inf, "above 0"),
            ("threshold", 0 <= self.threshold <= 1, "from 0 to 1"),
            ("max_detections", is_count, f"a whole number from 1 to {MAX_BOXES:,}"),
        ):
            if not is_valid:
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")
            if isinstance(value := getattr(self, name), np.ndarray):
                object.__setattr__(self, name, value.item())  # an array could not key a cache


def soft_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    class_ids: ArrayLike | None = None,
    *,
    sigma: float = Suppression.sigma,
    min_score: float = Suppression.min_score,
    method: Literal["soft", "hard"] = "soft",
    overlap: Literal["siou", "iou"] = "siou",
    threshold: float = Suppression.threshold,
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """S-IoU soft-NMS of (N, 4) xyxy boxes: the indices of those kept, best first, and their new scores.

    Each kept box multiplies the scores of the others in its class by exp(-overlap^2 / sigma), and a box that falls
    under `min_score` is dropped. With method="hard", it drops those that overlap it by more than `threshold` instead.
    Of equal scores, the lower index goes first. A box with a NaN or an infinity in it, or as its score, is dropped.
    """
    suppression = Suppression(min_score, method, overlap, sigma, threshold, MAX_BOXES)
    boxes, scores = _floats(boxes, "boxes"), _floats(scores, "scores")
    if scores.ndim != 1 or (boxes.shape != (len(scores), 4) and boxes.size + scores.size > 0):
        raise InputError(f"boxes must be (N, 4) and scores (N,), not {boxes.shape} and {scores.shape}.")
    classes = _class_ids(class_ids, scores.shape)
    selection = _selection(None, suppression, len(scores))
    block = selection.run(boxes, scores[None, :, None], classes)
    return selection.results.indices(block, 0).astype(np.int64), selection.results.read(block)[0].scores


def select(
    boxes: ArrayLike, scores: ArrayLike, layout: Layout, suppression: Suppression, class_ids: ArrayLike | None = None
) -> Detections:
    """One picture's detections, from the network's (V, N, 4) boxes and (V, N, C) scores for the V views of `layout`.

    Boxes are mapped to the source, held to their view's bounds, suppressed together and clipped. Where the classes are
    known already, `class_ids` (V, N) gives them, and C is 1.
    """
    boxes, scores = _floats(boxes, "boxes"), _floats(scores, "scores")
    views = len(layout.views)
    if scores.ndim != 3 or len(scores) != views or boxes.shape != (*scores.shape[:2], 4):
        raise InputError(
            f"boxes must be ({views}, N, 4) and scores ({views}, N, classes), not {boxes.shape} and {scores.shape}."
        )
    classes = _class_ids(class_ids, scores.shape[:2])
    selection = _selection(layout, suppression, boxes.size // 4)
    return selection.results.read(selection.run(boxes, scores, classes))[0]


@lru_cache(maxsize=64)
def _selection(layout: Layout | None, suppression: Suppression, boxes: int) -> cpu.Selection:
    """One with no more rows of output than `boxes` can fill."""
    if boxes > MAX_BOXES:
        raise InputError(f"{boxes:,} boxes are more than the {MAX_BOXES:,} that one call takes. Pass them in parts.")
    rule = pack_rule(suppression)
    rule.max_detections = min(rule.max_detections, max(boxes, 1))
    return cpu.Selection(layout, rule)


def _floats(values: ArrayLike, name: str) -> NDArray[np.float32]:
    try:
        return np.ascontiguousarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error


def _class_ids(values: ArrayLike | None, shape: tuple[int, ...]) -> NDArray[np.int32] | None:
    if values is None:
        return None
    given = np.asarray(values)
    if given.shape != shape:
        raise InputError(f"class_ids must be {shape}, one for each box, not {given.shape}.")
    if given.dtype.kind in "biuf":  # detectors often hand classes over as floats
        with np.errstate(invalid="ignore"):
            class_ids = np.ascontiguousarray(given, np.int32)
        if np.array_equal(class_ids, given):
            return class_ids
    raise InputError("class_ids must be whole numbers that fit in 32 bits.")
