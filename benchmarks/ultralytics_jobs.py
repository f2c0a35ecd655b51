"""Ultralytics' side of the comparisons, run by its own Python through `harness.run_job`.

The model is YOLO26n, built from its yaml with random weights, which cost the same time as trained ones. It has as
many classes as ours, and its NMS-free head. Every score passes, and `max_det` holds it to as many boxes as we find.
"""

import os
import statistics
import time
from pathlib import Path
from typing import Any

import cv2
from ultralytics import YOLO

from benchmarks.harness import median_ms, ms_since, serve_jobs

INPUT_HW = [384, 640]


def export(folder: str, image: str, classes: int, **options: Any) -> dict:
    """`options` go to Ultralytics' exporter: format, quantize, data, device, imgsz."""
    import torch
    import ultralytics
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    model = YOLO("yolo26n.yaml")
    network = DetectionModel("yolo26n.yaml", nc=classes, verbose=False)
    network.args, network.task = model.model.args, "detect"
    # Without statistics of its own, batch norm lets the activations of a random network fade to nothing.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.from_numpy(cv2.resize(cv2.imread(image), INPUT_HW[::-1])).permute(2, 0, 1)[None] / 255)
    model.model = network.eval()
    model.save(weights := Path(folder) / "yolo26n.pt")
    if options.get("format") == "torch":
        return {"model": str(weights), "version": ultralytics.__version__}
    exported = YOLO(weights).export(nms=False, **{"imgsz": INPUT_HW, **options})
    return {"model": str(exported), "version": ultralytics.__version__}


def _settings(boxes: float, **options: Any) -> dict:
    return {"imgsz": INPUT_HW, "conf": 0.0, "max_det": max(1, round(boxes)), "verbose": False, **options}


def video(model: str, clip: str, boxes: float, save: bool = False, **options: Any) -> dict:
    detector = YOLO(model, task="detect")
    settings = {
        "stream": True,
        **_settings(boxes, **options),
        **({"save": True, "project": str(Path.cwd())} if save else {}),
    }
    for _ in detector.predict(clip, vid_stride=10, **settings):  # its first video takes seconds to start
        pass
    start = time.perf_counter()
    counts = [len(result.boxes) for result in detector.predict(clip, vid_stride=1, **settings)]
    return {"ms": ms_since(start, len(counts)), "boxes": statistics.mean(counts)}


def detect(model: str, image: str, boxes: float, calls: int, **options: Any) -> dict:
    detector, frame = YOLO(model, task="detect"), cv2.imread(image)
    [result] = detector.predict(frame, **_settings(boxes, **options))
    first_at = time.time()
    ms = median_ms(lambda: detector.predict(frame, **_settings(boxes, **options)), calls)
    return {"ms": ms, "boxes": len(result.boxes), "first_at": first_at}


def folder(model: str, images: str) -> dict:
    for _ in YOLO(model, task="detect").predict(images, stream=True, verbose=False):
        pass
    return {"ended_at": time.time()}


def score(model: str, root: str) -> dict:
    Path("data.yaml").write_text(f"{Path(root, 'data.yaml').read_text()}path: {root}\ntrain: images/val\n")
    YOLO(model, task="detect").val(data="data.yaml", plots=False, project=str(Path.cwd()))
    return {"ended_at": time.time()}


def train(root: str) -> dict:
    options = {"epochs": 1, "imgsz": 640, "device": "cpu", "plots": False, "project": str(Path.cwd())}
    YOLO("yolo26n.yaml").train(data=str(Path(root, "data.yaml")), **options)
    return {"ended_at": time.time()}


def _hold_to_float32() -> None:
    """Held to AVX2, OpenVINO still chooses bfloat16 for the float layers, and then has no kernels for it."""
    import openvino

    class Core(openvino.Core):
        def __init__(self) -> None:
            super().__init__()
            self.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    openvino.Core = Core


if __name__ == "__main__":
    if "ONEDNN_MAX_CPU_ISA" in os.environ:
        _hold_to_float32()
    serve_jobs(export, video, detect, folder, score, train)
