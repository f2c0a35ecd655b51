"""Walking and editing ONNX graphs, whose nodes are always in topological order."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import onnx
from numpy.typing import NDArray

SHAPE_OPS = frozenset({"Shape", "Size"})


def consumers_of(graph: onnx.GraphProto) -> defaultdict[str, list[onnx.NodeProto]]:
    """For each tensor, the nodes that read it."""
    consumers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            consumers[name].append(node)
    return consumers


def producers_of(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    """For each computed tensor, the node that writes it."""
    return {name: node for node in graph.node for name in node.output}


def derived_from_input(graph: onnx.GraphProto, *, not_through: Collection[str]) -> set[str]:
    """The input, and the tensors that it reaches without passing an operator of the given types."""
    reached = {graph.input[0].name}
    for node in graph.node:
        if node.op_type not in not_through and reached.intersection(node.input):
            reached.update(node.output)
    return reached - {""}


def needed_for(graph: onnx.GraphProto, tensors: Iterable[str]) -> set[str]:
    """`tensors`, and all that they are computed from."""
    needed = set(tensors)
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
    return needed


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((onnx.helper.get_attribute_value(found) for found in node.attribute if found.name == name), default)


def add_constant(graph: onnx.GraphProto, name: str, value: NDArray[Any]) -> str:
    graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return name


def set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    """Replace the graph's nodes, and drop whatever its outputs then have no use for."""
    del graph.node[:]
    graph.node.extend(nodes)
    needed = needed_for(graph, (output.name for output in graph.output))
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]
    del graph.value_info[:]  # the recorded types and shapes may hold no longer
