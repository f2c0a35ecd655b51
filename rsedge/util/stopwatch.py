"""Timing the stages of one frame."""

import time
from collections import defaultdict


class Stopwatch:
    def __init__(self) -> None:
        self.laps_ms: defaultdict[str, float] = defaultdict(float)
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Add the time since the last lap to the stage."""
        now = time.perf_counter()
        self.laps_ms[stage] += (now - self._last) * 1000
        self._last = now
