"""Choosing the device that runs a model."""

import logging
import re
from typing import NamedTuple

from rsedge.backends import Backend
from rsedge.backends.host_pipeline import HostPipeline
from rsedge.engines import why_no_gpu
from rsedge.errors import DeviceError, InputError
from rsedge.model import Model
from rsedge.model.manifest import Engine

logger = logging.getLogger(__name__)


class Backends(NamedTuple):
    """One device, set up for two kinds of work. They may be the same object."""

    latency: Backend  # answers soonest for one picture
    throughput: Backend  # gets through most pictures or tiles a second

    def for_views(self, count: int) -> Backend:
        return self.throughput if count > 1 else self.latency


def parse_device(device: str) -> tuple[str, int]:
    """The kind ("auto", "cpu" or "cuda") and the GPU's index."""
    named = re.fullmatch(r"(auto|cpu|cuda)(?:(?<=cuda):(\d{1,4}))?", str(device).strip().lower())
    if not named:
        raise InputError(f"There is no device {device!r}. Use auto, cpu, cuda or cuda:N")
    return named[1], int(named[2] or 0)


def open_backends(model: Model, device: str) -> Backends:
    """Under "auto", the first GPU is taken if it can be used, and the choice is logged."""
    kind, index = parse_device(device)
    if kind == "cpu":
        if isinstance(model, Engine):
            raise InputError(f"{model.path} is a TensorRT engine, which needs a GPU. On the CPU, use its ONNX file")
        return _on_cpu(model)

    obstacle = why_no_gpu(index)
    if obstacle and (kind != "auto" or isinstance(model, Engine)):
        raise DeviceError(obstacle)
    backends = _on_cpu(model) if obstacle else _on_gpu(model, index)
    if kind == "auto":
        logger.info("Running on %s. %s", backends.latency.description, obstacle or "It is the first GPU.")
    return backends


def _on_cpu(model: Model) -> Backends:
    from rsedge.backends.openvino import OpenVinoRunner

    return Backends(HostPipeline(OpenVinoRunner(model)), HostPipeline(OpenVinoRunner(model, throughput=True)))


def _on_gpu(model: Model, index: int) -> Backends:
    from rsedge.backends.tensorrt import TensorRtBackend

    backend = TensorRtBackend(model, index)
    return Backends(backend, backend)
