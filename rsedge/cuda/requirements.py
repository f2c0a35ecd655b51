"""What every GPU runner needs, and the fix for each part that is missing."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from rsedge.cuda.context import Gpu, find_gpu, import_pycuda
from rsedge.errors import DeviceError
from rsedge.native import cuda as kernels
from rsedge.native import find_library

OLDEST_GPU = (7, 5)


def supported_gpu(index: int = 0) -> Gpu:
    gpu = find_gpu(index)
    if gpu.capability < OLDEST_GPU:
        raise DeviceError(f"{gpu} is too old: rsedge needs sm_75 (Turing), a Jetson Orin, or later. Use --device cpu")
    return gpu


def ready_gpu(index: int = 0) -> Gpu:
    """The GPU, once it is known that the CUDA pipeline can run on it."""
    gpu = supported_gpu(index)
    cuda_kernels(gpu)
    import_pycuda()
    return gpu


def cuda_kernels(gpu: Gpu | None = None) -> Path:
    if (path := find_library("cuda")) is None:
        raise DeviceError(
            f"rsedge was installed without its CUDA kernels, which need the nvcc of CUDA 12 or 13. {_nvcc_advice()}"
        )
    if gpu:
        fix = f"install rsedge again with CUDACXX set to the nvcc of CUDA {gpu.driver_cuda[0]}"
        require_driver(gpu, kernels.cuda_major(), "rsedge's CUDA library", fix)
    return path


def require_driver(gpu: Gpu, cuda_major: int, what: str, fix: str) -> None:
    """Under an older driver, CUDA libraries fail obscurely, and TensorRT crashes."""
    if cuda_major > gpu.driver_cuda[0]:
        runs = "{}.{}".format(*gpu.driver_cuda)
        raise DeviceError(
            f"{what} is built for CUDA {cuda_major}, but the NVIDIA driver runs only up to {runs}. "
            f"Upgrade the driver, or {fix}"
        )


def _nvcc_advice() -> str:
    nvcc = shutil.which(os.environ.get("CUDACXX") or "nvcc")
    said = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout if nvcc else ""
    if not (release := re.search(r"release ((\d+)\.\d+)", said)):
        return "Install the CUDA toolkit, put its nvcc on the PATH, and install rsedge again"
    if int(release[2]) < 12:
        return f"{nvcc} is of CUDA {release[1]}. Install a later toolkit, and then rsedge again"
    return f"{nvcc} would do: install rsedge again with RSEDGE_CUDA=ON, which says why if it fails"
