"""Building an engine that is known to be right: each is run against the CPU, and a plainer one is tried if it fails."""

import copy
import hashlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rsedge.cuda.capture import no_capture
from rsedge.cuda.context import Gpu, current_context
from rsedge.cuda.requirements import ready_gpu
from rsedge.engines.check import EngineCheck
from rsedge.engines.library import require_tensorrt, tensorrt_version
from rsedge.engines.plan import build_plan
from rsedge.engines.plugin import append_plugin, load_plugin
from rsedge.errors import DeviceError, InputError, RunnerError, WrongResultsError
from rsedge.model import Model, ModelInfo
from rsedge.model.manifest import Engine, Manifest, Profile, save_engine
from rsedge.model.suppression import suppression_for
from rsedge.structures.suppression import Suppression
from rsedge.util.progress import ProgressFn, no_progress

if TYPE_CHECKING:
    import onnx

log = logging.getLogger(__name__)


class _Attempt(NamedTuple):
    name: str
    graph: "onnx.ModelProto"
    plugin: Suppression | None


def build_engine(
    model: Model,
    path: str | Path,
    profile: Profile,
    *,
    index: int = 0,
    plugin: bool = True,
    report: ProgressFn = no_progress,
) -> Engine:
    """Build `model` for GPU `index`, check it, and write the plan to `path` with its JSON file beside it.

    With `plugin`, and where the plugin can be had and works, the engine ends in it, with the model's own thresholds.
    The engine always has the model's precision. If no such engine agrees with the CPU, nothing is written.
    """
    path = Path(path)
    if path.suffix.lower() != ".engine":
        raise InputError(f"An engine's name must end in .engine, and {path} does not")
    engine = replace(checked_engine(model, profile, index=index, plugin=plugin, report=report), path=path)
    save_engine(engine)
    return engine


def checked_engine(model: Model, profile: Profile, *, index: int, plugin: bool, report: ProgressFn) -> Engine:
    """What `build_engine` writes, in memory."""
    _check_profile(model, profile)
    gpu = ready_gpu(index)
    require_tensorrt(gpu)
    check, failures = EngineCheck(model, profile), list[tuple[str, DeviceError]]()
    for attempt in _attempts(model, _plugin_settings(model.info) if plugin else None):
        if failures:
            log.warning("The engine %s failed: %s. Trying one %s.", *failures[-1], attempt.name)
        try:
            with current_context(gpu), no_capture():
                engine = _build(model, attempt, profile, gpu, report)
                report("Checking the engine", 0, None)
                check.run(engine, gpu)
        except DeviceError as error:
            failures.append((attempt.name, error))
        else:
            return engine
    name, last = failures[-1]
    raise (WrongResultsError if isinstance(last, WrongResultsError) else RunnerError)(
        f"{tensorrt_version()} gives no working engine of {model.path} for {profile}. The last was {name}, and {last}"
    ) from last


def _check_profile(model: Model, profile: Profile) -> None:
    info = model.info
    if info.input_hw not in (None, profile.input_hw):
        raise InputError(f"{model.path} takes only {info.input_hw}, so it cannot be built for {profile}")
    if any(side % info.stride for side in (*profile.input_hw, *(profile.tuned_hw or ()))):
        raise InputError(f"{model.path} cannot be built for {profile}: the sides must be multiples of {info.stride}")


def _plugin_settings(info: ModelInfo) -> Suppression | None:
    try:
        load_plugin()
    except DeviceError as error:
        log.info("The engine ends in raw boxes and scores, which rsedge suppresses on the GPU itself. %s.", error)
        return None
    return suppression_for(info)


def _attempts(model: Model, plugin: Suppression | None) -> Iterator[_Attempt]:
    from rsedge_calibration import to_fp16

    # An INT8 file has FP32 between its quantised layers, because a CPU has no quick FP16.
    is_int8 = model.info.precision == "int8"
    graph = to_fp16(model.graph) if is_int8 else model.graph
    name = "in INT8 with FP16 between its layers" if is_int8 else f"in {model.info.precision.upper()}"
    if plugin:
        yield _Attempt("that ends in the plugin", graph, plugin)
    yield _Attempt(f"{name}, without the plugin" if plugin else name, graph, None)
    if is_int8:  # on Orin, TensorRT can fail to type a dequantisation with an FP16 scale (NVIDIA/TensorRT issue 4832)
        yield _Attempt("in INT8 with FP32 between its layers", model.graph, None)


def _build(model: Model, attempt: _Attempt, profile: Profile, gpu: Gpu, report: ProgressFn) -> Engine:
    graph, info = copy.deepcopy(attempt.graph), model.info
    if attempt.plugin:
        append_plugin(graph, attempt.plugin)
    plan = build_plan(graph, info, profile, gpu, report)
    digest = hashlib.sha256(plan).hexdigest()
    manifest = Manifest(tensorrt_version(), str(gpu), str(model.path), profile, attempt.plugin, len(plan), digest)
    imgsz = min(info.imgsz, *profile.input_hw) if profile.tuned_hw else max(profile.input_hw)
    input_hw = info.input_hw if profile.flexible else profile.input_hw
    return Engine(model.path, replace(info, imgsz=imgsz, input_hw=input_hw, ranges={}, training={}), plan, manifest)
