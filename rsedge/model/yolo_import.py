"""Giving the ONNX files that YOLOv5 and Ultralytics export rsedge's inputs, outputs and description."""

import ast
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import onnx
from onnx.helper import make_node, make_tensor_value_info

from rsedge.errors import InputError
from rsedge.model.model import FORMAT_VERSION, Model, ModelInfo, describe
from rsedge.model.onnx_file import check_graph, list_shapes, shape_of
from rsedge_calibration import to_fp32
from rsedge_calibration.graphs import SHAPE_OPS, add_constant, derived_from_input, producers_of, set_nodes

Family: TypeAlias = Literal["yolov5", "ultralytics", "ultralytics-nms-free"]

_OPSET, _IR_VERSION = 19, 9  # the first with FP16 scales for Q/DQ
_USUAL_IMGSZ = 640
_MAX_LITERAL_LENGTH = 1 << 20


def import_yolo_onnx(path: Path, content: bytes) -> Model:
    """The model in an ONNX file that another tool wrote. Nothing in the network itself is changed."""
    model = onnx.load_from_string(content)
    check_graph(path, model)
    _hide_weights_from_inputs(model.graph)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    names = _class_names(path, model, metadata)
    family = _recognise(path, model, len(names), metadata)
    batch, _, *sides = shape_of(model.graph.input[0])
    stated_size = _literal(metadata.get("imgsz", ""))
    stated_sides = stated_size if isinstance(stated_size, list) and stated_size else [_USUAL_IMGSZ]
    described = {
        "format_version": FORMAT_VERSION,
        "class_names": names,
        "imgsz": max((side for side in (sides if all(sides) else stated_sides) if isinstance(side, int)), default=0),
        "stride": _literal(metadata.get("stride", "32")),
        "arch": family,
        "nms_free": family == "ultralytics-nms-free",
        "input_hw": sides if any(sides) else None,
    }
    info = ModelInfo.from_dict(described, path)

    model = to_fp32(_at_our_opset(path, model))
    _replace_outputs(model.graph, family, len(names))
    if batch is not None:
        _free_the_batch(path, model.graph, batch)
    _rename_input(model.graph, info)
    return Model(path, info, describe(model, info))


def _literal(text: str) -> object:
    """The value of a Python literal, the form that these tools store. None for anything else: no code is run."""
    try:
        return ast.literal_eval(text) if len(text) <= _MAX_LITERAL_LENGTH else None
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def _class_names(path: Path, model: onnx.ModelProto, metadata: dict[str, str]) -> list[object]:
    names = _literal(metadata.get("names", ""))
    if isinstance(names, dict):
        by_id = {str(key): name for key, name in names.items()}
        names = [by_id.get(str(class_id)) for class_id in range(len(by_id))]
    if not isinstance(names, list):
        raise _unknown_layout(path, model, "has no class names in its metadata")
    return [str(name) if isinstance(name, int) else name for name in names]


def _unknown_layout(path: Path, model: onnx.ModelProto, problem: str) -> InputError:
    return InputError(
        f"{path} {problem}. Found {list_shapes(model)}. Expected a model of rsedge's, or a float detector of C named "
        "classes, exported without NMS, with input [B, 3, H, W] and one output: [B, N, 5+C] (YOLOv5), "
        "[B, 4+C, N] (Ultralytics v8, 11, 26) or [B, K, 6] (the NMS-free 26)."
    )


def _recognise(path: Path, model: onnx.ModelProto, classes: int, metadata: dict[str, str]) -> Family:
    graph = model.graph
    operators = {node.op_type for node in graph.node}
    task = metadata.get("task")
    if task not in (None, "detect"):
        raise _unknown_layout(path, model, f"is a {task[:20]!r} model")
    if "NonMaxSuppression" in operators:
        raise _unknown_layout(path, model, "has NMS built in")
    if not operators.isdisjoint({"DequantizeLinear", "DynamicQuantizeLinear"}):
        raise _unknown_layout(path, model, "is quantised already")

    # Some releases of YOLOv5 add each head's raw [B, anchors, H, W, 5+C] to the decoded output.
    first, *others = [shape_of(value) for value in graph.output] or [[]]
    match [shape_of(value) for value in graph.input], [first, *(shape for shape in others if len(shape) != 5)]:
        case [[_, 3, _, _]], [[_, rows, columns]] if "TopK" in operators:
            if columns in (6, None) and _before_top_k(graph):
                return "ultralytics-nms-free"
        case [[_, 3, _, _]], [[_, rows, columns]]:
            # Only Ultralytics states a task, which tells the two apart where an export leaves its sizes unstated.
            if rows == 4 + classes or (task and rows is None and columns is None):
                return "ultralytics"
            if not task and columns in (5 + classes, None) and (columns or rows is None):
                return "yolov5"
    raise _unknown_layout(path, model, f"names {classes} classes, in a layout that rsedge does not know")


def _before_top_k(graph: onnx.GraphProto) -> str | None:
    """The [B, 4+C, N] tensor from which an NMS-free head picks its best few hundred boxes."""
    producers = producers_of(graph)
    node = producers.get(next(node for node in graph.node if node.op_type == "TopK").input[0])
    while node and node.op_type in ("Cast", "ReduceMax", "Slice", "Split", "Squeeze"):
        node = producers.get(node.input[0])
    return node.input[0] if node and node.op_type == "Transpose" else None


def _hide_weights_from_inputs(graph: onnx.GraphProto) -> None:
    weights = {tensor.name for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name in weights]:
        graph.input.remove(value)


def _at_our_opset(path: Path, model: onnx.ModelProto) -> onnx.ModelProto:
    model.ir_version = max(model.ir_version, _IR_VERSION)
    version = max(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx"))
    if version >= _OPSET:
        return model
    try:
        return onnx.version_converter.convert_version(model, _OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise InputError(f"{path} cannot be raised from opset {version}. Export it with opset={_OPSET}.") from error


def _replace_outputs(graph: onnx.GraphProto, family: Family, classes: int) -> None:
    nodes = list(graph.node)

    def add(operator: str, inputs: list[str], output: str, **attributes: object) -> str:
        nodes.append(make_node(operator, inputs, [output], f"decode.{output}", **attributes))  # type: ignore[arg-type]
        return output

    def fields(start: int, stop: int, name: str) -> str:
        bounds = {"start": start, "stop": stop, "axis": 2}
        constants = [add_constant(graph, f"{name}.{key}", np.array([at], np.int64)) for key, at in bounds.items()]
        return add("Slice", [rows, *constants], name)

    # Cutting an NMS-free head off above its TopK lifts its limit of 300 boxes.
    rows = (family == "ultralytics-nms-free" and _before_top_k(graph)) or graph.output[0].name
    if family != "yolov5":
        rows = add("Transpose", [rows], "rsedge.rows", perm=[0, 2, 1])

    if family == "yolov5":
        add("Mul", [fields(4, 5, "rsedge.objectness"), fields(5, 5 + classes, "rsedge.classes")], "scores")
    else:
        fields(4, 4 + classes, "scores")

    if family == "ultralytics-nms-free":
        fields(0, 4, "boxes")
    else:
        centres, sizes = fields(0, 2, "rsedge.centres"), fields(2, 4, "rsedge.sizes")
        halves = add("Mul", [sizes, add_constant(graph, "rsedge.half", np.array(0.5, np.float32))], "rsedge.halves")
        corners = [add("Sub", [centres, halves], "rsedge.top_left"), add("Add", [centres, halves], "rsedge.end")]
        add("Concat", corners, "boxes", axis=2)

    del graph.output[:]
    for name, width in (("boxes", 4), ("scores", classes)):
        graph.output.append(make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", "candidates", width]))
    set_nodes(graph, nodes)


def _free_the_batch(path: Path, graph: onnx.GraphProto, batch: int) -> None:
    """A static export has its batch size written into each Reshape. Tiles need any."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    activations = derived_from_input(graph, not_through=SHAPE_OPS)
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[0] in activations and node.input[1] in constants:
            shape = onnx.numpy_helper.to_array(constants[node.input[1]]).copy()
            if shape[0] not in (0, batch):
                raise InputError(f"{path} folds other sizes into its batch. Export it with dynamic=True.")
            shape[0] = 0  # which copies the size of the input's first axis
            node.input[1] = add_constant(graph, f"{node.output[0]}.shape", shape)
            del node.attribute[:]  # allowzero
    set_nodes(graph, list(graph.node))


def _rename_input(graph: onnx.GraphProto, info: ModelInfo) -> None:
    old = graph.input[0].name
    for node in graph.node:
        node.input[:] = ["images" if name == old else name for name in node.input]
    height, width = info.input_hw or (None, None)
    shape = ("batch", 3, height or "height", width or "width")
    graph.input[0].CopyFrom(make_tensor_value_info("images", onnx.TensorProto.FLOAT, shape))
