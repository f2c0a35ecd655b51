"""Building a strongly typed engine: precision is written in the graph, so TensorRT 10.3 to 11 take the same calls."""

import copy
import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rsedge.cuda.capture import no_capture
from rsedge.cuda.context import Gpu, current_context
from rsedge.engines.library import import_tensorrt, is_rtx, logger, take_errors, tensorrt_version
from rsedge.engines.monitor import reporting
from rsedge.engines.plugin import append_plugin, load_plugin, why_no_plugin
from rsedge.engines.requirements import supported_gpu
from rsedge.errors import DeviceError, InputError
from rsedge.model import Model, ModelInfo
from rsedge.model.manifest import Engine, Manifest, Profile, save_engine
from rsedge.structures.suppression import Suppression
from rsedge.util.files import cache_dir, write_atomically
from rsedge.util.progress import ProgressFn, no_progress

if TYPE_CHECKING:
    import onnx

log = logging.getLogger(__name__)


def build_engine(
    model: Model,
    path: str | Path,
    profile: Profile,
    *,
    index: int = 0,
    plugin: bool = True,
    report: ProgressFn = no_progress,
) -> Engine:
    """Build `model` for GPU `index`, and write the plan to `path` with its JSON file beside it.

    With `plugin`, and where the plugin can be had, the engine ends in it, with the model's own thresholds.
    """
    path = Path(path)
    if path.suffix.lower() != ".engine":
        raise InputError(f"An engine's name must end in .engine, and {path} does not")
    _check_profile(model, profile)
    gpu = supported_gpu(index)
    suppression = _plugin_settings(model.info) if plugin else None
    if suppression:
        load_plugin()
    with current_context(gpu), no_capture():
        for graph in _graphs_to_try(model):
            _fix_input(graph, profile)
            if suppression:
                append_plugin(graph, suppression)
            if plan := _build_plan(model, graph, profile, gpu, report):
                break
        else:
            raise DeviceError(
                f"{tensorrt_version()} could not build {model.path} for {profile} ({take_errors()}). "
                "If memory ran out, use a smaller --imgsz or stop other jobs"
            )

    digest = hashlib.sha256(plan).hexdigest()
    manifest = Manifest(tensorrt_version(), str(gpu), str(model.path), profile, suppression, len(plan), digest)
    input_hw = model.info.input_hw if profile.flexible else profile.input_hw
    info = replace(model.info, imgsz=max(profile.input_hw), input_hw=input_hw, ranges={}, training={})
    engine = Engine(path, info, plan, manifest)
    save_engine(engine)
    return engine


def _check_profile(model: Model, profile: Profile) -> None:
    info = model.info
    if info.input_hw not in (None, profile.input_hw):
        raise InputError(f"{model.path} takes only {info.input_hw}, so it cannot be built for {profile}")
    if any(side % info.stride for side in profile.input_hw):
        raise InputError(f"{model.path} cannot be built for {profile}: the sides must be multiples of {info.stride}")


def _plugin_settings(info: ModelInfo) -> Suppression | None:
    if obstacle := why_no_plugin():
        log.info("The engine ends in raw boxes and scores, which rsedge suppresses on the GPU itself. %s.", obstacle)
        return None
    return Suppression(min_score=info.conf, method="none" if info.nms_free else "soft", sigma=info.sigma)


def _graphs_to_try(model: Model) -> Iterator["onnx.ModelProto"]:
    from rsedge_calibration import to_fp16

    # An INT8 file is checked with FP32 between its quantised layers, because a CPU has no quick FP16.
    if model.info.precision == "int8":
        yield to_fp16(model.graph)
        # On Orin, TensorRT can fail to type a dequantisation with an FP16 scale (NVIDIA/TensorRT issue 4832).
        log.warning("INT8 with FP16 between its layers did not build (%s). Trying FP32 between them.", take_errors())
    yield copy.deepcopy(model.graph)


def _fix_input(graph: "onnx.ModelProto", profile: Profile) -> None:
    if not profile.flexible:
        for dimension, length in zip(graph.graph.input[0].type.tensor_type.shape.dim, _shape(profile), strict=True):
            dimension.dim_value = length


def _shape(profile: Profile) -> tuple[int, ...]:
    return profile.batch, 3, *profile.input_hw


def _build_plan(model: Model, graph: "onnx.ModelProto", profile: Profile, gpu: Gpu, report: ProgressFn) -> bytes | None:
    """None if the builder fails. `take_errors` then has the cause."""
    trt = import_tensorrt()
    builder = trt.Builder(logger())
    # The flag's value differs between TensorRT 10 and 11.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    # The network points into the parser's weights, so the parser must last until the build is over.
    parser, content = trt.OnnxParser(network, logger()), graph.SerializeToString()
    take_errors()
    if not parser.parse(content):
        cause = " ".join(str(parser.get_error(0)).split()) if parser.num_errors else take_errors()
        raise InputError(f"{tensorrt_version()} cannot read {model.path} ({cause}). Use --device cpu")

    config = builder.create_builder_config()
    if profile.flexible:
        sizes, smallest = builder.create_optimization_profile(), model.info.input_hw or (model.info.stride,) * 2
        sizes.set_shape("images", (1, 3, *smallest), _shape(profile), _shape(profile))
        config.add_optimization_profile(sizes)
    if is_rtx():
        _configure_rtx(config, gpu)
    # TensorRT-RTX times nothing: it picks its kernels when the engine is loaded.
    with nullcontext() if is_rtx() else _timing_cache(config, gpu), reporting(config, report):
        plan = builder.build_serialized_network(network, config)
    return None if plan is None else bytes(plan)


def _configure_rtx(config: Any, gpu: Gpu) -> None:
    trt = import_tensorrt()
    config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # without it, a CUDA graph cannot capture the engine
    config.num_compute_capabilities = 1  # its default leaves Turing out
    named = "SM{}{}".format(*gpu.capability)
    config.set_compute_capability(getattr(trt.ComputeCapability, named, trt.ComputeCapability.CURRENT), 0)


@contextmanager
def _timing_cache(config: Any, gpu: Gpu) -> Iterator[None]:
    """Reuse the timings of layers that earlier builds measured. A cache that is of no use costs only time."""
    key = hashlib.sha256(f"{gpu} {tensorrt_version()}".encode()).hexdigest()[:16]
    path = cache_dir() / "engines" / f"{key}.timing"
    for saved in (path.read_bytes() if path.is_file() else b"", b""):
        timings = config.create_timing_cache(saved)
        if timings is not None and config.set_timing_cache(timings, ignore_mismatch=False):
            break
    take_errors()
    yield
    if (timings := config.get_timing_cache()) is not None and (measured := timings.serialize()) is not None:
        with suppress(OSError):
            write_atomically(path, bytes(measured))
