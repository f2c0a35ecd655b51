"""ONNX Runtime's CUDA provider, and the NVIDIA libraries that it loads."""

from typing import Any

from rsedge.cuda.context import Gpu
from rsedge.cuda.requirements import require_driver
from rsedge.cuda.wheels import CURAND, preload
from rsedge.errors import DeviceError
from rsedge_calibration.session import OnnxRuntimeUnusableError, has_cuda_build, import_onnxruntime

PROVIDER = "CUDAExecutionProvider"
_ERRORS_ONLY = 3  # at every session it warns, harmlessly, that the provider is not a plugin


def require_cuda_provider(gpu: Gpu | None = None) -> Any:
    """The module `onnxruntime`, ready to make a session on `gpu`."""
    try:
        ort = import_onnxruntime()
    except OnnxRuntimeUnusableError as error:
        raise DeviceError(str(error)) from error
    if PROVIDER not in ort.get_available_providers():
        if has_cuda_build():
            raise DeviceError(
                "This program has already imported ONNX Runtime's CPU build, which keeps its CUDA build out. "
                "Make the Runtime before importing onnxruntime"
            )
        raise DeviceError("ONNX Runtime's CUDA build is not installed. In rsedge's folder, run: pip install '.[cuda]'")
    if gpu and (cuda_version := getattr(ort, "cuda_version", "")):
        major = int(cuda_version.split(".")[0])
        fix = (
            "run pip uninstall rsedge-onnxruntime-cuda, and then pip install '.[cuda]' "
            f"with the nvcc of CUDA {gpu.driver_cuda[0]} on the PATH"
        )
        require_driver(gpu, major, "ONNX Runtime", fix)
        _preload_wheels(major)
        ort.set_default_logger_severity(_ERRORS_ONLY)
    return ort


def _preload_wheels(major: int) -> None:
    """`onnxruntime.preload_dlls` would look for them beside its own folder, and prints."""
    versioned = [f"lib{name}.so.{major}" for name in ("cudart", "cublasLt", "cublas", "nvrtc")]
    for name in (*versioned, CURAND, f"libcufft.so.{major - 1}", "libcudnn.so.9"):
        preload(name)
