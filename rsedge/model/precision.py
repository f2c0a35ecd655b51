"""Converting a float model to FP16 or INT8. Accuracy is checked elsewhere."""

import copy
from collections.abc import Collection
from dataclasses import replace

import onnx

from rsedge.errors import InputError
from rsedge.model.model import Model, ModelInfo, describe
from rsedge_calibration import quantise, to_fp16


def int8_model(model: Model, float_layers: Collection[str] = ()) -> Model:
    """The INT8 form of a float model, from the ranges that it holds."""
    if not model.info.ranges:
        raise InputError(
            f"{model.path} holds no INT8 ranges. Give it images like those that it will see: "
            "--calib with a folder or a video, or --data with a labelled data set."
        )
    try:
        graph = quantise(model.graph, model.info.ranges, float_layers)
    except KeyError as error:
        raise InputError(
            f"The ranges in {model.path} do not fit its graph: there is none for {error}. "
            "Measure new ones: rsedge export --int8 --calib IMAGES"
        ) from error
    return _assemble(model, graph, replace(model.info, precision="int8"))


def fp16_model(model: Model) -> Model:
    return _assemble(model, to_fp16(model.graph), replace(model.info, precision="fp16"))


def with_info(model: Model, info: ModelInfo) -> Model:
    """The same graph under another description, its input fixed if that says so."""
    return _assemble(model, copy.deepcopy(model.graph), info)


def _assemble(model: Model, graph: onnx.ModelProto, info: ModelInfo) -> Model:
    for dim, side in zip(graph.graph.input[0].type.tensor_type.shape.dim[2:], info.input_hw or (), strict=False):
        dim.dim_value = side
    return Model(model.path, info, describe(graph, info))
