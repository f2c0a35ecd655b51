"""A detector small enough to write by hand, and images for it: it finds bright 8 px squares on a dark ground.

It has one of each structure that a YOLO has: a residual, an attention gate, a pool, an upsampling and a concatenation.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx

from rsedge.imaging.letterbox import to_tensor
from rsedge.model import ModelInfo, save_model
from rsedge_calibration import measure_ranges

CELL = 8
INFO = ModelInfo(class_names=("red", "green"), imgsz=96, stride=16, arch="spots")
LAYERS = ["stem", "branch", "down", "blend", "refine", "head"]

_BODY = """
    stem = Conv<strides = [8, 8]>(images, stem_w, stem_b)
    stem_out = Relu(stem)
    branch = Conv(stem_out, branch_w)
    branch_out = Relu(branch)
    residual = Add(stem_out, branch_out)
    down = Conv<strides = [2, 2]>(residual, down_w)
    down_out = Relu(down)
    pooled = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(down_out)
    roi = Constant<value = float[0] {}>()
    scales = Constant<value = float[4] {1, 1, 2, 2}>()
    upsampled = Resize<mode = "nearest", nearest_mode = "floor", coordinate_transformation_mode = "asymmetric">(
        pooled, roi, scales)
    joined = Concat<axis = 1>(residual, upsampled)
    blend = Conv(joined, blend_w)
    blend_out = Relu(blend)
    mean = GlobalAveragePool(blend_out)
    gate = Conv(mean, gate_w, gate_b)
    weights = Sigmoid(gate)
    weighed = Mul(blend_out, weights)
    refine = Conv(weighed, refine_w, refine_b)
    refine_out = Relu(refine)
    head = Conv(refine_out, head_w, head_b)
    by_cell = Constant<value = int64[3] {BATCH, 2, -1}>()
    logits = Reshape(head, by_cell)
    classes = Sigmoid(logits)
    head_shape = Shape(head)
    ones = ConstantOfShape<value = float[1] {8}>(head_shape)
    down_axis = Constant<value = int64 {2}>()
    across_axis = Constant<value = int64 {3}>()
    rights = CumSum(ones, across_axis)
    bottoms = CumSum(ones, down_axis)
    is_x = Constant<value = bool[1, 2, 1, 1] {1, 0}>()
    corner_map = Where(is_x, rights, bottoms)
    logit_shape = Shape(logits)
    ends = Reshape(corner_map, logit_shape)
    sizes = Reshape(ones, logit_shape)
    starts = Sub(ends, sizes)
    corners = Concat<axis = 1>(starts, ends)
"""
OUR_HEAD = """
    boxes = Transpose<perm = [0, 2, 1]>(corners)
    scores = Transpose<perm = [0, 2, 1]>(classes)
"""


def build_graph(
    signature: str = "(float[batch, 3, height, width] images) => (float[batch, n, 4] boxes, float[batch, n, 2] scores)",
    head: str = OUR_HEAD,
    *,
    batch: int = 0,
    opset: int = 19,
    outlier: float = 0.0,
) -> onnx.ModelProto:
    """`outlier` is a constant in a channel that the head ignores, and that leaves its input's INT8 steps too coarse."""
    body = _BODY.replace("BATCH", str(batch))
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> spots {signature} {{{body}{head}}}')
    same = np.eye(3).reshape(3, 3, 1, 1)
    weights = {
        "stem_w": same * np.ones((CELL, CELL)) / CELL**2,
        "stem_b": np.zeros(3),
        "branch_w": same / 2,
        "down_w": same * np.ones((2, 2)) / 4,
        "blend_w": np.concatenate([same / 1.5, same / 100], axis=1),
        "gate_w": same / 10,
        "gate_b": np.full(3, 5),
        "refine_w": same,
        "refine_b": np.array([0, 0, outlier]),
        "head_w": 12 * same[:2],
        "head_b": np.full(2, -7),
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w.astype(np.float32), n) for n, w in weights.items())
    return model


def scene(seed: int, hw: tuple[int, int] = (64, 96), brightness: float = 1.0) -> tuple[np.ndarray, list[list[int]]]:
    """A BGR image, and the class, x1, y1, x2 and y2 of each of its twelve squares."""
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 50, (*hw, 3)).astype(np.float32)
    objects = []
    for cell in rng.choice(hw[0] // CELL * (hw[1] // CELL), 12, replace=False):
        y, x = (CELL * int(index) for index in divmod(cell, hw[1] // CELL))
        class_id = int(rng.integers(2))
        image[y : y + CELL, x : x + CELL, 2 - class_id] = rng.integers(190, 256)
        objects.append([class_id, x, y, x + CELL, y + CELL])
    return (image * brightness).astype(np.uint8), objects


def tensor(seed: int = 0) -> np.ndarray:
    return to_tensor(scene(seed)[0][None])


def good_ranges(graph: onnx.ModelProto) -> dict[str, float]:
    return measure_ranges(graph, map(tensor, range(100, 108)))


def write_model(path: Path, graph: onnx.ModelProto | None = None, **changes: object) -> Path:
    save_model(graph or build_graph(), replace(INFO, **changes), path)
    return path


def write_images(folder: Path, seeds: range, brightness: float = 1.0) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        cv2.imwrite(str(folder / f"{seed}.png"), scene(seed, brightness=brightness)[0])
    return folder


def write_dataset(folder: Path) -> Path:
    for split, seeds in (("train", range(12)), ("val", range(20, 30))):
        write_images(folder / "images" / split, seeds)
        (labels := folder / "labels" / split).mkdir(parents=True)
        for seed in seeds:
            rows = (f"{c} {(x + 4) / 96} {(y + 4) / 64} {8 / 96} {8 / 64}\n" for c, x, y, _, _ in scene(seed)[1])
            (labels / f"{seed}.txt").write_text("".join(rows))
    (folder / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [red, green]\n")
    return folder
