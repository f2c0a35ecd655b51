"""Engines that the runtime builds for itself, kept between runs."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rsedge.cuda.context import Gpu
from rsedge.engines.builder import build_engine
from rsedge.engines.execution import LoadedEngine
from rsedge.engines.library import tensorrt_version
from rsedge.errors import InputError, RunnerError, WrongResultsError
from rsedge.model import Model
from rsedge.model.manifest import Engine, Profile, load_engine, save_engine
from rsedge.util.files import cache_dir, write_atomically
from rsedge.util.progress import ProgressFn, no_progress
from rsedge.version import __version__

log = logging.getLogger(__name__)


def cached_engine(model: Model, profile: Profile, gpu: Gpu, report: ProgressFn = no_progress) -> LoadedEngine:
    """The engine of `model`, built if need be. Of several processes that want it, one builds and the others wait.

    Its GPU must be current. An error in `report` ends the wait or the build.
    """
    path = cache_path(model, profile, gpu)
    if engine := _load(path, gpu):
        return engine
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        report("Waiting for the engine", 0, None)
        with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout=0.2):
            return _load(path, gpu) or LoadedEngine(_build(model, path, profile, gpu, report), gpu)


def add_to_cache(model: Model, engine: Engine, gpu: Gpu) -> None:
    """Spare a later run of `model`'s ONNX file the build that an export has just done."""
    with suppress(OSError):
        save_engine(replace(engine, path=cache_path(model, engine.manifest.profile, gpu)))


def cache_path(model: Model, profile: Profile, gpu: Gpu) -> Path:
    """The model's content holds its weights, precision and INT8 ranges, so a change in any gives another path."""
    key = hashlib.sha256(model.content)
    key.update(f"{profile!r} {gpu} {tensorrt_version()} {__version__}".encode())
    return cache_dir() / "engines" / f"{key.hexdigest()[:32]}.engine"


def _load(path: Path, gpu: Gpu) -> LoadedEngine | None:
    try:
        return LoadedEngine(load_engine(path), gpu)
    except (InputError, RunnerError):
        return None


def _build(model: Model, path: Path, profile: Profile, gpu: Gpu, report: ProgressFn) -> Engine:
    # Wrong results would be as wrong the next time, after the same minutes. Other failures, such as of memory, pass.
    failure = path.with_suffix(".failed")
    if failure.is_file():
        raise WrongResultsError(f"{failure.read_text('utf-8', 'replace')}. To try again, delete {failure}")
    log.info("Building a TensorRT engine for %s. This can take minutes, and is done once.", profile)
    try:
        return build_engine(model, path, profile, index=gpu.index, plugin=False, report=report)
    except WrongResultsError as error:
        with suppress(OSError):
            write_atomically(failure, str(error).encode("utf-8", "replace"))
        raise
