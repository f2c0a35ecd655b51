"""What the GPU path needs, and the fix for each part that is missing."""

from pathlib import Path

from rsedge.cuda.context import Gpu, find_gpu, import_pycuda
from rsedge.engines.library import import_tensorrt
from rsedge.errors import DeviceError
from rsedge.native import find_library

OLDEST_GPU = (7, 5)


def supported_gpu(index: int = 0) -> Gpu:
    gpu = find_gpu(index)
    if gpu.capability < OLDEST_GPU:
        raise DeviceError(f"{gpu} is too old: rsedge needs sm_75 (Turing), a Jetson Orin, or later. Use --device cpu")
    return gpu


def cuda_kernels() -> Path:
    if path := find_library("cuda"):
        return path
    raise DeviceError("rsedge was installed without its CUDA kernels. Put nvcc on the PATH and install it again")


def why_no_gpu(index: int = 0) -> str | None:
    """The first thing that keeps a model from running on this GPU, with its fix. None if there is none."""
    try:
        supported_gpu(index)
        import_tensorrt()
        import_pycuda()
        cuda_kernels()
    except DeviceError as error:
        return str(error)
    return None
