"""The one guard on the files that users name as outputs: rsedge replaces only what it can make again."""

import fcntl
import logging
import os
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from rsedge.errors import InputError, RsedgeError
from rsedge.util.files import writing
from rsedge.util.stamps import is_stamped, stamp, unstamp

logger = logging.getLogger(__name__)

_TEND_INTERVAL_S = 0.5


class Claim:
    """The right to write some files. Making one checks them, and changes nothing; writing goes inside `with`.

    A file that is there already must be an unchanged output of a run on files, unless the user said `overwrite`.
    A `live` run takes the next free names instead, which `paths` gives, and its own files are never replaceable.
    `folders` gives the names that will be written in each folder, or None where any may be: see `member`.
    """

    def __init__(
        self,
        files: Iterable[Path],
        *,
        folders: Mapping[Path, Collection[Path] | None] | None = None,
        inputs: Iterable[Path] = (),
        overwrite: bool = False,
        live: bool = False,
    ) -> None:
        files, folders = list(files), folders or {}
        self._overwrite, self._remakeable = overwrite, not live
        self._held: dict[Path, int] = {}  # a descriptor of each file, which holds its lock, and of each folder
        self._before: dict[Path, tuple[int, ...]] = {}
        self._tend_at = 0.0
        named = [*files, *_members(folders)]
        _check_distinct(named, inputs)
        for path in named:
            _check_writable(path)
        for folder in folders:
            _check_writable(folder / "any")
        for path in filter(_is_being_written, files):
            raise _busy(path)
        number = next(n for n in count(1) if _are_free(files, folders, n)) if live and not overwrite else 1
        self.paths = {path: _numbered(path, number) for path in (*files, *folders)}
        self._files = [self.paths[path] for path in files]
        self._folders = {self.paths[folder]: names for folder, names in folders.items()}
        for path in (*self._files, *_members(self._folders)):
            self._check_replaceable(path)
        if number > 1:
            logger.info("Earlier files are kept, so this run writes %s", ", ".join(map(str, self.paths.values())))

    def __enter__(self) -> "Claim":
        """Lock every file, making an empty one where there is none. What is there stays until `clear`."""
        with ExitStack() as undo:
            undo.callback(self.release)
            for folder in (*self._folders, *(path.parent for path in self._files)):
                with writing(folder):
                    folder.mkdir(parents=True, exist_ok=True)
                if folder not in self._held and os.access(folder, os.R_OK):
                    self._held[folder] = os.open(folder, os.O_RDONLY)
            for path in self._files:
                if path.is_file() or not path.exists():  # a pipe or a device has nothing to lose
                    self._lock(path)
                    self._before[path] = _version(path)
                    self._check_replaceable(path)  # it may have appeared since
            undo.pop_all()
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        try:
            if not failure:
                self._check_folders()
        finally:
            self.release()

    def clear(self) -> None:
        """Empty the earlier run's files, so that none of them is left beside new ones if this run dies."""
        for path in self._before:
            with writing(path):
                os.truncate(path, 0)
            unstamp(path)
        for path in _members(self._folders):
            if path.is_file() and is_stamped(path) and not _is_being_written(path):
                path.unlink(missing_ok=True)

    def member(self, path: Path) -> "Claim":
        """A claim on one file in a claimed folder, for as long as it is being written."""
        self._check_folders()
        claim = Claim([path], overwrite=self._overwrite)
        claim._remakeable = self._remakeable
        return claim

    def tend(self) -> None:
        """Call it as a long job goes on. It raises if the folder has gone, and lets a rerun replace a crash's files."""
        replaced = [path for path in self._before if not os.fstat(self._held[path]).st_nlink]  # whole, by its writer
        if not replaced and time.monotonic() < self._tend_at:
            return
        self._tend_at = time.monotonic() + _TEND_INTERVAL_S
        self._check_folders()
        for path in filter(Path.exists, self._before):
            if path in replaced:
                self._lock(path)
            if self._remakeable:
                stamp(path, growing=True)

    def release(self) -> None:
        """Stamp what was written, and remove what is still empty."""
        for path, before in self._before.items():
            with suppress(OSError):
                if not path.stat().st_size:
                    path.resolve().unlink()
                elif self._remakeable and _version(path) != before:
                    stamp(path)
        self._before = {}
        while self._held:
            os.close(self._held.popitem()[1])

    def _lock(self, path: Path) -> None:
        with writing(path):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        if path in self._held:
            os.close(self._held[path])
        self._held[path] = descriptor
        if not _try_lock(descriptor):
            raise _busy(path)

    def _check_replaceable(self, path: Path) -> None:
        if not (self._overwrite or _is_replaceable(path)):
            raise InputError(
                f"{path} is there already, and is not something that rsedge made from files and could make again. "
                "Choose another name, or add --overwrite to replace it"
            )

    def _check_folders(self) -> None:
        for folder, descriptor in self._held.items():
            if folder not in self._files and not os.fstat(descriptor).st_nlink:
                raise RsedgeError(f"The folder {folder} was removed, with the results in it. Run this again")


def _members(folders: Mapping[Path, Collection[Path] | None]) -> list[Path]:
    return [
        path
        for folder, names in folders.items()
        for path in (filter(Path.is_file, folder.rglob("[!.]*")) if names is None else (folder / n for n in names))
    ]


def _numbered(path: Path, number: int) -> Path:
    return path if number == 1 or _is_special(path) else path.with_stem(f"{path.stem}-{number}")


def _are_free(files: list[Path], folders: Mapping[Path, Collection[Path] | None], number: int) -> bool:
    """A flight's files share one number, so that they can be told to belong together."""
    members = _members({_numbered(folder, number): names for folder, names in folders.items()})
    paths = [*(_numbered(path, number) for path in files), *members]
    if number > 1:  # the user did not name these, so none is replaced
        return not any(path.exists() and not _is_special(path) for path in paths)
    return all(map(_is_replaceable, paths))


def _is_special(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def _is_replaceable(path: Path) -> bool:
    return not path.is_file() or not path.stat().st_size or is_stamped(path)


def _is_being_written(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return not _try_lock(file.fileno(), fcntl.LOCK_SH)


def _try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # some network file systems have no locks
    return True


def _busy(path: Path) -> InputError:
    return InputError(f"Another run is writing {path}. Stop that one, or choose another name")


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


def _check_distinct(paths: list[Path], inputs: Iterable[Path]) -> None:
    read = set(map(_identity, inputs))
    claimed: set[object] = set()
    for path in paths:
        if (identity := _identity(path)) in read:
            raise InputError(f"That would overwrite {path}, which this run reads. Choose a place outside the source")
        if identity in claimed and not _is_special(path):
            raise InputError(f"{path} would be written twice. Give each output a name of its own")
        claimed.add(identity)


def _identity(path: Path) -> object:
    """Equal for two names of one file, through links too."""
    if not path.exists():
        return path.resolve()
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_writable(path: Path) -> None:
    """Checked for all before any is opened, so that one bad name does not cost the earlier run's other files."""
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if nearest.is_dir() == (nearest == path):
        kind = "a folder" if nearest == path else "a file"
        raise InputError(f"Cannot write {path}: {nearest} is {kind}. Choose another name")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}: {nearest} is read-only for you. Choose another place")
