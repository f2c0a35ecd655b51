"""One whole frame on a GPU, by stage and end to end, beside Ultralytics' TensorRT engine of the same precision.

python -m benchmarks.gpu_frame [--model FILE] [--peer PYTHON]
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.harness import ms_since, run_job
from rsedge import Runtime
from rsedge.cuda.context import current_context, find_gpu, import_pycuda
from rsedge.cuda.memory import DeviceBuffer
from rsedge.engines import why_no_gpu
from rsedge.imaging.frames import Frame
from rsedge.model import Model, load_model
from rsedge.model.precision import fp16_model, int8_model
from rsedge.structures.pixels import DeviceImage, Image, Pixels, Yuv420
from rsedge.synthetic import FlyOver, write_dataset
from rsedge.util.stopwatch import Stopwatch
from rsedge.util.text_tables import format_table

HW = 1080, 1920
CALLS = 500
WARM_UP = 50
TARGET = 2.0
WHOLE = "whole: BGR array to detections"


def _percentiles(times_ms: list[float]) -> list[float]:
    return np.percentile(times_ms, (50, 99)).tolist()


def _latency(call: Callable[[], object]) -> list[float]:
    times_ms = []
    for _ in range(WARM_UP + CALLS):
        start = time.perf_counter()
        call()
        times_ms.append(ms_since(start))
    return _percentiles(times_ms[WARM_UP:])


def _stages(runtime: Runtime, image: Image) -> dict[str, list[float]]:
    backend, watches = runtime.backends.latency, [Stopwatch() for _ in range(CALLS // 5)]
    for watch in watches:
        backend.time_stages(image, runtime.framing.layout(HW, still=False), runtime.suppression, watch)
    return {f"  {stage}": _percentiles([watch.laps_ms[stage] for watch in watches]) for stage in watches[0].laps_ms}


def _frame(pixels: Pixels) -> Frame:
    return Frame(0, 0.0, "", HW[1], HW[0], pixels)


def _frames_per_second(runtime: Runtime, frame: Frame) -> float:
    list(runtime.detect_frames([frame] * WARM_UP))
    start = time.perf_counter()
    return len(list(runtime.detect_frames([frame] * CALLS))) / (time.perf_counter() - start)


def _ours(model: Model, image: Image) -> tuple[float, int]:
    """Print our side, and return its median and how many boxes it finds."""
    planes = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
    decoded = _frame(Yuv420(planes[: HW[0]], *planes[HW[0] :].reshape(2, HW[0] // 2, HW[1] // 2)))
    with Runtime(model, device="cuda") as runtime:
        boxes = len(runtime.detect(image))
        rows = {WHOLE: _latency(lambda: runtime.detect(image)), **_stages(runtime, image)}
        rows["whole: decoded YUV frame"] = _latency(lambda: runtime.detect_frame(decoded))
        with current_context(find_gpu()):
            buffer = DeviceBuffer()
            resident = _frame(DeviceImage(address := buffer.reserve(image.nbytes), HW, 3 * HW[1]))
            import_pycuda().memcpy_htod(address, image)
            rows["whole: BGR already on the GPU"] = _latency(lambda: runtime.detect_frame(resident))
            buffer.free()
        rates = [_frames_per_second(runtime, frame) for frame in (_frame(image), decoded)]
        click.echo(f"\n{runtime.description}: {model.info.arch}, {HW[1]}x{HW[0]}, {boxes} detections")
    table = [(name, f"{p50:.3f}", f"{p99:.3f}") for name, (p50, p99) in rows.items()]
    click.echo(format_table([("", "p50 ms", "p99 ms"), *table]))
    click.echo("Overlapped: {:.0f} frames/s from BGR, {:.0f} from YUV".format(*rates))
    return rows[WHOLE][0], boxes


def _peer_ms(python: str, model: Model, image: Image, boxes: int) -> float:
    run = partial(run_job, python, "benchmarks.ultralytics_jobs")
    with tempfile.TemporaryDirectory() as folder:
        cv2.imwrite(picture := f"{folder}/frame.png", image)
        options = {"format": "engine", "device": 0, "quantize": 16}
        if model.info.precision == "int8":
            options |= {"quantize": 8, "data": write_dataset(Path(folder, "data")) / "data.yaml"}
        engine = run("export", folder=folder, image=picture, classes=len(model.info.class_names), **options)
        return float(run("detect", model=engine["model"], image=picture, boxes=boxes, calls=CALLS)["ms"])


@click.command(help=__doc__)
@click.option("--model", "path", type=click.Path(exists=True), help="A float model.  [default: the bundled one]")
@click.option("--peer", help="A Python that has ultralytics and tensorrt.")
def main(path: str | None, peer: str | None) -> None:
    if obstacle := why_no_gpu():
        click.echo(f"GPU frame: not measured. {obstacle}")
        return
    source, image = load_model(path), FlyOver(1, frames=1, hw=HW, objects=100, car_px=60)[0][0]
    for model in [fp16_model(source), *([int8_model(source)] if source.info.ranges else [])]:
        ours_ms, boxes = _ours(model, image)
        if peer is None:
            click.echo("Ultralytics: not measured. Name a Python that has it, and TensorRT, with --peer")
            continue
        peer_ms = _peer_ms(peer, model, image, boxes)
        click.echo(f"Ultralytics YOLO26n: {peer_ms:.3f} ms, {peer_ms / ours_ms:.1f} times ours (target {TARGET:.0f})")


if __name__ == "__main__":
    main()
