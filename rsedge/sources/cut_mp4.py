"""An MP4 whose end is missing, and with it the index that says where the frames are and how to decode them.

Its frames can be had without guessing only if it holds nothing but H.264 or H.265, and that has its own parameter sets,
as a recorded stream does. Each unit then gives the place of the next.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

_FIRST_BOXES = (b"ftyp", b"wide", b"free", b"mdat")
_MAX_BOXES = 64
_LEADING_UNITS = 8  # the parameter sets come before the first picture, among a few other units
_LAST_UNIT_GROWTH = 4  # a last unit that claims to be this many times larger than any other is no unit
_START_CODE = b"\0\0\0\1"

Span = tuple[int, int]  # of bytes: the first, and the one after the last


class BareVideo:
    """A cut file's video as a raw stream of `codec`, for FFmpeg to read."""

    def __init__(self, path: Path, media: Span, codec: str) -> None:
        self.codec = codec
        self._units = self._read_units(path, media)
        self._rest = memoryview(b"")

    def read(self, size: int) -> bytes:
        rest = self._rest or memoryview(next(self._units, b""))
        self._rest = rest[size:]
        return bytes(rest[:size])

    @staticmethod
    def _read_units(path: Path, media: Span) -> Iterator[bytes]:
        with path.open("rb") as file:
            for start, end, _ in _units(file, media):
                if end <= media[1]:
                    file.seek(start)
                    yield _START_CODE + file.read(end - start)


def lacks_index(path: Path) -> bool:
    """Whether the file starts as an MP4 or MOV does, and has no whole index."""
    boxes = _boxes(path)
    return bool(boxes) and not (b"moov" in boxes and boxes[b"moov"][1] <= path.stat().st_size)


def bare_video(path: Path) -> BareVideo | None:
    """None where the frames cannot be found, or not be decoded, without the index."""
    start, end = _boxes(path).get(b"mdat", (0, 0))
    media = start, min(end, path.stat().st_size)
    with path.open("rb") as file:
        codec = _codec_of([header for _, _, header in islice(_units(file, media), _LEADING_UNITS)])
        return BareVideo(path, media, codec) if codec and _is_all_video(file, media) else None


def _boxes(path: Path) -> dict[bytes, Span]:
    """Where each top-level box says that its content is. Empty for a file of another kind."""
    boxes: dict[bytes, Span] = {}
    file_size, at = path.stat().st_size, 0
    with path.open("rb") as file:
        for _ in range(_MAX_BOXES):
            if at + 8 > file_size:
                break
            file.seek(at)
            size, kind = int.from_bytes(file.read(4), "big"), file.read(4)
            if not boxes and kind not in _FIRST_BOXES:
                break
            if size == 1:  # it follows, in 64 bits
                size = int.from_bytes(file.read(8), "big")
            at = at + size if at + size >= file.tell() else file_size  # a recorder fills the size in when it stops
            boxes.setdefault(kind, (file.tell(), at))
    return boxes


def _units(file: BinaryIO, media: Span) -> Iterator[tuple[int, int, int]]:
    """The span and first byte of each unit, if a length of four bytes stands before each. The last may be cut."""
    end = media[0]
    while (start := end + 4) < media[1]:
        file.seek(end)
        *length, header = file.read(5)
        end = start + int.from_bytes(length, "big")
        yield start, end, header


def _codec_of(headers: list[int]) -> str | None:
    if {7, 8} <= {header & 0x1F for header in headers}:
        return "h264"
    return "hevc" if {32, 33, 34} <= {header >> 1 for header in headers} else None


def _is_all_video(file: BinaryIO, media: Span) -> bool:
    """Sound or data between the frames breaks the chain of lengths."""
    largest = 0
    for start, end, header in _units(file, media):
        if start == end or header & 0x80 or (end > media[1] and end - start > _LAST_UNIT_GROWTH * largest):
            return False
        largest = max(largest, end - start)
    return True
