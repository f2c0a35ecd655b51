"""Engines that the runtime builds for itself, kept between runs."""

import json
import logging
from dataclasses import asdict
from functools import partial

import msgspec

from rsedge.cuda.context import Gpu
from rsedge.engines.builder import checked_engine
from rsedge.engines.execution import LoadedEngine
from rsedge.engines.library import tensorrt_version
from rsedge.errors import RunnerError, WrongResultsError
from rsedge.model import Model
from rsedge.model.manifest import Engine, Manifest, Profile
from rsedge.util import cache
from rsedge.util.progress import ProgressFn, no_progress
from rsedge.version import __version__

log = logging.getLogger(__name__)


def cached_engine(model: Model, profile: Profile, gpu: Gpu, report: ProgressFn = no_progress) -> LoadedEngine:
    """The engine of `model`, built if need be. Of several processes that want it, one builds and the others wait.

    Its GPU must be current. An error in `report` ends the wait or the build.
    """
    key = engine_key(model, profile, gpu)
    if engine := _load(key, model, gpu):
        return engine
    with cache.locked(key, partial(report, "Waiting for the engine", 0, None)):
        return _load(key, model, gpu) or LoadedEngine(_build(key, model, profile, gpu, report), gpu)


def add_to_cache(model: Model, engine: Engine, gpu: Gpu) -> None:
    described = json.dumps(asdict(engine.manifest)).encode()
    cache.store(engine_key(model, engine.manifest.profile, gpu), described + b"\n" + engine.content)


def engine_key(model: Model, profile: Profile, gpu: Gpu) -> str:
    """The model's content holds its weights, precision and INT8 ranges, so a change in any gives another key."""
    versions = tensorrt_version(), __version__
    return cache.key_of(model.content, profile, str(gpu), versions, packages=(__package__, "rsedge.model"))


def _load(key: str, model: Model, gpu: Gpu) -> LoadedEngine | None:
    if (entry := cache.load(key)) is None:
        return None
    described, _, plan = entry.partition(b"\n")
    try:
        return LoadedEngine(Engine(model.path, model.info, plan, msgspec.json.decode(described, type=Manifest)), gpu)
    except RunnerError:
        return None


def _build(key: str, model: Model, profile: Profile, gpu: Gpu, report: ProgressFn) -> Engine:
    # Wrong results would be as wrong the next time, after the same minutes. Other failures, such as of memory, pass.
    failed = cache.key_of(key, "failed", packages=())
    if failure := cache.load(failed):
        raise WrongResultsError(f"{failure.decode()}. To try again, delete {cache.path_of(failed)}")
    log.info("Building a TensorRT engine for %s. This can take minutes, and is done once.", profile)
    try:
        engine = checked_engine(model, profile, index=gpu.index, plugin=False, report=report)
    except WrongResultsError as error:
        cache.store(failed, str(error).encode("utf-8", "replace"))
        raise
    add_to_cache(model, engine, gpu)
    return engine
