"""Calling TensorRT's builder. Precision is written in the graph, so TensorRT 10.3 to 11 take the same calls."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from rsedge.cuda.context import Gpu
from rsedge.engines.library import import_tensorrt, is_rtx, logger, take_errors, tensorrt_version
from rsedge.engines.monitor import reporting
from rsedge.errors import RunnerError
from rsedge.model import ModelInfo
from rsedge.model.manifest import Profile
from rsedge.util import cache
from rsedge.util.progress import ProgressFn

if TYPE_CHECKING:
    import onnx


def build_plan(graph: "onnx.ModelProto", info: ModelInfo, profile: Profile, gpu: Gpu, report: ProgressFn) -> bytes:
    """The plan of a strongly typed engine, not yet checked. It changes `graph`."""
    largest = profile.batch, 3, *profile.input_hw
    if not profile.flexible:
        for dimension, length in zip(graph.graph.input[0].type.tensor_type.shape.dim, largest, strict=True):
            dimension.dim_value = length
    trt = import_tensorrt()
    take_errors()
    try:
        builder = trt.Builder(logger())
    except TypeError as error:  # how the bindings say that it is null
        raise RunnerError(f"the builder does not start: {take_errors()}") from error
    # The flag's value differs between TensorRT 10 and 11.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    # The network points into the parser's weights, so the parser must last until the build is over.
    parser, content = trt.OnnxParser(network, logger()), graph.SerializeToString()
    take_errors()
    if not parser.parse(content):
        cause = " ".join(str(parser.get_error(0)).split()) if parser.num_errors else take_errors()
        raise RunnerError(f"the parser refuses it: {cause}")

    config = builder.create_builder_config()
    if profile.flexible:
        smallest = 1, 3, *(info.input_hw or (info.stride,) * 2)
        sizes = builder.create_optimization_profile()
        sizes.set_shape("images", smallest, (profile.batch, 3, *(profile.tuned_hw or profile.input_hw)), largest)
        config.add_optimization_profile(sizes)
    if is_rtx():
        _configure_rtx(config, gpu)
    # TensorRT-RTX times nothing: it picks its kernels when the engine is loaded.
    with nullcontext() if is_rtx() else _timing_cache(config, gpu), reporting(config, report):
        plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise RunnerError(f"it does not build: {take_errors()}")
    return bytes(plan)


def _configure_rtx(config: Any, gpu: Gpu) -> None:
    trt = import_tensorrt()
    config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # without it, a CUDA graph cannot capture the engine
    config.num_compute_capabilities = 1  # its default leaves Turing out
    named = "SM{}{}".format(*gpu.capability)
    config.set_compute_capability(getattr(trt.ComputeCapability, named, trt.ComputeCapability.CURRENT), 0)


@contextmanager
def _timing_cache(config: Any, gpu: Gpu) -> Iterator[None]:
    """Reuse the timings of layers that earlier builds measured. A cache that is of no use costs only time."""
    key = cache.key_of("timings", str(gpu), tensorrt_version(), packages=())
    for saved in (cache.load(key) or b"", b""):
        timings = config.create_timing_cache(saved)
        if timings is not None and config.set_timing_cache(timings, ignore_mismatch=False):
            break
    take_errors()
    yield
    if (timings := config.get_timing_cache()) is not None and (measured := timings.serialize()) is not None:
        cache.store(key, bytes(measured))
