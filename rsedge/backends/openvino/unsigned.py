"""Rewriting a Q/DQ graph so that OpenVINO computes what it says.

Given TensorRT's signed activations, OpenVINO returns wrong numbers where a residual Add feeds a Concat. So they all
become unsigned. And on x86 without VNNI, two products are added in 16 bits, which 255 * 127 * 2 overflows. So there,
a layer whose input can pass 127 has its weights rounded to 7 bits.
"""

import math

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from rsedge_calibration.graphs import add_constant, attribute, producers_of, set_nodes

_INT8_MAX = 127
_PICKS_VALUES = frozenset({"Concat", "MaxPool", "Resize", "Slice", "Split"})


def make_unsigned(graph: onnx.GraphProto, *, int16_saturates: bool) -> None:
    """Rewrite the graph in place. Unless `int16_saturates`, every value stays exactly what it was."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    ceilings = {graph.input[0].name: 1.0}  # for each tensor that is never negative, the most that it can be
    zero_points: dict[str, str] = {}  # for each activation that is now uint8
    seven_bit: set[str] = set()  # dequantised activations whose uint8 form stays under 128
    before_relu = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Relu"}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        output = node.output[0]
        if node.op_type == "QuantizeLinear" and _is_symmetric(node, constants):
            source, step = node.input[0], float(_value(constants[node.input[1]]))
            if source in ceilings:
                ceilings[output] = _INT8_MAX * step
                if ceilings[source] >= (_INT8_MAX + 0.5) * step:  # uint8 has room above 127, where int8 clips
                    unclipped = before_relu.get(source, source)  # the Clip does a ReLU's work too
                    nodes.append(_clip(graph, unclipped, f"{output}.clipped", ceilings[output]))
                    node.input[0] = nodes[-1].output[0]
            zero_point = np.array(0 if source in ceilings else 128, np.uint8)
            node.input[2] = zero_points[output] = add_constant(graph, f"{output}.unsigned", zero_point)
        elif node.op_type == "DequantizeLinear" and node.input[0] in zero_points:
            node.input[2:] = [zero_points[node.input[0]]]
            if node.input[0] in ceilings:
                ceilings[output] = ceilings[node.input[0]]
                seven_bit.add(output)
        elif (ceiling := _ceiling(node, ceilings)) is not None:
            ceilings.update(dict.fromkeys(node.output, ceiling))
        nodes.append(node)
    set_nodes(graph, nodes)
    if int16_saturates:
        _halve_weights(graph, except_reading=seven_bit)


def _ceiling(node: onnx.NodeProto, ceilings: dict[str, float]) -> float | None:
    """The most that the node's output can be, or None if it may be negative."""
    if node.op_type in ("Relu", "Sigmoid"):
        return math.inf
    operands = node.input if node.op_type in ("Add", "Concat", "Mul") else node.input[:1]
    if not all(name in ceilings for name in operands) or attribute(node, "mode") == b"cubic":
        return None
    if node.op_type in _PICKS_VALUES:
        return max(ceilings[name] for name in operands)
    return math.inf if node.op_type in ("Add", "Mul") else None


def _clip(graph: onnx.GraphProto, source: str, name: str, ceiling: float) -> onnx.NodeProto:
    low = add_constant(graph, f"{name}.low", np.array(0, np.float32))
    high = add_constant(graph, f"{name}.high", np.array(ceiling, np.float32))
    return onnx.helper.make_node("Clip", [source, low, high], [name], name)


def _value(tensor: onnx.TensorProto) -> NDArray[np.float32]:
    return numpy_helper.to_array(tensor)


def _is_symmetric(quantise: onnx.NodeProto, constants: dict[str, onnx.TensorProto]) -> bool:
    """Whether it takes an activation to int8, with one scale and a zero point of 0."""
    source, *settings = quantise.input
    if source in constants or len(settings) != 2 or not all(name in constants for name in settings):
        return False
    zero_point = _value(constants[settings[1]])
    return zero_point.dtype == np.int8 and zero_point.shape == () and not zero_point


def _halve_weights(graph: onnx.GraphProto, except_reading: set[str]) -> None:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    producers = producers_of(graph)
    wide = {
        node.input[1]
        for node in graph.node
        if node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul") and node.input[0] not in except_reading
    }
    for name in sorted(wide):
        if (dequantise := producers.get(name)) is None or dequantise.op_type != "DequantizeLinear":
            continue
        quantise = producers.get(dequantise.input[0])  # other tools store float weights, and quantise them in the graph
        stored = (quantise or dequantise).input[0]
        settled = all(each in constants for each in (stored, *dequantise.input[1:]))
        if not settled or (quantise is not None and quantise.op_type != "QuantizeLinear"):
            continue
        weights, scale, *zero_point = (_value(constants[each]) for each in (stored, *dequantise.input[1:]))
        if np.any(zero_point) or (zero_point or [weights])[0].dtype != np.int8:
            continue
        dequantise.input[1] = add_constant(graph, f"{name}.doubled_scale", scale * np.float32(2))
        if quantise is None:
            dequantise.input[0] = add_constant(graph, f"{name}.halved", np.rint(weights / 2).astype(np.int8))
        else:
            quantise.input[1] = dequantise.input[1]
    set_nodes(graph, list(graph.node))
