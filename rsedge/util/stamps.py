"""Recognising a file that rsedge made from other files, and that nobody has changed since.

The stamp is an extended attribute, so it follows the file when that is moved and adds nothing to the user's folder.
For a file system without them, such as a memory card's, it is kept in the cache. A lost stamp costs only a refusal.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from rsedge.util.files import cache_dir

_ATTRIBUTE = "user.rsedge.output"
_LEASE_NS = 10 * 10**9
_NO_ATTRIBUTES = (OSError, AttributeError)


def stamp(path: Path, *, growing: bool = False) -> None:
    """The stamp of a growing file covers the writes of the next few seconds, which may be the last before a crash."""
    _store(path, b"%d" % (time.time_ns() + _LEASE_NS) if growing else _version(path))


def unstamp(path: Path) -> None:
    if _load(path):
        _store(path, b"")


def is_stamped(path: Path) -> bool:
    stored = _load(path)
    return path.stat().st_mtime_ns <= int(stored) if stored.isdigit() else stored == _version(path)


def _version(path: Path) -> bytes:
    status = path.stat()
    return b"%d %d" % (status.st_size, status.st_mtime_ns)


def _store(path: Path, value: bytes) -> None:
    try:
        os.setxattr(path, _ATTRIBUTE, value)
    except _NO_ATTRIBUTES:
        with suppress(OSError):
            _in_cache(path).parent.mkdir(parents=True, exist_ok=True)
            _in_cache(path).write_bytes(value)


def _load(path: Path) -> bytes:
    with suppress(*_NO_ATTRIBUTES):
        return os.getxattr(path, _ATTRIBUTE)
    with suppress(OSError):
        return _in_cache(path).read_bytes()
    return b""


def _in_cache(path: Path) -> Path:
    return cache_dir() / "outputs" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
