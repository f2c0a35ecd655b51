"""Making a network take the letterbox's uint8 canvas, laid out as OpenVINO's convolutions want it anyway."""

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.helper import make_attribute, make_node, make_tensor_value_info

from rsedge_calibration.graphs import add_constant, attribute, consumers_of, producers_of, set_nodes

_QUANTISING = ("QuantizeLinear", "DequantizeLinear")


def take_canvas(graph: onnx.GraphProto, input_hw: tuple[int, int]) -> list[int]:
    """Make the input BGR uint8, and return the shape to give it: (1, h, w, 3), or (1, h/2, w/2, 12) for 2x2 blocks.

    The transposition costs nothing only if it comes directly before the first convolution, after any Q/DQ pair.
    """
    consumers = consumers_of(graph)
    name = last = graph.input[0].name
    while len(consumers[last]) == 1 and consumers[last][0].op_type in ("Clip", *_QUANTISING):
        last = consumers[last][0].output[0]
    scaling = [
        make_node("Cast", ["canvas"], ["canvas.float"], to=onnx.TensorProto.FLOAT),
        make_node("Div", ["canvas.float", add_constant(graph, "canvas.white", np.array(255, np.float32))], [name]),
    ]
    turning = [make_node("Transpose", [last], ["canvas.planes"], perm=[0, 3, 1, 2])]
    height, width = input_hw
    if height % 2 == width % 2 == 0 and len(consumers[last]) == 1 and _read_blocks(graph, consumers[last][0]):
        shape = [1, height // 2, width // 2, 12]
    else:
        shape, order = [1, height, width, 3], add_constant(graph, "canvas.order", np.array([2, 1, 0]))
        turning.append(make_node("Gather", ["canvas.planes", order], ["canvas.rgb"], axis=1))
    for node in consumers[last]:
        node.input[:] = [turning[-1].output[0] if each == last else each for each in node.input]
    nodes = [*scaling, *graph.node]
    place = 1 + next(index for index, node in enumerate(nodes) if last in node.output)
    graph.input[0].CopyFrom(make_tensor_value_info("canvas", onnx.TensorProto.UINT8, [1, "rows", "columns", shape[3]]))
    set_nodes(graph, [*nodes[:place], *turning, *nodes[place:]])
    return shape


def _read_blocks(graph: onnx.GraphProto, layer: onnx.NodeProto) -> bool:
    """If the layer is an INT8 stem of even kernel, stride and padding, make it sum the same products over blocks.

    INT8 instructions take four channels at a time, so with three a quarter of their work is on padding.
    """
    steps = {"strides": attribute(layer, "strides", [1, 1]), "pads": attribute(layer, "pads", [0] * 4)}
    is_plain = attribute(layer, "dilations", [1, 1]) == [1, 1] and attribute(layer, "auto_pad", b"NOTSET") == b"NOTSET"
    if layer.op_type != "Conv" or not is_plain or any(step % 2 for each in steps.values() for step in each):
        return False
    stored = _own_weights(graph, layer)
    if stored is None or stored.dims[1] != 3 or any(side % 2 for side in stored.dims[2:]):
        return False
    rows, columns = (side // 2 for side in stored.dims[2:])
    by_block = numpy_helper.to_array(stored)[:, ::-1].reshape(-1, 3, rows, 2, columns, 2).transpose(0, 3, 5, 1, 2, 4)
    stored.CopyFrom(numpy_helper.from_array(by_block.reshape(-1, 12, rows, columns), stored.name))
    del layer.attribute[:]
    layer.attribute.extend(make_attribute(name, [step // 2 for step in each]) for name, each in steps.items())
    return True


def _own_weights(graph: onnx.GraphProto, layer: onnx.NodeProto) -> onnx.TensorProto | None:
    """The layer's stored weights, if they are quantised by the filter or as a whole, and nothing else reads them."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    consumers, producers, name = consumers_of(graph), producers_of(graph), layer.input[1]
    while len(consumers[name]) == 1 and name in producers and (step := producers[name]).op_type in _QUANTISING:
        scale = constants.get(step.input[1])
        if scale is None or len(scale.dims) > 1 or (scale.dims and attribute(step, "axis") != 0):
            return None
        name = step.input[0]
    return constants.get(name) if name != layer.input[1] and len(consumers[name]) == 1 else None
