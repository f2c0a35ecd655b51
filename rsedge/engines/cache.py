"""Engines that the runtime builds for itself, kept between runs."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path

from rsedge.cuda.context import Gpu
from rsedge.engines.builder import build_engine
from rsedge.engines.library import tensorrt_version
from rsedge.errors import InputError
from rsedge.model import Model
from rsedge.model.manifest import Engine, Profile, load_engine
from rsedge.util.files import cache_dir
from rsedge.util.progress import ProgressFn, no_progress
from rsedge.version import __version__

log = logging.getLogger(__name__)


def cached_engine(model: Model, profile: Profile, gpu: Gpu, report: ProgressFn = no_progress) -> Engine:
    """The engine of `model`, built if need be. Of several processes that want it, one builds and the others wait.

    An error in `report` ends the wait or the build.
    """
    path = cache_path(model, profile, gpu)
    if engine := _intact(path):
        return engine
    from filelock import FileLock, Timeout

    log.info("Building a TensorRT engine for %s. This can take minutes, and is done once.", profile)
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        report("Waiting for the engine", 0, None)
        with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout=0.2):
            # With no plugin there are no thresholds in the engine, so it serves every --conf, and tiles too.
            return _intact(path) or build_engine(model, path, profile, index=gpu.index, plugin=False, report=report)


def cache_path(model: Model, profile: Profile, gpu: Gpu) -> Path:
    """The model's content holds its weights, precision and INT8 ranges, so a change in any gives another path."""
    key = hashlib.sha256(model.content)
    key.update(f"{profile} {gpu} {tensorrt_version()} {__version__}".encode())
    return cache_dir() / "engines" / f"{key.hexdigest()[:32]}.engine"


def _intact(path: Path) -> Engine | None:
    try:
        return load_engine(path)
    except InputError:
        return None
