"""Whether an MPEG-TS file is whole. It declares no length, but its packets have one size, and each starts alike."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from av.packet import Packet

_PACKET_SIZES = (188, 192, 204)
_SYNC_BYTE = 0x47
_PACKETS_AT_ONCE = 1 << 14
_IN_A_ROW = 5
_FLAGGED_AHEAD = 2  # frames, by which FFmpeg's flag comes before the jump


class Flaws(NamedTuple):
    has_holes: bool
    is_cut_short: bool


def flaws_of(path: Path) -> Flaws:
    with path.open("rb") as file:
        if (grid := _grid(file.read((_IN_A_ROW + 1) * max(_PACKET_SIZES)))) is None:
            return Flaws(has_holes=True, is_cut_short=False)
        start, size = grid
        file.seek(start)
        packets = in_step = last_in_step = 0
        while content := file.read(size * _PACKETS_AT_ONCE):
            synced = np.flatnonzero(np.frombuffer(content, np.uint8)[::size] == _SYNC_BYTE)
            in_step += len(synced)
            last_in_step = packets + 1 + int(synced[-1]) if len(synced) else last_in_step
            packets += -(-len(content) // size)
        # In Blu-ray's form, four bytes stand before each packet.
        return Flaws(in_step < last_in_step, last_in_step < packets or (file.tell() - start) % size not in (0, 188))


def _grid(head: bytes) -> tuple[int, int] | None:
    """Where the first packet starts, and the size of each."""
    for size in _PACKET_SIZES:
        for start in range(size):
            if set(head[start::size][:_IN_A_ROW]) == {_SYNC_BYTE}:
                return start, size
    return None


def across_joins(packets: Iterable[Packet]) -> Iterator[Packet]:
    """Where recordings were joined, the counters jump just before a key frame, though nothing is lost."""
    held: deque[Packet] = deque()
    for packet in packets:
        for earlier in held if packet.is_keyframe else ():
            earlier.is_corrupt = False
        held.append(packet)
        if len(held) > _FLAGGED_AHEAD:
            yield held.popleft()
    yield from held
