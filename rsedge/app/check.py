"""Every runner on this machine against the reference, with times."""

import statistics
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2

from rsedge.app.system_info import Component, as_json, as_text, components
from rsedge.backends.registry import GPU_RUNNERS, HOST_RUNNERS
from rsedge.cuda.context import has_gpu
from rsedge.errors import InputError, RsedgeError
from rsedge.imaging.arrays import as_pixels
from rsedge.imaging.letterbox import letterbox
from rsedge.model import Model, load_model
from rsedge.model.manifest import Engine
from rsedge.ops.agreement import Reference, check_picture, count_matched
from rsedge.ops.nms import apply_nms
from rsedge.runtime.settings import model_for
from rsedge.structures.layout import Layout, fit_input, whole_layout
from rsedge.structures.pixels import Pixels
from rsedge.structures.suppression import Suppression
from rsedge.util.progress import ProgressFn, no_progress
from rsedge.util.text_tables import format_table, printable
from rsedge_calibration.session import OnnxRuntimeUnusableError, import_onnxruntime

_FRAME_HW = 1080, 1920
_TIMED_CALLS, _TIMED_S = 50, 1.0
_LOW_SCORES = Suppression(min_score=0.05)  # gives NMS more to do than the default threshold
_MIN_MATCHED = 0.98


@dataclass(frozen=True)
class RunnerResult:
    name: str
    agrees: bool | None  # None if it is not available here
    detail: str  # what ran, or else the cause and the fix
    ms: float | None = None  # the median, from a 1080p BGR frame to its detections
    score_error: float | None = None
    box_error: float | None = None


@dataclass(frozen=True)
class CheckReport:
    machine: list[Component]
    has_gpu: bool
    model: Model
    input_hw: tuple[int, int]
    runners: list[RunnerResult]

    @property
    def failures(self) -> list[str]:
        failures = [f"{runner.name} failed" for runner in self.runners if runner.agrees is False]
        if self.has_gpu and all(runner.agrees is None for runner in self.runners if runner.name in GPU_RUNNERS):
            failures.append("there is a GPU, but no runner can use it")
        return failures

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_json(self) -> dict[str, Any]:
        outcome = {"passed": self.passed, "runners": list(map(asdict, self.runners)), "input_hw": self.input_hw}
        return outcome | as_json(self.machine, self.model)

    def to_text(self) -> str:
        def cell(value: float | None, form: str) -> str:
            return "-" if value is None else format(value, form)

        verdicts = {True: "agrees", False: "FAILED", None: "missing"}
        rows = [
            (
                each.name,
                verdicts[each.agrees],
                cell(each.score_error, ".1%"),
                cell(each.box_error, ".1%"),
                cell(each.ms, ".2f"),
            )
            for each in self.runners
        ]
        return "\n\n".join(
            [
                as_text(self.machine, self.model),
                "A 1920x1080 frame at imgsz {}x{}\n".format(*self.input_hw)
                + format_table([("Runner", "Result", "Score error", "Box error", "ms"), *rows]),
                "\n".join(printable(f"{each.name}: {each.detail}") for each in self.runners),
                "Passed." if self.passed else f"Failed: {'; '.join(self.failures)}.",
            ]
        )


def check_runners(path: str | Path | None = None, report: ProgressFn = no_progress) -> CheckReport:
    """An engine is run by TensorRT, and the ONNX file that it was built from by the others and as the reference."""
    model = model_for(path, None)
    source = _source_of(model)
    input_hw = model.info.input_hw or fit_input(_FRAME_HW, model.info.imgsz, model.info.stride)

    @cache
    def reference(ran: Model) -> Reference:
        return Reference(source if isinstance(ran, Engine) else ran, input_hw)

    candidates: dict[str, tuple[str | None, Callable[[], Any]]] = {
        name: (_why_no_onnxruntime() if name == "onnxruntime" else None, partial(opener, source))
        for name, opener in HOST_RUNNERS.items()
    }
    for name, runner in GPU_RUNNERS.items():
        candidates[name] = runner.why_not(), partial(runner.open, model if name == "tensorrt" else source)
    results = []
    for done, (name, (reason, opener)) in enumerate(candidates.items()):
        report(f"Checking {name}", done, len(candidates))
        if reason:
            results.append(RunnerResult(name, False if name == "tensorrt" and model is not source else None, reason))
            continue
        try:
            with closing(opener()) as pipeline:
                results.append(_check(name, pipeline, reference, input_hw))
        except RsedgeError as error:
            results.append(RunnerResult(name, False, str(error)))
    return CheckReport(components(), has_gpu(), model, input_hw, results)


def _source_of(model: Model) -> Model:
    if not isinstance(model, Engine):
        return model
    for path in (model.path.with_suffix(".onnx"), Path(model.manifest.source)):
        if path.is_file():
            return load_model(path)
    raise InputError(f"{model.path} is checked against its ONNX file, {model.manifest.source}. Put that beside it")


def _why_no_onnxruntime() -> str | None:
    try:
        import_onnxruntime()
    except OnnxRuntimeUnusableError as error:
        return str(error)
    return None


def _check(
    name: str, pipeline: Any, reference_of: Callable[[Model], Reference], input_hw: tuple[int, int]
) -> RunnerResult:
    """`pipeline` is a `HostPipeline` or a `CudaPipeline`. A runner may have taken the model's float form."""
    reference, unscaled = reference_of(pipeline.runner.model), whole_layout(input_hw, input_hw)
    raw = [(boxes[0].copy(), scores[0].copy()) for boxes, scores in pipeline.predict(reference.images, unscaled)]
    agreement = reference.compare(raw)
    frame, layout = check_picture(_FRAME_HW), whole_layout(_FRAME_HW, input_hw)
    problem = _check_kernels(pipeline, frame, layout) if agreement.agrees else f"its {agreement}"
    ms = _median_ms(partial(pipeline.detect, [frame], layout, Suppression(pipeline.runner.model.info.conf)))
    detail = f"{pipeline.description}: {problem}" if problem else pipeline.description
    return RunnerResult(name, problem is None, detail, ms, agreement.score_error, agreement.box_error)


def _check_kernels(pipeline: Any, frame: Any, layout: Layout) -> str | None:
    """The whole pipeline against the CPU's letterbox and NMS around the same network. A third frame replays a graph."""
    height, width = layout.source_hw
    planes = cv2.cvtColor(frame[::-1], cv2.COLOR_BGR2YUV_I420)
    planes[height:] = planes[height:].reshape(2, -1).T.reshape(-1, width)  # U and V interleaved
    pictures: list[Pixels] = [frame, frame, frame[:, ::-1], as_pixels(planes, "nv12")]
    found = [pipeline.detect([picture], layout, _LOW_SCORES)[0] for picture in pictures]
    canvases = [letterbox(picture, layout.views[0], layout.input_hw) for picture in pictures]  # type: ignore[arg-type]
    predictions = pipeline.predict(canvases, whole_layout(layout.input_hw, layout.input_hw))
    for detections, (boxes, scores) in zip(found, predictions, strict=True):
        matched, total = count_matched(detections, apply_nms(boxes, scores, layout, _LOW_SCORES), 0.1, min_iou=0.9)
        if matched < _MIN_MATCHED * total:
            return f"its network agrees, but its letterbox or NMS does not: {matched:,} of {total:,} boxes match"
    return None


def _median_ms(call: Callable[[], object]) -> float:
    times_ms: list[float] = []
    while len(times_ms) < 5 or (len(times_ms) < _TIMED_CALLS and sum(times_ms) < 1000 * _TIMED_S):
        start = time.perf_counter()
        call()
        times_ms.append(1000 * (time.perf_counter() - start))
    return statistics.median(times_ms[2:])  # the first two set the size up, and capture its graph
