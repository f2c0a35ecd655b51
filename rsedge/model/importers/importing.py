"""Recognising a detector's family, and wrapping the network in its adapter."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node, make_tensor_value_info

from rsedge.errors import InputError, MissingNamesError
from rsedge.model.importers.adapter import Adapter
from rsedge.model.importers.detr import recognise_detr
from rsedge.model.importers.editor import GraphEditor
from rsedge.model.importers.source import SourceModel
from rsedge.model.importers.yolo import NMS_OPERATORS, recognise_yolo
from rsedge.model.model import FORMAT_VERSION, Model, ModelInfo, describe
from rsedge.model.onnx_file import check_graph, parse_onnx, read_model_file, refuse_what_is_not_plain, shape_of
from rsedge_calibration import to_fp32
from rsedge_calibration.graphs import SHAPE_OPS, add_constant, derived_from_input, set_nodes

_OPSET, _IR_VERSION = 19, 9  # the first with FP16 scales for Q/DQ
_USUAL_IMGSZ, _USUAL_STRIDE = 640, 32
_TASKS = {"segment": "segmentation", "obb": "oriented-box", "classify": "classification"}
# COCO numbers its 80 classes from 1 to 90, and DETR and RF-DETR keep those numbers.
_COCO_IDS = [i for i in range(1, 91) if i not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


def import_onnx(
    path: str | os.PathLike[str], adapter: Adapter | None = None, names: Sequence[str] | None = None
) -> Model:
    """The detector in another tool's ONNX file. Without `adapter`, it must be of a family that rsedge knows."""
    path = Path(path)
    return import_graph(path, parse_onnx(path, read_model_file(path)), adapter, names)


def import_graph(path: Path, model: onnx.ModelProto, adapter: Adapter | None, names: Sequence[str] | None) -> Model:
    has_nms = any(node.op_type in NMS_OPERATORS for node in model.graph.node)
    if not has_nms:  # what follows NMS may have branches, and TensorRT's is no standard operator: both are cut off
        refuse_what_is_not_plain(path, model)
    if all(node.op_type != "EfficientNMS_TRT" for node in model.graph.node):
        check_graph(path, model)
    _hide_weights_from_inputs(model.graph)
    source = SourceModel(path, model, None if names is None else list(names))
    _refuse_other_kinds(source)
    adapter = adapter or recognise_detr(source) or recognise_yolo(source)
    if adapter is None:
        raise source.refusal(f"is a detector {'with NMS built in, ' * has_nms}in a layout that rsedge does not know")
    if unfed := [name for name in list(source.inputs)[1:] if name not in adapter.inputs]:
        raise source.refusal(f"has the further input {unfed[0]!r}, for which the {adapter.name} adapter has no value")
    if not source.names:
        count = f"its {adapter.classes} classes" if adapter.classes else "them"
        problem = f"is a {adapter.name} model with no class names in its metadata"
        fix = f"Give {count} with --names FILE: a text file with one on each line, a data.yaml or a config.json."
        raise MissingNamesError(str(source.refusal(problem, fix)))
    info = _description(source, adapter)
    batch = next(iter(source.inputs.values()))[0]
    if batch not in (None, 1) and not adapter.per_image:
        raise source.refusal(f"is a {adapter.name} model for batches of {batch}", "Export it with a batch of 1.")

    if has_nms:
        _cut_off_nms(source, adapter)
    model = to_fp32(_at_our_opset(path, model))
    if batch is not None and adapter.per_image:
        _free_the_batch(path, model.graph, batch)
    _wrap(source, model, adapter, info)
    return Model(path, info, describe(model, info))


def _refuse_other_kinds(source: SourceModel) -> None:
    if (task := source.metadata.get("task", "detect")) != "detect":
        raise source.refusal(f"is a {_TASKS.get(task, task)[:20]!r} model, and not a detector")
    if not source.operators.isdisjoint({"DequantizeLinear", "DynamicQuantizeLinear"}):
        raise source.refusal("is quantised already", "Export the float model, and give that to: rsedge export --int8")
    match list(source.inputs.values())[:1], [len(shape) for shape in source.outputs.values()]:
        case [[_, 3, _, _]], [2] if source.operators.isdisjoint(NMS_OPERATORS):
            raise source.refusal("is an image classifier or encoder, and not a detector")
        case [[_, 3, _, _]], [3, 4] if "Conv" in source.operators and "dets" not in source.outputs:
            raise source.refusal("is a segmentation model, in a layout that rsedge does not know")
        case [[_, 3, _, _]], [_, *_]:
            return
    raise source.refusal("does not take colour images as [B, 3, H, W]")


def _description(source: SourceModel, adapter: Adapter) -> ModelInfo:
    batch, _, *sides = next(iter(source.inputs.values()))
    stated = source.literal("imgsz")
    known = [
        side for side in (sides if all(sides) or not isinstance(stated, list) else stated) if isinstance(side, int)
    ]
    described = {
        "format_version": FORMAT_VERSION,
        "class_names": source.names,
        "imgsz": max(known, default=_USUAL_IMGSZ),
        "stride": source.literal("stride") or math.gcd(_USUAL_STRIDE, *known),
        "arch": adapter.name,
        "input_hw": sides if any(sides) else None,
        "max_batch": None if adapter.per_image else batch,
    }
    return ModelInfo.from_dict(described | dict(adapter.info), source.path)


def _hide_weights_from_inputs(graph: onnx.GraphProto) -> None:
    weights = {tensor.name for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name in weights]:
        graph.input.remove(value)


def _cut_off_nms(source: SourceModel, adapter: Adapter) -> None:
    """End the graph at the tensors that the adapter reads."""
    graph, editor = source.graph, GraphEditor(onnx.GraphProto(output=source.graph.output))
    results = adapter.decode(editor)
    read = dict.fromkeys([*results, *(name for node in editor.nodes for name in node.input)])
    del graph.output[:]
    graph.output.extend(
        make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 3) for name in read if name in source.producers
    )
    set_nodes(graph, list(graph.node))
    refuse_what_is_not_plain(source.path, source.model)
    check_graph(source.path, source.model)


def _at_our_opset(path: Path, model: onnx.ModelProto) -> onnx.ModelProto:
    model.ir_version = max(model.ir_version, _IR_VERSION)
    version = max((opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")), default=0)
    del model.opset_import[:]
    model.opset_import.add(domain="", version=version)
    if version >= _OPSET:
        return model
    try:
        return onnx.version_converter.convert_version(model, _OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise InputError(f"{path} cannot be raised from opset {version}. Export it with opset={_OPSET}.") from error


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


def _wrap(source: SourceModel, model: onnx.ModelProto, adapter: Adapter, info: ModelInfo) -> None:
    graph = model.graph
    editor = GraphEditor(graph)
    fed = {graph.input[0].name: _preprocessed(editor, adapter)}
    fed |= {name: make(editor) for name, make in adapter.inputs.items()}
    editor.nodes += graph.node
    boxes, scores = adapter.decode(editor)

    # The network's own tensors may bear the names that rsedge's are about to take.
    renamed = {name: f"network.{name}" for name in ("images", "boxes", "scores")} | fed
    renamed = {old: "images" if new == editor.images else new for old, new in renamed.items()} | {
        editor.images: "images"
    }
    for names in (names for node in editor.nodes for names in (node.input, node.output)):
        names[:] = [renamed.get(name, name) for name in names]
    height, width = info.input_hw or ("height", "width")
    del graph.input[:], graph.output[:]
    graph.input.append(make_tensor_value_info("images", onnx.TensorProto.FLOAT, ("batch", 3, height, width)))
    graph.output.extend(
        make_tensor_value_info(renamed.get(name, name), onnx.TensorProto.FLOAT, None) for name in (boxes, scores)
    )
    set_nodes(graph, editor.nodes)

    classes = len(info.class_names)
    slots = adapter.classes or [None, *shape_of(onnx.shape_inference.infer_shapes(model).graph.output[1])][-1]
    boxes, scores = (output.name for output in graph.output)
    if (columns := _named_columns(source, adapter, slots or classes, classes)) is None:
        # Where the number of classes could not be told, this fails on any but that of the names.
        editor.op("Reshape", scores, np.array([0, 0, classes]))
    else:
        editor.op("Gather", scores, np.array(columns), axis=2)
    editor.nodes[-1].output[0] = "scores"
    graph.node.extend([editor.nodes[-1], make_node("Identity", [boxes], ["boxes"], "rsedge.boxes")])
    del graph.output[:]
    for name, width in (("boxes", 4), ("scores", classes)):
        graph.output.append(make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", "candidates", width]))


def _preprocessed(editor: GraphEditor, adapter: Adapter) -> str:
    pixels, mean, std = (
        editor.images,
        *(np.array(each, np.float32).reshape(1, 3, 1, 1) for each in (adapter.mean, adapter.std)),
    )
    if mean.any():
        pixels = editor.op("Sub", pixels, mean)
    if (std != 1).any():
        pixels = editor.op("Mul", pixels, 1 / std)
    return editor.op("Gather", pixels, np.array([2, 1, 0]), axis=1) if adapter.bgr else pixels


def _named_columns(source: SourceModel, adapter: Adapter, slots: int, classes: int) -> list[int] | None:
    """Which of the network's classes have names. None for all."""
    if slots == classes:
        return None
    if (slots, classes) == (91, len(_COCO_IDS)):
        return _COCO_IDS
    if adapter.spare_class and slots == classes + 1:
        return list(range(classes))
    raise source.refusal(
        f"is a {adapter.name} model of {slots} classes, but there are {classes} names",
        "Give one for each with --names FILE. A model with key points or masks in its rows is not a plain detector.",
    )
