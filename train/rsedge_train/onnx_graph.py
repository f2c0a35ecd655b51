"""Write a detector as an ONNX graph.

torch's own exporter names tensors by number and spreads shape arithmetic through the attention blocks. Here every node
carries its layer's name, which stored ranges, INT8 reports and `--init` rely on, and only decoding reads shapes.
"""

import operator
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper
from torch import fx, nn

import rsedge
from rsedge.model.model import LOGITS, PRIORS
from rsedge_train.heads.base import Heads
from rsedge_train.models.attention import ChannelAttention, CoordinateAttention
from rsedge_train.models.blocks import ConvBlock
from rsedge_train.models.detector import Detector

_OPSET, _IR_VERSION = 19, 9  # what TensorRT 10.3 reads
STORED_SUFFIX = ".fp16"


class _Graph:
    """Collects nodes. A node's output tensor has the node's name."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, name: str, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, name: str, value: ArrayLike) -> str:
        return self.constant(name, value, np.int64)

    def split(self, name: str, x: str, sizes: list[int], axis: int) -> str:
        """Its outputs are `name`.0, `name`.1 and so on."""
        outputs = [f"{name}.{index}" for index in range(len(sizes))]
        self.nodes.append(
            helper.make_node("Split", [x, self.integers(f"{name}.sizes", sizes)], outputs, name, axis=axis)
        )
        return name

    def conv(self, name: str, x: str, conv: nn.Conv2d, norm: nn.BatchNorm2d | None = None) -> str:
        weight, bias = conv.weight, conv.bias
        if norm is not None:
            assert norm.running_mean is not None and norm.running_var is not None
            weight, bias = nn.utils.fuse_conv_bn_weights(
                weight, bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
        # Half precision halves the file, and is what a GPU computes with anyway.
        stored = self.constant(f"{name}.weight{STORED_SUFFIX}", weight.detach().cpu().numpy(), np.float16)
        inputs = [x, self.node("Cast", f"{name}.weight", stored, to=TensorProto.FLOAT)]
        if bias is not None:
            inputs.append(self.constant(f"{name}.bias", bias.detach().cpu().numpy()))
        return self.node(
            "Conv", name, *inputs, kernel_shape=conv.kernel_size, strides=conv.stride, pads=[*conv.padding] * 2
        )


def _conv_block(graph: _Graph, name: str, x: str, block: ConvBlock) -> str:
    return _layer(graph, name, graph.conv(f"{name}.conv", x, block.conv, block.norm), block.activate)


def _coordinate_attention(graph: _Graph, name: str, x: str, block: CoordinateAttention) -> str:
    weighed = x
    # With batch norm folded, every step is pointwise, so rows and columns need not be joined and split again.
    for direction, axis, gate in (("row", 3, block.row_gate), ("column", 2, block.column_gate)):
        part = f"{name}.{direction}"
        axes = graph.integers(f"{part}_axes", [axis])
        pooled = graph.node("ReduceMean", f"{part}_mean", x, axes)
        if block.mix_pooling:
            both = graph.node("Add", f"{part}_sum", pooled, graph.node("ReduceMax", f"{part}_max", x, axes))
            pooled = graph.node("Mul", f"{part}_mix", both, graph.constant(f"{part}_half", 0.5))
        hidden = graph.node("HardSwish", f"{part}_hidden", graph.conv(f"{part}_conv", pooled, block.conv, block.norm))
        weights = graph.node("Sigmoid", f"{part}_weights", graph.conv(f"{part}_gate", hidden, gate))
        weighed = graph.node("Mul", f"{part}_weighed", weighed, weights)
    return graph.node("Add", f"{name}.residual", x, weighed) if block.residual else weighed


def _channel_attention(graph: _Graph, name: str, x: str, block: ChannelAttention) -> str:
    swap = [0, 2, 1, 3]
    means = graph.node("Transpose", f"{name}.means", graph.node("GlobalAveragePool", f"{name}.pool", x), perm=swap)
    logits = graph.node("Transpose", f"{name}.logits", graph.conv(f"{name}.gate", means, block.gate), perm=swap)
    return graph.node("Mul", f"{name}.weighed", x, graph.node("Sigmoid", f"{name}.weights", logits))


def _layer(graph: _Graph, name: str, x: str, layer: nn.Module) -> str:
    match layer:
        case ConvBlock():
            return _conv_block(graph, name, x, layer)
        case CoordinateAttention():
            return _coordinate_attention(graph, name, x, layer)
        case ChannelAttention():
            return _channel_attention(graph, name, x, layer)
        case nn.MaxPool2d():
            return graph.node("MaxPool", name, x, kernel_shape=[layer.kernel_size] * 2, pads=[layer.padding] * 4)
        case nn.Upsample():
            scales = graph.constant(f"{name}.scales", [1, 1, 2, 2])
            nearest = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
            return graph.node("Resize", name, x, "", scales, **nearest)
        case nn.ReLU():
            return graph.node("Relu", f"{name}.relu", x)
        case nn.SiLU():
            return graph.node("Mul", f"{name}.silu", x, graph.node("Sigmoid", f"{name}.sigmoid", x))
        case nn.Identity():
            return x
    raise NotImplementedError(f"{name}: no ONNX form for {type(layer).__name__}")


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        whole = isinstance(module, ConvBlock | CoordinateAttention | ChannelAttention)
        return whole or super().is_leaf_module(module, name)


_OPERATORS: dict[object, str] = {
    operator.add: "Add",
    operator.sub: "Sub",
    operator.mul: "Mul",
    "exp": "Exp",
    "sigmoid": "Sigmoid",
}


def _operands(step: fx.Node) -> list[fx.Node]:
    """In order and with repeats, which `all_input_nodes` drops."""
    operands: list[fx.Node] = []
    fx.map_arg(step.args, operands.append)
    return operands


def _traced(graph: _Graph, scope: str, root: nn.Module, traced: fx.Graph, sources: list[str]) -> list[str]:
    """Write a traced function of the tensors `sources`, and return those of its results."""
    *steps, result = traced.nodes
    tensors = dict(zip(steps, sources, strict=False))
    for step in steps[len(sources) :]:
        inputs = [tensors[each] for each in _operands(step)]
        owners = list(step.meta.get("nn_module_stack", {}).values())
        name = f"{scope}.{owners[-1][0]}" if owners else f"{scope}.{step.name}"
        if step.op == "call_module":
            layer = root.get_submodule(str(step.target))
            # The pyramid calls one pooling layer three times.
            name = f"{inputs[0]}.pool" if isinstance(layer, nn.MaxPool2d) else name
            tensors[step] = _layer(graph, name, inputs[0], layer)
        elif step.target is torch.cat:
            tensors[step] = graph.node("Concat", f"{name}.concat", *inputs, axis=step.kwargs["dim"])
        elif step.target == "split":
            tensors[step] = graph.split(name, inputs[0], step.args[1], step.kwargs["dim"])
        elif step.target is operator.getitem:
            tensors[step] = f"{inputs[0]}.{step.args[1]}"
        elif op := _OPERATORS.get(step.target):
            tensors[step] = graph.node(op, f"{name}.{op.lower()}", *inputs)
        else:
            raise NotImplementedError(f"{name}: no ONNX form for {step.target}")
    return [tensors[each] for each in result.all_input_nodes]


def _head_priors(graph: _Graph, name: str, logits: str, terms: np.ndarray) -> str:
    """(rows * columns * slots, priors). It depends on the input's size alone, so it folds away once that is fixed."""
    shape = graph.node("Shape", f"{name}.shape", logits)
    zero, one = graph.integers(f"{name}.zero", 0), graph.integers(f"{name}.one", 1)
    table = graph.constant(f"{name}.constant", terms[2])
    for part, axis, term, spread in (("columns", 3, terms[0], [-1, 1, 1]), ("rows", 2, terms[1], [-1, 1, 1, 1])):
        part = f"{name}.{part}"
        count = graph.node("Gather", f"{part}.count", shape, graph.integers(f"{part}.axis", axis))
        cells = graph.node("Range", f"{part}.range", zero, count, one)
        cells = graph.node("Cast", f"{part}.float", cells, to=TensorProto.FLOAT)
        cells = graph.node("Reshape", f"{part}.spread", cells, graph.integers(f"{part}.dims", spread))
        steps = graph.node("Mul", f"{part}.steps", cells, graph.constant(f"{part}.term", term))
        table = graph.node("Add", f"{part}.table", table, steps)
    return graph.node("Reshape", f"{name}.priors", table, graph.integers(f"{name}.prior_dims", [-1, terms.shape[-1]]))


def _decode(graph: _Graph, heads: Heads, head_logits: list[str]) -> None:
    row_dims = graph.integers("decode.row_dims", [0, -1, heads.row_length])
    rows, priors = [], []
    for index, (logits, terms) in enumerate(zip(head_logits, heads.prior_terms(), strict=True)):
        name = f"decode.head{index}"
        cells = graph.node("Transpose", f"{name}.cells", logits, perm=[0, 2, 3, 1])
        rows.append(graph.node("Reshape", f"{name}.predictions", cells, row_dims))
        priors.append(_head_priors(graph, name, logits, terms))
    sources = [graph.node("Concat", LOGITS, *rows, axis=1), graph.node("Concat", PRIORS, *priors, axis=0)]
    traced = fx.Tracer().trace(lambda logits, priors: heads.decode(logits, priors))
    outputs = dict(zip(_traced(graph, "decode", heads, traced, sources), ("boxes", "scores"), strict=True))
    for node in graph.nodes:
        node.output[:] = [outputs.get(name, name) for name in node.output]


def to_onnx(model: Detector) -> onnx.ModelProto:
    """The graph of `model.predict`, with a free batch, height and width."""
    graph = _Graph()
    features = _traced(graph, "body", model.body, _Tracer().trace(model.body), ["images"])
    heads = [head for head in model.heads if isinstance(head, nn.Conv2d)]
    _decode(graph, model.heads, [graph.conv(f"heads.{i}", features[i], head) for i, head in enumerate(heads)])
    inputs = [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, "height", "width"])]
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", "candidates", length])
        for name, length in (("boxes", 4), ("scores", model.heads.num_classes))
    ]
    return helper.make_model(
        helper.make_graph(graph.nodes, model.arch.name, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="rsedge",
        producer_version=rsedge.__version__,
    )
