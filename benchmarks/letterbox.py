"""The CPU's letterbox beside OpenCV's, on one thread, with the widest instructions and held to AVX2.

python -m benchmarks.letterbox

The exit status is 1 if, held to AVX2, OpenCV is faster. BGR at its own size is not judged, as both sides only copy it.
"""

import itertools
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from benchmarks.harness import median_ms, run_job, serve_jobs
from rsedge.imaging.letterbox import fill_canvas
from rsedge.native import cpu
from rsedge.structures.layout import View, fit_input, whole_view
from rsedge.structures.pixels import Image, Yuv420

_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX512-CLX", "OPENCV_IPP": "avx2"}
_CASES = [
    ((480, 720), 640), ((720, 1280), 640), ((720, 1280), 960), ((720, 1280), 1280), ((720, 1280), 1920),
    ((1080, 1920), 640), ((1080, 1920), 960), ((1080, 1920), 1280), ((2160, 3840), 640), ((2160, 3840), 1920),
]  # fmt: skip
_FRAMES, _CALLS, _ROUNDS = 8, 24, 3  # several frames in turn, so that none stays in a core's own cache


def _planes(frame: Image, name: str) -> list[Image]:
    rows, columns = len(frame) // 3 * 2, frame.shape[1]
    shape = (2, rows // 2, columns // 2) if name == "i420" else (1, rows // 2, columns // 2, 2)
    return [frame[:rows], *frame[rows:].reshape(shape)]


def _ways(frame: Image, name: str, view: View, canvas: Image) -> list[Callable[[], object]]:
    """Ours, and then OpenCV's, which write into memory that is already there."""
    x, y, width, height = view.target
    target = canvas[y : y + height, x : x + width]

    def padded(scale: Callable[[], object]) -> Callable[[], object]:
        return lambda: (scale(), canvas[:y].fill(114), canvas[y + height :].fill(114))

    if name == "bgr":
        return [partial(fill_canvas, canvas, frame, view), padded(partial(cv2.resize, frame, (width, height), target))]
    code = cv2.COLOR_YUV2BGR_I420 if name == "i420" else cv2.COLOR_YUV2BGR_NV12
    bgr, scaled = cv2.cvtColor(frame, code), np.empty((height // 2 * 3, width), np.uint8)
    luma, *chroma = planes = _planes(frame, name)
    pairs = list(zip(planes, _planes(scaled, name), strict=True))

    def convert_first() -> None:
        if bgr.shape == target.shape:
            cv2.cvtColor(frame, code, target)
        else:
            cv2.resize(cv2.cvtColor(frame, code, bgr), (width, height), target)

    def scale_first() -> None:
        for plane, into in pairs:
            cv2.resize(plane, into.shape[1::-1], into)
        cv2.cvtColor(scaled, code, target[: height // 2 * 2])

    u, v = chroma if name == "i420" else chroma[0].transpose(2, 0, 1)
    return [partial(fill_canvas, canvas, Yuv420(luma, u, v), view), padded(convert_first), padded(scale_first)]


def _ms_in_turn(*sides: Sequence[Callable[[], object]]) -> list[float]:
    def once(calls: Sequence[Callable[[], object]]) -> float:
        cycle = itertools.cycle(calls)
        return median_ms(lambda: next(cycle)(), _CALLS)

    return np.median([[once(side) for side in sides] for _ in range(_ROUNDS)], axis=0).tolist()


def measure() -> dict[str, Any]:
    cv2.setNumThreads(1)
    rng, rows = np.random.default_rng(0), []
    for (hw, imgsz), name in itertools.product(_CASES, ("bgr", "i420", "nv12")):
        input_hw = fit_input(hw, imgsz, 32)
        view, canvas = whole_view(hw, input_hw), np.empty((*input_hw, 3), np.uint8)
        frames = rng.integers(0, 256, (_FRAMES, *((*hw, 3) if name == "bgr" else (hw[0] // 2 * 3, hw[1]))), np.uint8)
        own_ms, *others_ms = _ms_in_turn(*zip(*(_ways(frame, name, view, canvas) for frame in frames), strict=True))
        judged = cpu.instructions() == "AVX2" and (name != "bgr" or view.target[2] != hw[1])
        rows.append((f"{hw[1]}x{hw[0]} {name} to {view.target[2]}", own_ms, min(others_ms), judged))
    return {"rows": rows, "instructions": cpu.instructions()}


def main() -> None:
    missed = False
    for variables in ({}, _AVX2):
        os.environ.update(variables)
        answer = run_job(sys.executable, "benchmarks.letterbox", "measure")
        print(f"{answer['instructions']:<26}{'rsedge':>10}{'OpenCV':>10}")
        for work, own_ms, other_ms, judged in answer["rows"]:
            print(f"{work:<26}{own_ms:>7.3f} ms{other_ms:>7.3f} ms{other_ms / own_ms:>7.2f}x")
            missed |= judged and other_ms < own_ms
        if answer["instructions"] != "AVX-512":
            break
    sys.exit(missed)


if __name__ == "__main__":
    serve_jobs(measure) if sys.argv[1:] else main()
