"""Soft and hard NMS on the CPU."""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rsedge.errors import InputError
from rsedge.native import cpu
from rsedge.native.structs import pack_nms_params
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.suppression import MAX_BOXES, Suppression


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
    plan = _plan(None, suppression, len(scores))
    block = plan.run(boxes, scores[None, :, None], classes)
    return plan.results.indices(block, 0).astype(np.int64), plan.results.read(block)[0].scores


def apply_nms(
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
    plan = _plan(layout, suppression, boxes.size // 4)
    return plan.results.read(plan.run(boxes, scores, classes))[0]


@lru_cache(maxsize=64)
def _plan(layout: Layout | None, suppression: Suppression, boxes: int) -> cpu.NmsPlan:
    """One with no more rows of output than `boxes` can fill."""
    if boxes > MAX_BOXES:
        raise InputError(f"{boxes:,} boxes are more than the {MAX_BOXES:,} that one call takes. Pass them in parts.")
    rule = pack_nms_params(suppression)
    rule.max_detections = min(rule.max_detections, max(boxes, 1))
    return cpu.NmsPlan(layout, rule)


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
