"""Every runner, by name. Its library is imported only when it is asked about."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rsedge.backends.host_pipeline import HostPipeline
from rsedge.cuda.context import Gpu
from rsedge.cuda.requirements import ready_gpu
from rsedge.errors import DeviceError
from rsedge.model import Model

if TYPE_CHECKING:
    from rsedge.backends.cuda_pipeline import CudaPipeline
    from rsedge.backends.device_runner import DeviceRunner


@dataclass(frozen=True)
class GpuRunner:
    title: str
    require: Callable[[Gpu], object]  # raises DeviceError, with the fix, if its library cannot be used
    make: Callable[[Model, Gpu], "DeviceRunner"]

    def why_not(self, index: int = 0) -> str | None:
        """The first thing that keeps it from running on this GPU, with its fix. None if there is none."""
        try:
            self.require(ready_gpu(index))
        except DeviceError as error:
            return str(error)
        return None

    def open(self, model: Model, index: int = 0) -> "CudaPipeline":
        gpu = ready_gpu(index)
        from rsedge.backends.cuda_pipeline import CudaPipeline

        return CudaPipeline(self.make(model, gpu))


def _require_tensorrt(gpu: Gpu) -> None:
    from rsedge.engines.library import require_tensorrt

    require_tensorrt(gpu)


def _make_tensorrt(model: Model, gpu: Gpu) -> "DeviceRunner":
    from rsedge.backends.tensorrt import TensorRtRunner

    return TensorRtRunner(model, gpu)


def _require_ort_cuda(gpu: Gpu) -> None:
    from rsedge.backends.onnxruntime_cuda import require_cuda_provider

    require_cuda_provider(gpu)


def _make_ort_cuda(model: Model, gpu: Gpu) -> "DeviceRunner":
    from rsedge.backends.onnxruntime_cuda import OrtCudaRunner

    return OrtCudaRunner(model, gpu)


def open_openvino(model: Model, *, throughput: bool = False) -> HostPipeline:
    from rsedge.backends.openvino import OpenVinoRunner

    return HostPipeline(OpenVinoRunner(model, throughput=throughput))


def open_reference(model: Model) -> HostPipeline:
    from rsedge.backends.reference import ReferenceRunner

    return HostPipeline(ReferenceRunner(model))


# In order of preference.
GPU_RUNNERS = {
    "tensorrt": GpuRunner("TensorRT", _require_tensorrt, _make_tensorrt),
    "onnxruntime-cuda": GpuRunner("ONNX Runtime with CUDA", _require_ort_cuda, _make_ort_cuda),
}
HOST_RUNNERS: dict[str, Callable[[Model], HostPipeline]] = {"openvino": open_openvino, "onnxruntime": open_reference}
