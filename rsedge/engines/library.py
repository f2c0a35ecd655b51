"""Loading TensorRT 10.3 to 11, or TensorRT-RTX, and hearing what it says."""

import importlib
import importlib.metadata
import logging
import threading
from collections import deque
from functools import cache
from importlib.util import find_spec
from typing import Any

from rsedge.cuda.context import Gpu
from rsedge.cuda.requirements import require_driver
from rsedge.errors import DeviceError

OLDEST = (10, 3)
_NEWEST_CUDA = 14
_RTX = "tensorrt_rtx"

log = logging.getLogger(__name__)


def _module_name() -> str:
    name = next((name for name in ("tensorrt", _RTX) if find_spec(name)), None)
    if name is None:
        raise DeviceError(
            "TensorRT is not installed. In rsedge's folder, run: pip install '.[gpu]'. "
            "On a Jetson, run sudo apt install python3-libnvinfer, and make the environment with --system-site-packages"
        )
    return name


@cache
def import_tensorrt() -> Any:
    """The module `tensorrt`, or else `tensorrt_rtx`, which has the same interface."""
    name = _module_name()
    try:
        trt = importlib.import_module(name)
    except ImportError as error:
        raise DeviceError(f"TensorRT is installed but does not load ({error}). Install it again") from error
    if name != _RTX and tuple(int(part) for part in trt.__version__.split(".")[:2]) < OLDEST:
        raise DeviceError(
            f"TensorRT {trt.__version__} is too old: rsedge needs 10.3 or later. "
            "Run pip install --upgrade tensorrt, or on a Jetson move to JetPack 6.1 or later"
        )
    return trt


def require_tensorrt(gpu: Gpu) -> None:
    """Call it before making any object of TensorRT's, which under too old a driver crashes on its first use."""
    name = _module_name()
    # PyPI's packages name their CUDA. JetPack's and Debian's do not, and come with a driver that fits.
    for major in range(gpu.driver_cuda[0] + 1, _NEWEST_CUDA + 1):
        package = f"{name.replace('_', '-')}-cu{major}"
        if any(_is_installed(f"{package}-{part}") for part in ("bindings", "libs")):
            remove = f"pip uninstall {name.replace('_', '-')} {package} {package}-bindings {package}-libs"
            fitting = f"{name.replace('_', '-')}-cu{gpu.driver_cuda[0]}"
            # Both builds install the same files, so removing one spoils the other too.
            fix = f"run: {remove}; pip install --force-reinstall {fitting}"
            require_driver(gpu, major, "TensorRT", fix)
    import_tensorrt()


def _is_installed(package: str) -> bool:
    return next(iter(importlib.metadata.distributions(name=package)), None) is not None


def is_rtx() -> bool:
    return bool(import_tensorrt().__name__ == _RTX)


def tensorrt_version() -> str:
    """'TensorRT 10.3.0' or 'TensorRT-RTX 1.7.1.116'."""
    return f"{'TensorRT-RTX' if is_rtx() else 'TensorRT'} {import_tensorrt().__version__}"


# A TensorRT call that fails returns None or False, and gives the cause to the logger alone.
_errors: deque[str] = deque(maxlen=3)
_logger_lock = threading.Lock()


def logger() -> Any:
    """The process's one logger: TensorRT keeps a pointer to the first that it is given."""
    with _logger_lock:
        return _make_logger()


@cache
def _make_logger() -> Any:
    base = import_tensorrt().ILogger

    class Logger(base):  # type: ignore[valid-type, misc]
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(base.Severity.ERROR):
                _errors.append(" ".join(message.split()))
            if int(severity) <= int(base.Severity.INFO):
                log.debug("TensorRT: %s", message)

    return Logger()


def take_errors() -> str:
    """The errors that TensorRT has logged since this was last called, on one line."""
    said = "; ".join(_errors.copy())
    _errors.clear()
    return said or "it gave no reason"
