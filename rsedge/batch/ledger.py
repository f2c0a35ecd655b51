"""A folder of results, and what it remembers of them.

Workers write only to a scratch folder that belongs to one run of the command, and the driver moves what is finished
into place. So the tree never holds half a file, and the workers of a killed command cannot disturb the next.
"""

import logging
import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from rsedge.batch.archive import STATE_FOLDER, Item, file_version, shown
from rsedge.batch.process import RUNNING
from rsedge.batch.records import Record, read_record
from rsedge.errors import InputError
from rsedge.structures.layout import Layout
from rsedge.util.cache import key_of
from rsedge.util.claims import Claim
from rsedge.util.files import write_atomically, writing

logger = logging.getLogger(__name__)

OBJECTS = ".objects"  # among an item's staged files: its GeoJSON features, a line each


class Ledger:
    """Making one changes nothing. Inside `with`, no other command can use the folder."""

    def __init__(self, out: Path, source: Path, *, overwrite: bool = False) -> None:
        self.out, self._source, self._overwrite = out, source.resolve(), overwrite
        self._state = out.absolute() / STATE_FOLDER
        self.scratch = self._state / "scratch" / uuid.uuid4().hex
        self._owner = self._state / "batch"  # it names the archive, and holds the lock
        self._lock = Claim([self._owner], overwrite=True)
        self._check_source()

    def __enter__(self) -> "Ledger":
        with ExitStack() as undo, writing(self.out):
            undo.enter_context(self._lock)
            self._owner.write_bytes(os.fsencode(self._source))
            shutil.rmtree(self.scratch.parent, ignore_errors=True)
            for folder in self.scratch, self._state / "records", self._state / "objects":
                folder.mkdir(parents=True, exist_ok=True)
            (self.scratch / RUNNING).touch()
            undo.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self.scratch.parent, ignore_errors=True)
        self._lock.release()

    def tend(self) -> None:
        """Raises if the folder has been removed."""
        self._lock.tend()

    def record_path(self, item: Item) -> Path:
        return self._state / "records" / key_of(item.name, packages=())[:32]

    def objects_path(self, key: str) -> Path:
        return self._state / "objects" / key_of(key, packages=())[:32]

    def record_of(self, item: Item) -> Record | None:
        """Its last results, whether or not they still hold."""
        with suppress(OSError, msgspec.DecodeError):
            return read_record(self.record_path(item))
        return None

    def finished(self, item: Item, key: str, suffixes: Iterable[str]) -> Record | None:
        """Its record, if there is nothing left to do. A file that the user has changed since is theirs to keep."""
        record = self.record_of(item)
        if record is None or record.key != key or not set(record.suffixes).issuperset(suffixes):
            return None
        if record.counts and record.counts.on_map and not self.objects_path(key).is_file():
            return None
        for path, (size, _) in self._outputs(item, record):
            now = path.stat().st_size if path.is_file() else 0
            if now != size and path.suffix in suffixes:
                if not now or self._overwrite:
                    return None
                logger.warning("%s has been changed, and is kept. --overwrite makes it again", shown(str(path)))
        return record

    def check_free(self, item: Item, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
        """Raise, before the work is done, if the files of these names could not be written."""
        own = self._unchanged(item, self.record_of(item))
        for path in (self.out / item.folder / name for name in names):
            Claim([path], inputs=inputs, overwrite=self._overwrite or path in own)

    def commit(self, item: Item, record: Record, staged: Path) -> None:
        """Move the files of `staged` into the tree. After a crash at any step, one is missing, so it is done again."""
        new = {self.out / item.folder / path.name: path for path in staged.iterdir() if path.name != OBJECTS}
        self.check_free(item, (path.name for path in new))
        earlier = self.record_of(item)
        still_holds = earlier is not None and earlier.key == record.key
        record.outputs = {os.fsencode(path.name): file_version(path) for path in new.values()}
        if earlier is not None and still_holds:  # the formats that were not asked for this time stay
            record.outputs = earlier.outputs | record.outputs
            record.suffixes = sorted({*earlier.suffixes, *record.suffixes})
        with writing(self.out / item.name):
            for path in {*new, *([] if still_holds else self._unchanged(item, earlier))}:
                path.unlink(missing_ok=True)
            if earlier is not None:
                self.objects_path(earlier.key).unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                (staged / OBJECTS).replace(self.objects_path(record.key))
            write_atomically(self.record_path(item), msgspec.msgpack.encode(record))
            with Claim(new):
                for path, finished in new.items():
                    finished.replace(path)
            staged.rmdir()

    def forgotten(self, items: Iterable[Item]) -> list[str]:
        """The files that have results, and are not among `items`."""
        known, names = {self.record_path(item).name for item in items}, []
        for path in self._state.glob("records/[!.]*"):
            with suppress(OSError, msgspec.DecodeError):
                if path.name not in known and (record := read_record(path)).outputs:
                    names.append(os.fsdecode(record.name))
        return sorted(shown(name) for name in names if Path(name).suffix)

    def part_path(self, key: str, part: int | str) -> Path:
        """Of a large raster that is under way."""
        return self._state / "parts" / key / str(part)

    def layout_of(self, key: str) -> Layout | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.msgpack.decode(self.part_path(key, "layout").read_bytes(), type=Layout)
        return None

    def store_layout(self, key: str, layout: Layout) -> None:
        self.drop_parts(key)
        self.store_part(key, "layout", msgspec.msgpack.encode(layout))

    def store_part(self, key: str, part: int | str, content: bytes) -> None:
        with writing(self.out):
            write_atomically(self.part_path(key, part), content)

    def drop_parts(self, key: str) -> None:
        shutil.rmtree(self._state / "parts" / key, ignore_errors=True)

    def drop_other_parts(self, keys: Collection[str]) -> None:
        for folder in self._state.glob("parts/*"):
            if folder.name not in keys:
                self.drop_parts(folder.name)

    def _outputs(self, item: Item, record: Record | None) -> Iterator[tuple[Path, tuple[int, int]]]:
        for name, version in record.outputs.items() if record else ():
            yield self.out / item.folder / Path(os.fsdecode(name)).name, version

    def _unchanged(self, item: Item, record: Record | None) -> set[Path]:
        outputs = self._outputs(item, record)
        return {path for path, version in outputs if path.is_file() and file_version(path) == version}

    def _check_source(self) -> None:
        out = self.out.resolve()
        if self._source.is_relative_to(out) and (self._source / self._source.relative_to(out)).is_dir():
            raise InputError(f"With --out {self.out}, results would land among the sources. Give them their own folder")
        earlier = os.fsdecode(self._owner.read_bytes()) if self._owner.is_file() else ""
        if os.path.isdir(earlier) and not self._source.samefile(earlier) and not self._overwrite:  # noqa: PTH112
            raise InputError(
                f"{self.out} holds the results of {shown(earlier)}. Choose another --out, or add --overwrite"
            )
