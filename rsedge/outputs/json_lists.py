"""A JSON file of growing lists that is valid at every moment, so that a crash or a full disk leaves a good one.

Each list ends in blank space, into which records are written. The kernel may cut a write short, or lose it in a power
failure, only at the edge of a page, and no record lies across one.
"""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rsedge.errors import RsedgeError
from rsedge.outputs.durable import DurableFile
from rsedge.util.files import atomic_path, writing

_PAGE = 4096
_TAIL = b"\n]}\n"
_MAX_RESERVE = 1 << 20
_INNER_GROWTH = 4  # growing a list that another follows takes a copy of the file, so it must be rare


class Slot(NamedTuple):
    offset: int
    size: int


class JsonLists:
    """`openings` are the text before each list's first record. The first starts the file."""

    def __init__(self, path: Path, openings: Sequence[bytes]) -> None:
        self._path = path
        content = b""
        self._starts, self._ends = [], []
        for opening in openings:
            content += (b"\n]" if content else b"") + opening
            self._starts.append(len(content))
            content += b" " * (-len(content) % _PAGE)
            self._ends.append(len(content))
        self._next = self._starts.copy()
        self._first_end = 0
        self._file = DurableFile(path)
        self._is_open = True
        try:
            self._file.write(content + _TAIL)
        except RsedgeError:
            self._file.close()
            raise

    def append(self, index: int, records: Iterable[bytes], slack: int = 0) -> list[Slot]:
        """Add to a list, leaving room after each record for `replace`. Where the disk is full, none is added."""
        start = at = self._next[index]
        pieces, slots = [], []
        for record in records:
            is_first = at == self._starts[index]
            piece = (b"\n " if is_first else b"\n,") + record
            size = len(piece) + slack
            if at % _PAGE + size > _PAGE:
                pieces.append(b" " * (-at % _PAGE))
                at += -at % _PAGE
            if is_first and slack:  # it has no comma, so it cannot move
                size += _PAGE
                self._first_end = at + size
            pieces.append(piece.ljust(size))
            slots.append(Slot(at + 1, size - 1))
            at += size
        if at > self._ends[index]:
            self._grow(index, at)
        if pieces:
            self._write_at(start, b"".join(pieces))
        self._next[index] = at
        return slots

    def replace(self, slot: Slot, record: bytes, slack: int = 0) -> Slot:
        """Change a record of a file's only list."""
        if len(record) < slot.size:
            self._write_at(slot.offset + 1, record.ljust(slot.size - 1))
            return slot
        [moved] = self.append(0, [record], slack)
        self._write_at(slot.offset, b" " * slot.size)
        return moved

    def is_first(self, slot: Slot) -> bool:
        """The first record has no comma, so while there are others, one of them must `move` into its place."""
        return slot.offset < self._first_end

    def remove(self, slot: Slot) -> None:
        """Take a record out of a file's only list."""
        self._write_at(slot.offset, b" " * slot.size)
        if self.is_first(slot):
            self._next[0] = self._starts[0]

    def move(self, slot: Slot, first: Slot) -> Slot:
        with writing(self._path), self._path.open("rb") as file:
            file.seek(slot.offset + 1)
            record = file.read(slot.size - 1).strip()
        self.replace(first, record)
        self.remove(slot)
        return first

    def close(self) -> None:
        """Take the blank space out, if the disk has room for a copy."""
        if not self._is_open:
            return
        self._is_open = False
        self._file.close()
        with suppress(OSError):
            if shutil.disk_usage(self._path).free > 2 * self._path.stat().st_size:
                with (
                    atomic_path(self._path.resolve()) as scratch,
                    scratch.open("wb") as new,
                    self._path.open("rb") as old,
                ):
                    new.writelines(_compacted(old))

    def _write_at(self, offset: int, content: bytes) -> None:
        self._file.seek(offset)
        self._file.write(content)

    def _grow(self, index: int, needed: int) -> None:
        end, is_last = self._ends[index], index == len(self._ends) - 1
        size = needed - self._starts[index]
        added = needed - end + (min(size // 16, _MAX_RESERVE) if is_last else (_INNER_GROWTH - 1) * size)
        added += -added % _PAGE
        if is_last:
            self._write_at(end + len(_TAIL), b" " * added)  # only this step can find the disk full
            self._write_at(end + added, _TAIL)
            self._write_at(end, b" " * len(_TAIL))
        else:
            self._insert_blank(end, added)
        self._ends[index] += added
        for offsets in self._starts, self._next, self._ends:
            offsets[index + 1 :] = [offset + added for offset in offsets[index + 1 :]]

    def _insert_blank(self, offset: int, size: int) -> None:
        path = self._path
        with writing(path), atomic_path(path.resolve()) as scratch, scratch.open("wb") as new, path.open("rb") as old:
            new.write(old.read(offset))
            new.write(b" " * size)
            shutil.copyfileobj(old, new)
        self._file.reopen()


def _compacted(lines: Iterable[bytes]) -> Iterable[bytes]:
    start = b""
    for line in filter(None, map(bytes.strip, lines)):
        yield b",\n" + line[1:] if line.startswith(b",") else start + line
        start = b"\n"
    yield b"\n"
