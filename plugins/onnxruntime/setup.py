"""Installs the `onnxruntime-gpu` wheel, unchanged, inside the folder `rsedge_onnxruntime_cuda`.

That wheel has the same file names as `onnxruntime`, which rsedge and many other packages require. Installed side by
side, whichever pip unpacks last overwrites the other. `rsedge_calibration.session` imports this copy where it exists.
"""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

# By CUDA's major version: the releases that are built for it, and the libraries that they load.
BUILDS = {
    12: ("onnxruntime-gpu>=1.23,<1.27", ["nvidia-cuda-runtime-cu12", "nvidia-cublas-cu12", "nvidia-cuda-nvrtc-cu12",
         "nvidia-cufft-cu12", "nvidia-curand-cu12", "nvidia-cudnn-cu12~=9.0"]),
    13: ("onnxruntime-gpu>=1.27", ["nvidia-cuda-runtime~=13.0", "nvidia-cublas~=13.0", "nvidia-cuda-nvrtc~=13.0",
         "nvidia-cufft~=12.0", "nvidia-curand~=10.0", "nvidia-cudnn-cu13~=9.0"]),
}  # fmt: skip


def cuda_major() -> int:
    """That of the nvcc which compiles rsedge's kernels, since the driver has to run those anyway."""
    if sys.version_info < (3, 11):
        return 12  # no later build exists for it
    nvcc = os.environ.get("CUDACXX") or shutil.which("nvcc")
    if nvcc is None:
        raise SystemExit("The cuda extra needs the nvcc of CUDA 12 or 13: export PATH=/usr/local/cuda/bin:$PATH")
    return 13 if re.search(r"release 1[3-9]", subprocess.check_output([nvcc, "--version"], text=True)) else 12


class CopyOnnxRuntime(build_py):
    def run(self) -> None:
        installed = importlib.metadata.distribution("onnxruntime-gpu").locate_file("onnxruntime")
        target = Path(self.build_lib, "rsedge_onnxruntime_cuda", "onnxruntime")
        shutil.copytree(str(installed), target, ignore=shutil.ignore_patterns("__pycache__"))


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True

    def has_pure_modules(self) -> bool:
        return True  # or `build_py` would not run


onnxruntime, libraries = BUILDS[cuda_major()]
with tempfile.TemporaryDirectory() as scratch:  # keeps 350 MB of build files out of the clone
    setup(
        name="rsedge-onnxruntime-cuda",
        version="1",
        license="MIT",
        packages=[],
        setup_requires=[onnxruntime],
        install_requires=libraries,
        cmdclass={"build_py": CopyOnnxRuntime},
        distclass=BinaryDistribution,
        options={
            "build": {"build_base": scratch},
            "egg_info": {"egg_base": scratch},
            "bdist_wheel": {"compression": "stored"},
        },
    )
