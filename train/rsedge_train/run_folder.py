"""The folder that holds one run."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from rsedge.errors import InputError

LAST = "last.safetensors"
BEST = "best.safetensors"
MODEL = "best.onnx"
_RUNS = Path("runs")


def new_folder(out: Path | None) -> Path:
    """`out` if it is new or empty; without one, the first free of runs/train, runs/train-2, ..."""
    if out is None:
        _RUNS.mkdir(exist_ok=True)
        for number in count(1):
            out = _RUNS / ("train" if number == 1 else f"train-{number}")
            with suppress(FileExistsError):
                out.mkdir()
                return out
    assert out is not None
    out.mkdir(parents=True, exist_ok=True)
    if not _is_empty(out):
        fix = "Add --resume to carry its run on, or choose" if (out / LAST).exists() else "Choose"
        raise InputError(f"{out} is not empty, and a new run overwrites nothing. {fix} another --out")
    return out


def _is_empty(folder: Path) -> bool:
    return all(entry.name.startswith(".") for entry in folder.iterdir())


def remove_if_empty(folder: Path) -> None:
    """For a folder whose name `new_folder` chose, so that a run that failed to start does not use the name up."""
    if _is_empty(folder):
        shutil.rmtree(folder)


def folder_to_resume(out: Path | None) -> Path:
    """`out`; without one, the run under runs/ that was last worked on."""
    checkpoints = list(out.glob(LAST) if out else _RUNS.glob(f"*/{LAST}"))
    if not checkpoints:
        raise InputError(f"There is no run to resume in {out or _RUNS}. Name its folder with --out, or drop --resume")
    return max(checkpoints, key=lambda path: path.stat().st_mtime).parent


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out. The lock dies with the process, and its forked workers do not inherit it."""
    descriptor = os.open(folder / ".lock", os.O_CREAT | os.O_WRONLY, 0o666)
    try:
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(f"Another process is training in {folder}. Wait for it, or choose another --out") from None
        yield
    finally:
        os.close(descriptor)
