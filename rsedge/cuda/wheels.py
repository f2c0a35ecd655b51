"""NVIDIA's libraries as pip installs them, where the dynamic loader does not look."""

import ctypes
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

CURAND = "libcurand.so.10"  # under CUDA 12 and 13 alike


@cache
def preload(name: str) -> None:
    """Load a library such as libcublas.so.13 from its wheel. If there is none, the system's copy is found later."""
    wheels = find_spec("nvidia")
    folders = (wheels and wheels.submodule_search_locations) or ()
    for file in [file for folder in folders for file in sorted(Path(folder).glob(f"*/lib/{name}"))][:1]:
        with suppress(OSError):
            ctypes.CDLL(str(file))
