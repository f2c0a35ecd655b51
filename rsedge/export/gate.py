"""The accuracy gate, and the search for the layers that keep an INT8 model from passing it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rsedge.backends.reference import ReferenceRunner
from rsedge.evaluation import EVAL_CONF, Scores
from rsedge.export.checks import Check
from rsedge.export.verdict import Run, Verdict
from rsedge.imaging.letterbox import to_tensor
from rsedge.model import Model
from rsedge.model.precision import int8_model
from rsedge.runtime import Runtime
from rsedge.structures.pixels import Image
from rsedge.util.progress import ProgressFn
from rsedge_calibration import rank_layers
from rsedge_calibration.sensitivity import Outputs

logger = logging.getLogger(__name__)

RANKING_PICTURES = 6
_MAX_FLOAT_FRACTION = 0.5  # with more of its layers in FP16 than this, a model is better off in FP16 altogether


class Gate:
    """Compare the FP16 and INT8 variants with the float baseline."""

    def __init__(self, baseline: Model, check: Check, max_drop: float, report: ProgressFn) -> None:
        self._check = check
        self._report = report
        run, scores = self._measure(baseline, None)
        small = scores.by_size.get("small")
        self.baseline = Verdict(
            check.against,
            scores.images,
            scores.objects,
            small.objects if small else 0,
            scores.conf,
            baseline.info.imgsz,
            (run,),
            max_drop,
        )

    def judge(self, model: Model, device: str | None = None, earlier: Verdict | None = None) -> Verdict:
        """Measure a model on a device, or unadapted on ONNX Runtime, and add that run to an earlier verdict."""
        verdict = earlier or self.baseline
        return replace(verdict, runs=(*verdict.runs, self._measure(model, device)[0]))

    def _measure(self, model: Model, device: str | None) -> tuple[Run, Scores]:
        check, runner = self._check, None if device else ReferenceRunner
        # At one size, since two precisions might choose different ones, and the gate would measure that.
        settings: dict[str, Any] = {
            "imgsz": model.info.input_hw or model.info.imgsz,
            "tile": check.tile,
            "bands": check.bands,
        }
        with Runtime(model, device=device or "cpu", runner=runner, conf=EVAL_CONF, **settings) as runtime:
            name = runtime.description
            scores = check.measure(runtime, lambda _, done, total: self._report(f"Checking {name}", done, total))
        return check.summarise(name, scores), scores


def quantise_until_it_passes(
    model: Model, judge: Callable[[Model], Verdict], pictures: Callable[[], Sequence[Image]], report: ProgressFn
) -> tuple[Model, Verdict]:
    """All in INT8 if that passes; else with the 1, 2, 4... most sensitive layers in float. The last try may fail."""
    candidate = int8_model(model)
    verdict = judge(candidate)
    if verdict.passed:
        return candidate, verdict

    logger.info("%s. Looking for the layers that INT8 hurts most.", verdict.failures[0])
    samples = [to_tensor(picture[None]) for picture in pictures()[:RANKING_PICTURES]]
    errors = rank_layers(
        model.graph, model.info.ranges, samples, _output_error, lambda *at: report("Ranking layers", *at)
    )
    most = int(len(errors) * _MAX_FLOAT_FRACTION)
    for count in sorted({min(2**power, most) for power in range(most.bit_length() + 1)} - {0}):
        float_layers = tuple(errors)[:count]
        candidate = int8_model(model, float_layers)
        verdict = replace(judge(candidate), float_layers=float_layers, sensitivity=errors)
        if verdict.passed:
            break
        logger.info("With %d of %d layers in FP16: %s.", count, len(errors), verdict.failures[0])
    return candidate, verdict


def _output_error(expected: Outputs, found: Outputs) -> float:
    """Squared changes in scores, and in boxes as a share of their size, the boxes of likely objects counting most."""
    (boxes, scores), (new_boxes, new_scores) = expected, found
    sizes = np.tile(np.maximum(boxes[..., 2:] - boxes[..., :2], 1), 2)
    shifts = np.square((new_boxes - boxes) / sizes).sum(axis=-1)
    return float(np.square(new_scores - scores).sum() + (scores.max(axis=-1) * shifts).sum())
