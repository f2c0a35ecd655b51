"""What a worker hands back, and what is kept of it."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rsedge.runtime.large_raster import from_the_top, is_read_in_windows
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout, View

_MIN_PART_VIEWS = 32


class Counts(msgspec.Struct):
    """One survey's entry in the summary."""

    frames: int = 0
    seconds: float | None = None
    detections: dict[str, int] = {}
    distinct: dict[str, int] | None = None
    on_map: int | None = None  # None where the source has no positions
    zones: dict[str, Any] = {}
    lines: dict[str, Any] = {}
    warnings: list[str] = []


class Record(msgspec.Struct):
    """A finished item. Names are bytes, as not every file's name is Unicode."""

    name: bytes
    key: str
    suffixes: list[str]  # that were asked for, though a source without positions gets no map
    outputs: dict[bytes, tuple[int, int]] = {}  # the version of each file that was written
    counts: Counts | None = None
    problems: list[str] = []  # what could not be read
    detections: bytes = b""  # of a photo, for its folder's survey


def read_record(path: Path) -> Record:
    return msgspec.msgpack.decode(path.read_bytes(), type=Record)


def parts_of(layout: Layout) -> list[list[View]]:
    """A large raster's views, in whole rows, since a striped file is decoded from edge to edge."""
    parts: list[list[View]] = [[]]
    for _, row in groupby(from_the_top(layout), lambda view: view.source[1]):
        if len(parts[-1]) >= _MIN_PART_VIEWS and is_read_in_windows(layout):
            parts.append([])
        parts[-1] += row
    return parts


def pack(detections: Iterable[Detections]) -> bytes:
    """To the last bit, so that what follows is the same as in one process."""
    return msgspec.msgpack.encode(
        [
            (
                each.boxes.astype("<f4").tobytes(),
                each.scores.astype("<f4").tobytes(),
                each.class_ids.astype("<i4").tobytes(),
                bool(each.truncated),
            )
            for each in detections
        ]
    )


def unpack(content: bytes) -> list[Detections]:
    return [
        Detections(
            np.frombuffer(boxes, "<f4").reshape(-1, 4), np.frombuffer(scores, "<f4"), np.frombuffer(ids, "<i4"), cut
        )
        for boxes, scores, ids, cut in msgspec.msgpack.decode(
            content, type=list[tuple[bytearray, bytearray, bytearray, bool]]
        )
    ]
