"""Ending an engine in the soft-NMS plugin."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from rsedge.engines.library import import_tensorrt, is_rtx, take_errors
from rsedge.errors import DeviceError
from rsedge.native import find_library
from rsedge.structures.suppression import METHODS, OVERLAPS, Suppression

if TYPE_CHECKING:
    import onnx

NAME, VERSION = "RsedgeSoftNMS", "1"
OUTPUTS = COUNTS, BOXES, SCORES, CLASSES = "num_detections", "detection_boxes", "detection_scores", "detection_classes"


def why_no_plugin() -> str | None:
    if find_library("tensorrt") is None:
        return (
            "rsedge was installed without its TensorRT plugin, whose headers no wheel has. For the plugin, clone "
            "https://github.com/NVIDIA/TensorRT, and install rsedge again with TensorRT_ROOT set to that folder"
        )
    return "TensorRT-RTX runs no plugins. For the plugin, install tensorrt" if is_rtx() else None


def load_plugin() -> None:
    if reason := why_no_plugin():
        raise DeviceError(reason)
    registry, path = import_tensorrt().get_plugin_registry(), find_library("tensorrt")
    # `load_library` answers None both to a failure and to a second load, so it is the creator that tells.
    if registry.get_creator(NAME, VERSION, "") is None:
        take_errors()  # that the creator is missing
        registry.load_library(str(path))
    if registry.get_creator(NAME, VERSION, "") is None:
        raise DeviceError(f"TensorRT cannot load the plugin {path} ({take_errors()}). Install rsedge again")


@contextmanager
def bypassed() -> Iterator[None]:
    """Engines that this thread enqueues inside the block skip their plugin, and give only their raw outputs."""
    _library().rsedge_plugin_bypass(1)
    try:
        yield
    finally:
        _library().rsedge_plugin_bypass(0)


@cache
def _library() -> ctypes.CDLL:
    """The very instance that TensorRT has loaded, since it has the same path."""
    return ctypes.CDLL(str(find_library("tensorrt")))


def append_plugin(graph: "onnx.ModelProto", suppression: Suppression) -> None:
    """Add the plugin and its outputs. `boxes` and `scores` remain outputs too, for tiles and for other thresholds."""
    from onnx import TensorProto, helper

    node = helper.make_node(
        NAME,
        ["boxes", "scores"],
        OUTPUTS,
        "suppress",
        domain="trt.plugins",
        plugin_version=VERSION,
        plugin_namespace="",
        score_threshold=float(suppression.min_score),
        max_output_boxes=suppression.max_detections + 1,  # the extra row shows whether the list was cut
        sigma=float(suppression.sigma),
        iou_threshold=float(suppression.threshold),
        method=METHODS.index(suppression.method),
        overlap=OVERLAPS.index(suppression.overlap),
        class_agnostic=int(suppression.class_agnostic),
    )
    graph.graph.node.append(node)
    graph.opset_import.append(helper.make_opsetid(node.domain, 1))
    types = TensorProto.INT32, TensorProto.FLOAT, TensorProto.FLOAT, TensorProto.INT32
    graph.graph.output.extend(helper.make_tensor_value_info(*each, None) for each in zip(OUTPUTS, types, strict=True))
