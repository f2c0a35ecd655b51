"""Keeping what is slow to make, such as a compiled model, between runs. Nothing that goes wrong here is an error."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from rsedge.util.files import cache_dir, write_atomically

logger = logging.getLogger(__name__)

MAX_BYTES = 1 << 30  # beyond this, the entries that were used longest ago go
_DIGEST_BYTES = hashlib.sha256().digest_size
_UNUSABLE = (OSError, RuntimeError)  # the second where a container's user has no home folder


def key_of(*parts: object, packages: Iterable[str]) -> str:
    """A name for what the code of `packages` makes from `parts`. It changes whenever either does."""
    digest = hashlib.sha256()
    folders = [
        folder for name in packages if (spec := find_spec(name)) for folder in spec.submodule_search_locations or ()
    ]
    sources = [file.read_bytes() for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
    for part in (*parts, *sources):
        digest.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return digest.hexdigest()


def load(key: str) -> bytes | None:
    """What was stored under the key, unless it is missing or damaged."""
    try:
        with (path := path_of(key)).open("rb") as entry:
            digest, content = entry.read(_DIGEST_BYTES), entry.read()
    except _UNUSABLE:
        return None
    with suppress(OSError):
        path.touch()
    return content if hashlib.sha256(content).digest() == digest else None


def store(key: str, content: bytes) -> None:
    try:
        write_atomically(path_of(key), hashlib.sha256(content).digest() + content)
        _trim()
    except _UNUSABLE as error:
        logger.debug("The cache cannot be written, so the next start will be as slow as this one: %s", error)


def path_of(key: str) -> Path:
    return _folder() / key


@contextmanager
def locked(key: str, waiting: Callable[[], None]) -> Iterator[None]:
    """For an entry that only one process should make. An error in `waiting`, which is called often, ends the wait."""
    from filelock import FileLock, Timeout

    with ExitStack() as held:
        while True:
            waiting()
            try:
                _folder().mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(path_of(key).with_suffix(".lock"), timeout=0.2))
            except Timeout:
                continue
            except _UNUSABLE as error:
                logger.debug("The cache cannot be locked: %s", error)
            break
        yield


def _folder() -> Path:
    return cache_dir() / "compiled"


def _trim() -> None:
    entries = [(path.stat(), path) for path in _folder().glob("[0-9a-f]" * 2 * _DIGEST_BYTES)]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
