"""Whether a runner computes what a model file says: its raw outputs on a bundled picture, against the CPU's.

Raw outputs are compared, so the check also works for a model that detects nothing in that picture. How much two
correct runners differ depends on the model, since INT8 amplifies every rounding. So the tolerance is a multiple of what
the model's own outputs change by when the pixels are dithered by one grey level.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError
from rsedge.imaging.letterbox import to_tensor
from rsedge.model import Model
from rsedge.model.catalogue import WEIGHTS
from rsedge.structures.boxes import greedy_match, overlaps
from rsedge.structures.detections import Detections
from rsedge.structures.pixels import Image

Outputs: TypeAlias = tuple[NDArray[np.float32], NDArray[np.float32]]  # one input's (N, 4) boxes and (N, C) scores

CHECK_PICTURE = WEIGHTS / "check.jpg"  # a scene from rsedge.synthetic

_TOP_ROWS = 200  # the boxes of the other rows are of no object, and so arbitrary
_NOISE_FACTOR = 3
_MIN_TOLERANCE = np.array([0.015, 0.005])  # for scores and for boxes; FP16 stays far below both
_MAX_TOLERANCE = 0.9  # outputs that are all zero have an error of 1


@dataclass(frozen=True)
class Agreement:
    score_error: float  # the relative RMS error of the scores' square roots, which lets low scores count too
    box_error: float  # the mean shift of the best rows' corners, as a share of their box's side
    max_score_error: float
    max_box_error: float

    @property
    def agrees(self) -> bool:
        return self.score_error <= self.max_score_error and self.box_error <= self.max_box_error

    def __str__(self) -> str:
        return (
            f"scores differ from the CPU's by {self.score_error:.1%} (limit {self.max_score_error:.1%}) "
            f"and boxes by {self.box_error:.1%} (limit {self.max_box_error:.1%})"
        )


class Reference:
    """Two different network inputs, so that stale or swapped outputs show, and what the unmodified graph gives."""

    def __init__(self, model: Model, input_hw: tuple[int, int]) -> None:
        self.input_hw = input_hw
        picture = check_picture(input_hw)
        self.images = [picture, np.ascontiguousarray(picture[::-1, ::-1])]
        dither = np.random.default_rng(0).integers(-1, 2, picture.shape, np.int16)
        *self.outputs, dithered = _run_on_cpu(model, [*self.images, (picture + dither).clip(0, 255).astype(np.uint8)])
        if not all(np.isfinite(values).all() for outputs in self.outputs for values in outputs):
            raise InputError(
                f"{model.path} gives values that are not numbers, on the CPU too. Train or export it again"
            )
        noise = np.array(_errors(dithered, self.outputs[0]))
        self._tolerance = np.minimum(_NOISE_FACTOR * noise + _MIN_TOLERANCE, _MAX_TOLERANCE).tolist()

    def compare(self, found: list[Outputs]) -> Agreement:
        """The worst errors of a runner's outputs for `images`, taken in turn as often as need be."""
        errors = [_errors(each, self.outputs[index % len(self.outputs)]) for index, each in enumerate(found)]
        return Agreement(*np.max(errors, axis=0).tolist(), *self._tolerance)


def check_picture(hw: tuple[int, int]) -> Image:
    picture = cv2.imdecode(np.fromfile(CHECK_PICTURE, np.uint8), cv2.IMREAD_COLOR)
    assert picture is not None
    return np.asarray(cv2.resize(picture, hw[::-1]), np.uint8)


def count_matched(found: Detections, expected: Detections, min_score: float, min_iou: float) -> tuple[int, int]:
    """How many of the boxes over `min_score`, on either side, have a twin of their class, and how many there are."""
    first, second, iou = overlaps(found.boxes, expected.boxes, min_iou)
    alike = np.flatnonzero(found.class_ids[first] == expected.class_ids[second])
    alike = alike[np.argsort(-iou[alike])]
    taken = alike[greedy_match(first[alike], second[alike])]
    matched = (found.scores[first[taken]] > min_score).sum() + (expected.scores[second[taken]] > min_score).sum()
    return int(matched), int((found.scores > min_score).sum() + (expected.scores > min_score).sum())


def _errors(found: Outputs, expected: Outputs) -> tuple[float, float]:
    (boxes, scores), (true_boxes, true_scores) = found, expected
    same_shapes = boxes.shape == true_boxes.shape and scores.shape == true_scores.shape
    if not (same_shapes and np.isfinite(boxes).all() and np.isfinite(scores).all()):
        return 1.0, 1.0
    roots, true_roots = (np.sqrt(each.clip(0), dtype=np.float64) for each in (scores, true_scores))
    score_error = np.linalg.norm(roots - true_roots) / max(float(np.linalg.norm(true_roots)), 1e-3)
    top = np.argsort(-np.maximum(scores, true_scores).max(axis=1), kind="stable")[:_TOP_ROWS]
    sides = np.tile(np.maximum(true_boxes[top, 2:] - true_boxes[top, :2], 1), 2)
    return float(score_error), float((np.abs(boxes[top] - true_boxes[top]) / sides).clip(0, 1).mean())


def _run_on_cpu(model: Model, images: list[Image]) -> list[Outputs]:
    # These import onnx, which a start from a cached engine does without.
    from rsedge.model.ort_errors import translate_ort_errors
    from rsedge_calibration import to_fp32
    from rsedge_calibration.session import OnnxRuntimeUnusableError, open_session

    graph = to_fp32(model.graph)
    run: Callable[..., Any]
    with translate_ort_errors(model):
        try:
            run = open_session(graph).run
        except OnnxRuntimeUnusableError:
            from onnx.reference import ReferenceEvaluator

            run = ReferenceEvaluator(graph).run  # seconds a picture, beside a build of minutes
        batches: list[Any] = [run(["boxes", "scores"], {"images": to_tensor(image[None])}) for image in images]
    return [(boxes[0], scores[0]) for boxes, scores in batches]
