"""Which tensors become INT8, by TensorRT's rules.

A convolution's inputs are quantised and its output is not, so that its activation fuses into it. So is the skip
input of a residual Add. Operators that only move values have one scale on both sides, so that they run in INT8.
Everything is decided by the graph's structure and nothing by names, so that other people's models get the same care.
"""

from collections.abc import Collection

import onnx

from rsedge_calibration.graphs import SHAPE_OPS, attribute, consumers_of, derived_from_input

# What follows these is an attention gate or a box distribution until it meets a feature map again. Such tensors are
# small, so INT8 would save nothing, and an error in one of their values spreads to a whole row or a whole box.
_REDUCTION_OPS = frozenset({"GlobalAveragePool", "GlobalMaxPool", "ReduceMax", "ReduceMean", "ReduceSum", "Softmax"})
_DATA_MOVEMENT_OPS = frozenset({"Concat", "MaxPool", "Slice", "Split"})


def feature_convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The convolutions over feature maps: all but those of attention gates and of decoding."""
    features = derived_from_input(graph, not_through=SHAPE_OPS | _REDUCTION_OPS)
    return [
        node
        for node in graph.node
        if node.op_type == "Conv" and node.input[0] in features and node.input[1] not in features
    ]


def quantisable_layers(model: onnx.ModelProto) -> list[str]:
    """The names of the layers that `quantise` turns to INT8, in the graph's order."""
    return [layer_name(node) for node in feature_convolutions(model.graph)]


def layer_name(node: onnx.NodeProto) -> str:
    return node.name or node.output[0]


def quantised_reads(graph: onnx.GraphProto, float_layers: Collection[str] = ()) -> dict[str, list[str]]:
    """For each node, known by its first output, the activations that it reads through a Q/DQ pair."""
    layers = [node for node in feature_convolutions(graph) if layer_name(node) not in float_layers]
    reads = {node.output[0]: [node.input[0]] for node in layers}
    layer_inputs = {node.input[0] for node in layers}
    consumers = consumers_of(graph)
    activations = derived_from_input(graph, not_through=SHAPE_OPS)
    graph_outputs = {output.name for output in graph.output}

    def is_only_read_quantised(tensor: str) -> bool:
        value_consumers = [node for node in consumers[tensor] if node.op_type not in SHAPE_OPS]
        return tensor not in graph_outputs and all(tensor in reads.get(node.output[0], ()) for node in value_consumers)

    for node in reversed(graph.node):
        if node.op_type == "Add":
            reads[node.output[0]] = [name for name in node.input if name in layer_inputs]
        elif _only_moves_values(node) and all(map(is_only_read_quantised, node.output)):
            reads[node.output[0]] = [name for name in node.input if name in activations]
    return reads


def scale_groups(graph: onnx.GraphProto) -> dict[str, set[str]]:
    """For each tensor that may be quantised, the measured tensors whose widest range gives it its scale.

    What only moves values adds none of its own, so its outputs need no measuring.
    """
    reads = quantised_reads(graph)
    groups = {name: {name} for names in reads.values() for name in names}
    moved: set[str] = set()
    for node in graph.node:
        if _only_moves_values(node) and reads.get(node.output[0]):
            moved.update(node.output)
            joined = set().union(*(groups.get(name, {name}) for name in (*reads[node.output[0]], *node.output)))
            groups.update(dict.fromkeys(joined, joined))
    return {name: group - moved for name, group in groups.items()}


def _only_moves_values(node: onnx.NodeProto) -> bool:
    if node.op_type == "Resize":
        return attribute(node, "mode", b"nearest") == b"nearest"
    return node.op_type in _DATA_MOVEMENT_OPS
