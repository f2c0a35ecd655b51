"""Relating a device's time since boot to another clock, from messages that arrive late and in bursts."""

import math

_WINDOW_S = 10.0
_NEIGHBOURS = range(-2, 3)  # crystals drift apart by a millisecond or two over so many windows


class BootClock:
    """No message arrives before it was sent, so the one that came quickest shows the offset best."""

    def __init__(self, keep_s: float = math.inf) -> None:
        self._offsets: dict[int, float] = {}  # the least in each window of the other clock
        self._keep = keep_s / _WINDOW_S + len(_NEIGHBOURS)
        self.last_boot_s = -math.inf
        self.span = math.inf, -math.inf  # on the other clock

    def add(self, boot_s: float, arrival: float) -> None:
        window = int(arrival // _WINDOW_S)
        self._offsets[window] = min(self._offsets.get(window, math.inf), arrival - boot_s)
        if len(self._offsets) > self._keep:
            del self._offsets[next(iter(self._offsets))]
        self.last_boot_s = max(self.last_boot_s, boot_s)
        self.span = min(self.span[0], arrival), max(self.span[1], arrival)

    def offset_at(self, time: float) -> float:
        """The other clock's time less the device's. Infinite where nothing was heard."""
        window, offsets = int(time // _WINDOW_S), self._offsets
        return min([offsets.get(window + step, math.inf) for step in _NEIGHBOURS])
