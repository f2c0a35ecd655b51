"""Giving a float model its INT8 ranges."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from rsedge.datasets import Dataset
from rsedge.errors import InputError
from rsedge.export.calibration_set import choose_calibration_set, spread, spread_without
from rsedge.export.checks import LabelCheck
from rsedge.export.gate import Gate
from rsedge.export.verdict import DEFAULT_MAX_DROP
from rsedge.imaging.bands import Bands
from rsedge.imaging.letterbox import to_tensor
from rsedge.model import Model, ModelInfo
from rsedge.model.ort_errors import translate_ort_errors
from rsedge.model.precision import int8_model, with_info
from rsedge.ops.framing import Framing
from rsedge.structures.pixels import Image
from rsedge.util.progress import ProgressFn, no_progress
from rsedge_calibration import DEFAULT_METHOD, Method, measure_ranges

logger = logging.getLogger(__name__)

_STORED_CHECK_INPUTS = 200  # images or tiles; it keeps the end of a training run to seconds


def calibrate(model: Model, pictures: Sequence[Image], method: Method, report: ProgressFn) -> tuple[Model, str]:
    """The model with ranges measured on `pictures`, and how, in words."""

    def samples() -> Iterator[NDArray[np.float32]]:
        for done, picture in enumerate(pictures):
            report("Calibrating", done, len(pictures))
            yield to_tensor(picture[None])

    try:
        with translate_ort_errors(model):
            ranges = measure_ranges(model.graph, samples(), method)
    except FloatingPointError as error:
        raise InputError(f"The model cannot be calibrated: {error}. Train or export it again.") from error
    calibrated = with_info(model, replace(model.info, ranges=ranges, int8_report=None))
    return calibrated, f"{method} ranges from {len(pictures)} images"


def store_ranges(
    graph: onnx.ModelProto,
    info: ModelInfo,
    dataset: Dataset,
    *,
    bands: Bands | None = None,
    report: ProgressFn = no_progress,
) -> ModelInfo:
    """`info` with ranges from the train split, and with what INT8 then loses on the val split.

    This ends a training run, whose model is worth keeping in any case, so a failure here is only a warning.
    """
    bands = bands or info.bands
    model, framing = Model(Path(), info, graph.SerializeToString()), Framing(info)
    try:
        val = dataset.split("val")
        files = spread_without([sample.path for sample in dataset.split("train")], [sample.path for sample in val])
        pictures = choose_calibration_set(files, framing, bands, hold_out=False, report=report).calibration
        model, calibration = calibrate(model, pictures, DEFAULT_METHOD, report)

        inputs = sum(len(framing.layout((sample.height, sample.width), still=True).views) for sample in val)
        checked = spread(val, max(1, len(val) * _STORED_CHECK_INPUTS // inputs))
        gate = Gate(model, LabelCheck(replace(dataset, splits={"val": checked}), bands=bands), DEFAULT_MAX_DROP, report)
        verdict = replace(gate.judge(int8_model(model)), calibration=calibration)
    except InputError as error:
        logger.warning("No INT8 ranges were stored, so an INT8 export will need --calib or --data. %s", error)
        return info
    if verdict.unproven:
        logger.info("%s, so an INT8 export will be refused.", verdict.unproven)
    elif not verdict.passed:
        logger.info("%s. `rsedge export --int8 --data` can return the worst layers to FP16.", verdict.failures[0])
    return replace(model.info, int8_report=verdict.to_json())
