"""Keeping only the parts of a video that show something."""

import math
from collections.abc import Callable, Iterable

from av.packet import Packet


class Reel:
    """Passes on the packets from `margin_s` before a find until as long after it, and closes up the gaps.

    The seconds before a find wait as packets, which take a hundredth of the memory of frames. They come without
    reordering, and a part can start only at a key frame.
    """

    def __init__(self, mux: Callable[[list[Packet]], None], margin_s: float) -> None:
        self._mux, self._margin_s = mux, margin_s
        self._held: list[Packet] = []
        self._until_s = -math.inf
        self._cut = 0  # in the packets' ticks

    def note_find(self, seconds: float) -> None:
        self._until_s = seconds + self._margin_s

    def mux(self, packets: Iterable[Packet]) -> None:
        for packet in packets:
            self._held.append(packet)
            if _seconds(packet) <= self._until_s:
                self._pass_on()
            else:
                self._drop_before(_seconds(packet) - self._margin_s)

    def _drop_before(self, seconds: float) -> None:
        start = max(
            (n for n, each in enumerate(self._held) if each.is_keyframe and _seconds(each) <= seconds), default=0
        )
        self._cut += (self._held[start].pts or 0) - (self._held[0].pts or 0)
        del self._held[:start]

    def _pass_on(self) -> None:
        packets, self._held = self._held, []
        for packet in packets:
            packet.pts = packet.dts = (packet.pts or 0) - self._cut
        self._mux(packets)


def _seconds(packet: Packet) -> float:
    return float((packet.pts or 0) * (packet.time_base or 0))
