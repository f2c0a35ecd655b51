"""What this machine has that rsedge can use, and the fix for what it lacks."""

import importlib.metadata
import os
import platform
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from rsedge.backends.devices import allowed_gpu_runners
from rsedge.cuda.context import Gpu, count_gpus, find_gpu, import_pycuda
from rsedge.cuda.requirements import cuda_kernels, supported_gpu
from rsedge.engines.library import require_tensorrt, tensorrt_version
from rsedge.engines.plugin import load_plugin
from rsedge.errors import DeviceError, RsedgeError, how_to_add
from rsedge.model import Model
from rsedge.model.manifest import Engine
from rsedge.native import cpu, find_library
from rsedge.util.files import cache_dir
from rsedge.util.text_tables import printable
from rsedge.version import __version__


@dataclass(frozen=True)
class Component:
    name: str
    ok: bool
    detail: str  # what was found, or else the cause and the fix


def components() -> list[Component]:
    checks: dict[str, Callable[[], object]] = {
        "rsedge": lambda: f"{__version__}, Python {platform.python_version()}, {platform.platform()}",
        "CPU": lambda: f"{platform.machine()}, {os.cpu_count()} cores",
        "OpenVINO": lambda: _version("openvino"),
        "OpenCV": _opencv,
        "CPU library": lambda: f"{cpu.library_path()}, using {cpu.instructions()}",
        "NVIDIA driver": lambda: "runs CUDA up to {}.{}".format(*find_gpu().driver_cuda),
        "GPU": _gpus,
        "TensorRT": _tensorrt,
        "ONNX Runtime CUDA": _onnxruntime_cuda,
        "pycuda": lambda: "built for CUDA {}.{}".format(*import_pycuda().get_version()),
        "CUDA kernels": lambda: cuda_kernels(_gpu_if_any()),
        "TensorRT plugin": _plugin,
        "Training": lambda: f"torch {_version('torch', 'train')}",
        "GeoTIFF": lambda: f"rasterio {_version('rasterio', 'geo')}",
        "Cache": cache_dir,
        "Default device": _default_device,
    }
    return [_check(name, check) for name, check in checks.items()]


def _check(name: str, check: Callable[[], object]) -> Component:
    try:
        return Component(name, True, str(check()))
    except RsedgeError as error:
        return Component(name, False, str(error))


def _version(package: str, extra: str = "") -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError as error:
        raise RsedgeError(f"{package} is not installed. {how_to_add(extra)}") from error


def _opencv() -> str:
    try:
        import cv2
    except ImportError as error:
        raise RsedgeError(
            f"OpenCV does not load ({error}). Run: pip install --force-reinstall opencv-python-headless"
        ) from error
    has_gstreamer = cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER)
    return f"{cv2.__version__}, {'with' if has_gstreamer else 'without'} GStreamer"


def _gpus() -> str:
    gpus = [supported_gpu(0), *map(find_gpu, range(1, count_gpus()))]
    return "; ".join(
        f"cuda:{gpu.index} {gpu}, {gpu.memory_bytes / 2**30:.0f} GiB{' shared with the CPU' if gpu.integrated else ''}"
        for gpu in gpus
    )


def _gpu_if_any() -> Gpu | None:
    try:
        return find_gpu()
    except DeviceError:
        return None


def _tensorrt() -> str:
    if gpu := _gpu_if_any():
        require_tensorrt(gpu)
    return tensorrt_version()


def _onnxruntime_cuda() -> str:
    from rsedge.backends.onnxruntime_cuda import require_cuda_provider

    return str(require_cuda_provider(_gpu_if_any()).__version__)


def _default_device() -> str:
    return next((f"cuda:0, with {runner.title}" for runner in allowed_gpu_runners() if not runner.why_not()), "cpu")


def _plugin() -> object:
    if find_library("tensorrt"):
        _tensorrt()
    load_plugin()
    return find_library("tensorrt")


def describe_model(model: Model) -> dict[str, Any]:
    info = model.info
    described = {
        "path": str(model.path),
        "arch": info.arch,
        "precision": info.precision,
        "imgsz": info.input_hw or info.imgsz,
        "stride": info.stride,
        "conf": info.conf,
        "classes": info.class_names,
        "int8_proven": info.int8_proven,
    }
    if isinstance(model, Engine):
        del described["int8_proven"]  # it speaks of stored ranges, which an engine does not keep
        manifest = model.manifest
        described |= {
            "built_with": manifest.tensorrt,
            "built_for": manifest.gpu,
            "profile": str(manifest.profile),
            "plugin": manifest.plugin is not None,
            "runs_here": _check("", lambda: _runs_here(model)).detail,
        }
    return described


def _runs_here(engine: Engine) -> str:
    engine.check_runs_on(gpu=str(supported_gpu()), tensorrt=tensorrt_version())
    return "yes"


def as_json(parts: list[Component], model: Model) -> dict[str, Any]:
    return {"machine": [asdict(part) for part in parts], "model": describe_model(model)}


def as_text(parts: list[Component], model: Model) -> str:
    machine = {part.name: part.detail if part.ok else f"MISSING: {part.detail}" for part in parts}
    described = {
        name.replace("_", " "): ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
        for name, value in describe_model(model).items()
    }
    sections = {"Machine": machine, "Model": described}
    return "\n\n".join(
        "\n".join([title, *(f"  {name:<19}{printable(text)}" for name, text in rows.items())])
        for title, rows in sections.items()
    )
