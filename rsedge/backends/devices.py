"""Choosing the device and the runner for a model."""

import logging
import os
import re
from collections.abc import Callable
from functools import partial

from rsedge.backends.registry import GPU_RUNNERS, GpuRunner, open_openvino
from rsedge.backends.step_down import Backends, StepDown
from rsedge.errors import DeviceError, InputError
from rsedge.model import Model
from rsedge.model.manifest import Engine

__all__ = ["Backends", "allowed_gpu_runners", "open_backends", "parse_device", "why_no_gpu"]

logger = logging.getLogger(__name__)


def parse_device(device: str) -> tuple[str, int]:
    """The kind ("auto", "cpu" or "cuda") and the GPU's index."""
    named = re.fullmatch(r"(auto|cpu|cuda)(?:(?<=cuda):(\d{1,4}))?", str(device).strip().lower())
    if not named:
        raise InputError(f"There is no device {device!r}. Use auto, cpu, cuda or cuda:N")
    return named[1], int(named[2] or 0)


def allowed_gpu_runners() -> list[GpuRunner]:
    if not (name := os.environ.get("RSEDGE_GPU_RUNNER", "").strip().lower()):
        return list(GPU_RUNNERS.values())
    if name not in GPU_RUNNERS:
        raise InputError(f"RSEDGE_GPU_RUNNER is {name!r}. Unset it, or use one of: {', '.join(GPU_RUNNERS)}")
    return [GPU_RUNNERS[name]]


def why_no_gpu(index: int = 0) -> str | None:
    """What keeps every runner from this GPU, with the fixes. None if one can run there."""
    usable, reasons = _from_first_usable(allowed_gpu_runners(), index)
    return None if usable else reasons


def open_backends(model: Model, device: str) -> Backends:
    """Under "auto", the first GPU is taken if it can be used. The choice is logged, and so is each step down."""
    kind, index = parse_device(device)
    if isinstance(model, Engine):
        if kind == "cpu":
            raise InputError(f"{model.path} is a TensorRT engine, which needs a GPU. On the CPU, use its ONNX file")
        return _on_gpu(GPU_RUNNERS["tensorrt"], model, index)
    if kind == "cpu":
        return _on_cpu(model)

    runners, reasons = _from_first_usable(allowed_gpu_runners(), index)
    if not runners and kind == "cuda":
        raise DeviceError(reasons)
    options: list[Callable[[], Backends]] = [partial(_on_gpu, runner, model, index) for runner in runners]
    if kind == "auto":
        options.append(partial(_on_cpu, model))
    backends = StepDown(options).backends() if len(options) > 1 else options[0]()
    logger.info("%s", f"Running on {backends.latency.description}. {reasons}".strip())
    return backends


def _from_first_usable(runners: list[GpuRunner], index: int) -> tuple[list[GpuRunner], str]:
    """The first runner that is usable and all those after it, and what is wrong with those before it."""
    reasons: dict[str, None] = {}  # what they all need is named once
    for position, runner in enumerate(runners):
        if (reason := runner.why_not(index)) is None:
            return runners[position:], ". ".join(reasons)
        reasons[reason] = None
    return [], ". ".join(reasons)


def _on_cpu(model: Model) -> Backends:
    return Backends(open_openvino(model), open_openvino(model, throughput=True))


def _on_gpu(runner: GpuRunner, model: Model, index: int) -> Backends:
    pipeline = runner.open(model, index)
    return Backends(pipeline, pipeline)
