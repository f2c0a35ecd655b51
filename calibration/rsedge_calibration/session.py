"""ONNX Runtime, set up to compute exactly what a graph says and to tell nobody about it."""

import importlib
import importlib.metadata
import os
import platform
import sys
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx

if TYPE_CHECKING:
    import onnxruntime

_FATAL_ONLY = 4  # errors are raised as well as logged
_CUDA_BUILD = "rsedge_onnxruntime_cuda"  # the folder in which rsedge's `cuda` extra keeps onnxruntime-gpu
_CPUS = Path("/sys/devices/system/cpu")

_importing = threading.Lock()


class OnnxRuntimeUnusableError(ImportError):
    """Importing ONNX Runtime would abort this process."""


def import_onnxruntime() -> Any:
    """The module `onnxruntime`. A process can load only one build, so the CUDA one is taken wherever it exists."""
    with _importing:
        if "onnxruntime" in sys.modules:
            return importlib.import_module("onnxruntime")
        _refuse_if_it_would_abort()
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads
        cuda_build = find_spec(_CUDA_BUILD)
        folders = list(cuda_build.submodule_search_locations or ()) if cuda_build else []
        sys.path[:0] = folders
        try:
            return importlib.import_module("onnxruntime")
        finally:
            for folder in folders:
                sys.path.remove(folder)


def has_cuda_build() -> bool:
    return find_spec(_CUDA_BUILD) is not None


def session_options() -> "onnxruntime.SessionOptions":
    options = import_onnxruntime().SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Fused integer kernels round in their own way and saturate on some CPUs, so Q/DQ nodes run as they are written.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    # Sessions take turns here, and the spinning threads of an idle one would slow the one at work.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory plan is kept for each input size, and a folder of photographs has many.
    options.enable_mem_pattern = False
    return options


def open_session(model: onnx.ModelProto) -> "onnxruntime.InferenceSession":
    content = model.SerializeToString()
    return import_onnxruntime().InferenceSession(content, session_options(), providers=["CPUExecutionProvider"])


def _refuse_if_it_would_abort() -> None:
    """See microsoft/onnxruntime issue 24092. An Orin's lower power modes turn cores off."""
    if platform.machine() != "aarch64":
        return
    try:
        online, present = ((_CPUS / name).read_text().strip() for name in ("online", "present"))
        version = importlib.metadata.version("onnxruntime")
    except (OSError, importlib.metadata.PackageNotFoundError):
        return
    if online != present and (1, 20) <= tuple(map(int, version.split(".")[:2])) < (1, 24):
        raise OnnxRuntimeUnusableError(
            f"ONNX Runtime {version} aborts on an Arm CPU with cores turned off, and of cores {present} only {online} "
            "are on. Export on a workstation and copy the file here, or choose a power mode with all cores (nvpmodel)"
        )
