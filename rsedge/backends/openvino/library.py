"""OpenVINO, loaded without its telemetry, and what it makes of this CPU."""

import importlib
import os
import sys
from functools import cache

import numpy as np

from rsedge.util.fork import ForkGuard
from rsedge.util.threads import thread_limit

_CONVERTER = "openvino.tools.ovc"


def _import_without_telemetry() -> None:
    """`import openvino` also imports its model converter, which reports that to Intel.

    Here that part is put off until the host program itself asks for `openvino.convert_model`.
    """
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        package = importlib.import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]
    original = vars(package).get("__getattr__")

    def load_converter(name: str) -> object:
        if name in ("convert_model", "tools"):
            vars(package)["convert_model"] = importlib.import_module(_CONVERTER).convert_model
            return vars(package)[name]
        if original:
            return original(name)
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")

    vars(package)["__getattr__"] = load_converter


if "openvino" not in sys.modules:
    _import_without_telemetry()

import openvino as ov  # noqa: E402

THREAD_POOL = ForkGuard("OpenVINO")
VERSION = ".".join(ov.get_version().split(".")[:2])

# Left to itself, OpenVINO computes in bf16 on recent x86 and in FP16 on Arm, which moves boxes by whole pixels.
FP32_HINT = {"INFERENCE_PRECISION_HINT": "f32"}


@cache
def core() -> ov.Core:
    return ov.Core()


def cores() -> int:
    """How many cores this process may use."""
    available = int(core().get_property("CPU", "RANGE_FOR_STREAMS")[1])
    return min(available, thread_limit() or available)


@cache
def platform() -> tuple[object, ...]:
    """All that a compiled model depends on, besides the model."""
    device = [core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    caps = [os.environ.get(f"{library}_MAX_CPU_ISA") for library in ("ONEDNN", "DNNL")]
    return (ov.get_version(), *device, *caps, int16_saturates())


@cache
def int16_saturates() -> bool:
    """Whether INT8 convolutions add pairs of products in 16 bits, as they do on x86 without VNNI.

    It is tried and not looked up, so that the answer holds for any CPU, emulator and version of OpenVINO.
    """
    channels, ops = 32, ov.opset13
    pixels = ops.parameter([1, channels, 4, 4], np.float32)
    low, high = np.float32(0), np.float32(255)
    weights = ops.convert(np.full((channels, channels, 1, 1), 127, np.int8), np.float32)
    weights = ops.multiply(weights, np.full((channels, 1, 1, 1), 0.5, np.float32))
    sums = ops.convolution(
        ops.fake_quantize(pixels, low, high, low, high, 256), weights, [1, 1], [0, 0], [0, 0], [1, 1]
    )
    compiled = core().compile_model(ov.Model([sums], [pixels]), "CPU", {**FP32_HINT, "INFERENCE_NUM_THREADS": 1})
    computed = compiled(np.full((1, channels, 4, 4), 255, np.float32))[0]
    return not np.allclose(computed, channels * 255 * 127 * 0.5, rtol=0.01)
