"""Running an engine that has just been built, against the CPU."""

from contextlib import closing
from typing import Any

import numpy as np

from rsedge.cuda.context import Gpu
from rsedge.cuda.network import check_outputs, trial_context
from rsedge.engines.execution import ExecutionContext, LoadedEngine
from rsedge.engines.plugin import BOXES, CLASSES, COUNTS, SCORES
from rsedge.errors import WrongResultsError
from rsedge.model import Model
from rsedge.model.manifest import Engine, Profile
from rsedge.ops.agreement import Reference
from rsedge.ops.nms import soft_nms
from rsedge.structures.layout import round_up
from rsedge.structures.suppression import Suppression


class EngineCheck:
    """The CPU's outputs for one model and profile, worked out once for all the engines that are tried."""

    def __init__(self, model: Model, profile: Profile) -> None:
        tuned_hw = profile.tuned_hw or profile.input_hw
        self._trials = [(Reference(model, tuned_hw), profile.batch)]
        if profile.flexible and model.info.input_hw is None:  # TensorRT may take other kernels for other shapes
            height, width = (round_up(side / 2, model.info.stride) for side in tuned_hw)
            self._trials.append((Reference(model, (height, width)), 1))

    def run(self, engine: Engine, gpu: Gpu) -> None:
        """Raises `RunnerError` unless the engine loads, runs and agrees. Its GPU must be current."""
        with closing(LoadedEngine(engine, gpu)) as loaded, trial_context(loaded) as (context, stream):
            assert isinstance(context, ExecutionContext)
            for reference, batch in self._trials:
                check_outputs(context, stream, reference, batch)
                if engine.manifest.plugin:
                    _check_plugin(context, stream, engine.manifest.plugin)


def _check_plugin(context: ExecutionContext, stream: Any, rule: Suppression) -> None:
    """On the engine's own raw outputs, the plugin must give the very bits of the CPU's NMS."""
    context.enqueue(run_plugin=True)
    floats = (context.tensors[name].download(stream) for name in ("boxes", "scores", BOXES, SCORES))
    integers = (context.tensors[name].download(stream, np.int32) for name in (CLASSES, COUNTS))
    for boxes, scores, kept_boxes, kept_scores, kept_classes, (count,) in zip(*floats, *integers, strict=True):
        class_ids = scores.argmax(axis=1)
        groups = None if rule.class_agnostic else class_ids
        settings = {name: getattr(rule, name) for name in ("sigma", "min_score", "method", "overlap", "threshold")}
        keep, decayed = (each[: len(kept_scores)] for each in soft_nms(boxes, scores.max(axis=1), groups, **settings))
        pairs = (kept_boxes, boxes[keep]), (kept_scores, decayed), (kept_classes, class_ids[keep])
        if count != len(keep) or not all(np.array_equal(found[:count], expected) for found, expected in pairs):
            raise WrongResultsError(f"its plugin's {count:,} detections are not the {len(keep):,} of the CPU's NMS")
