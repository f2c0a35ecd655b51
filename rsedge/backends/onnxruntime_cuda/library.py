"""ONNX Runtime's CUDA provider, and the NVIDIA libraries that it loads."""

import ctypes
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rsedge.cuda.context import Gpu
from rsedge.cuda.requirements import require_driver
from rsedge.errors import DeviceError
from rsedge_calibration.session import OnnxRuntimeUnusableError, has_cuda_build, import_onnxruntime

PROVIDER = "CUDAExecutionProvider"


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
    return ort


@cache
def _preload_wheels(major: int) -> None:
    """NVIDIA's wheels lie where the dynamic loader does not look. Whatever they lack is left to the system's copy.

    `onnxruntime.preload_dlls` would look for them beside its own folder, and prints.
    """
    wheels = find_spec("nvidia")
    folders = [Path(folder) for folder in (wheels and wheels.submodule_search_locations) or ()]
    versions = {"cudart": major, "cublasLt": major, "cublas": major, "nvrtc": major}
    for name, version in (versions | {"curand": 10, "cufft": major - 1, "cudnn": 9}).items():
        for file in [file for folder in folders for file in sorted(folder.glob(f"*/lib/lib{name}.so.{version}"))][:1]:
            with suppress(OSError):
                ctypes.CDLL(str(file))
