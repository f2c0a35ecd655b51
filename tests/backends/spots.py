"""A detector of coloured spots, simple enough that every device must give the same boxes, and pictures for it."""

from pathlib import Path

import cv2
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from rsedge.backends.host_pipeline import HostPipeline
from rsedge.backends.reference import ReferenceRunner
from rsedge.model import Model, ModelInfo, describe
from rsedge.structures.layout import whole_layout
from rsedge.structures.pixels import Yuv420
from rsedge.structures.suppression import Suppression

CELL = 8
RULE = Suppression()
HW = 180, 320
LAYOUT = whole_layout(HW, (96, 128))


def spot_model(gain=1.0, **info):
    """Each 8x8 cell of the input is a box, whose scores say by how much red, green and blue outshine the others."""
    outshines = gain * (1.5 * np.eye(3) - 0.5)[:, :, None, None] * np.ones((CELL, CELL)) / CELL**2
    constants = {
        "weights": outshines.astype(np.float32),
        "rows": np.array([0, -1, 3]),
        "zero": np.array(0),
        "one": np.array(1),
        "axis_y": np.array(2),
        "axis_x": np.array(3),
        "spread_y": np.array([-1, 1, 1]),
        "spread_x": np.array([-1, 1]),
        "step_y": np.float32([0, CELL, 0, CELL]),
        "step_x": np.float32([CELL, 0, CELL, 0]),
        "cell": np.float32([0, 0, CELL, CELL]),
        "grid_rows": np.array([1, -1, 4]),
        "nothing": np.zeros((3, 4), np.float32),
    }
    nodes = []

    def node(op, output, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [output], output, **attributes))

    node("Conv", "colours", "images", "weights", strides=[CELL, CELL])
    node("Transpose", "cells", "colours", perm=[0, 2, 3, 1])
    node("Reshape", "scores", "cells", "rows")
    node("Shape", "shape", "colours")
    for axis in "yx":
        node("Gather", f"count_{axis}", "shape", f"axis_{axis}")
        node("Range", f"range_{axis}", "zero", f"count_{axis}", "one")
        node("Cast", f"float_{axis}", f"range_{axis}", to=TensorProto.FLOAT)
        node("Reshape", f"index_{axis}", f"float_{axis}", f"spread_{axis}")
        node("Mul", f"shift_{axis}", f"index_{axis}", f"step_{axis}")
    node("Add", "shift", "shift_y", "shift_x")
    node("Add", "grid", "shift", "cell")
    node("Reshape", "corners", "grid", "grid_rows")
    node("MatMul", "batch", "scores", "nothing")
    node("Add", "boxes", "batch", "corners")

    def value(name, *shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    inputs = [value("images", "B", 3, *info.get("input_hw", "HW"))]
    outputs = [value("boxes", "B", "N", 4), value("scores", "B", "N", 3)]
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "spots", inputs, outputs, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    described = ModelInfo(("red", "green", "blue"), imgsz=128, stride=32, **info)
    return Model(Path("spots.onnx"), described, describe(model, described))


def spotted(seed, hw):
    """A grey BGR picture with spots of pure colours."""
    rng = np.random.default_rng(seed)
    image, side = np.full((*hw, 3), 60, np.uint8), max(hw) // 6
    for _ in range(6):
        y, x = (int(rng.integers(0, max(1, length - side))) for length in hw)
        image[y : y + side, x : x + side] = np.eye(3)[rng.integers(3)] * rng.integers(170, 240)
    return image


def as_yuv(image, **colour):
    """With padded rows, as a decoder leaves them."""
    height, width = image.shape[:2]
    planes = np.split(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420).ravel(), [height * width, height * width * 5 // 4])
    shapes = (height, width), (height // 2, width // 2), (height // 2, width // 2)
    padded = (np.pad(p.reshape(shape), ((0, 0), (0, 10)))[:, :-10] for p, shape in zip(planes, shapes, strict=True))
    return Yuv420(*padded, **colour)


def assert_finds_the_spots(found, picture, layout, rule=RULE, tolerance=0.01):
    """The same as the CPU's letterbox, ONNX Runtime and the CPU's NMS, but for scores on the very threshold."""
    (expected,) = HostPipeline(ReferenceRunner(spot_model())).detect([picture], layout, rule)
    assert len(expected) > 0
    assert found.truncated == expected.truncated
    assert np.all(np.diff(found.scores) <= 0)
    for these, those in ((found, expected), (expected, found)):
        clear = these.select(these.scores > rule.min_score + tolerance)
        same_box = np.abs(clear.boxes[:, None] - those.boxes).max(2, initial=0) < 0.01
        same_score = np.abs(clear.scores[:, None] - those.scores) <= tolerance
        assert (same_box & same_score & (clear.class_ids[:, None] == those.class_ids)).any(1).all()
