"""Values that were sampled now and then, at any moment between."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import TypeAlias

Values: TypeAlias = tuple[float, ...]

MAX_GAP_S = 1.25  # a sample a second is enough, and across a longer silence the path is unknown
_SAME_MOMENT_S = 0.05
_MIN_REACH_S, _MAX_REACH_S = 0.3, 1.0


class Series:
    """`tolerances` are the errors in each value that a prediction may be expected to have."""

    tolerances: Values = (0.1,)

    def __init__(self, keep_s: float = math.inf) -> None:
        self.times: list[float] = []
        self.values: list[Values] = []
        self.max_gap_s = MAX_GAP_S
        self._keep_s = keep_s

    def add(self, time: float, values: Sequence[float]) -> None:
        """A sample that is no later than the last is a repeat, or has been overtaken."""
        if self.times and time <= self.times[-1]:
            return
        self.values.append(self._next_to(self.values[-1], values) if self.values else tuple(values))
        self.times.append(time)
        if time - self.times[0] > 2 * self._keep_s:
            old = bisect_left(self.times, time - self._keep_s)
            del self.times[:old], self.values[:old]

    def allow_usual_gaps(self) -> None:
        """A log that was written less often than once a second has no hole between each two samples."""
        steps = sorted(later - earlier for earlier, later in zip(self.times, self.times[1:], strict=False))
        self.max_gap_s = max(MAX_GAP_S, 1.5 * steps[len(steps) // 2] if steps else 0)

    def at(self, time: float) -> Values | None:
        """Interpolated. None outside the samples, and in a hole."""
        times = self.times
        after = bisect_left(times, time)
        if 0 < after < len(times) and times[after] - times[after - 1] <= self.max_gap_s:
            return self._on_line(after, time)
        for near in (after, after - 1):
            if 0 <= near < len(times) and abs(times[near] - time) <= _SAME_MOMENT_S:
                after = min(max(near, 1), len(times) - 1)
                return self._on_line(after, time) if near in (0, len(times) - 1) and after else self.values[near]
        return None

    def predicted(self, time: float, leniency: float = 1.0) -> Values | None:
        """As `at`, and a little past the last sample too, where the last three show that a straight line will do."""
        if len(self.times) < 3 or time <= self.times[-1] + _SAME_MOMENT_S:
            return self.at(time)
        (first, second, third), ahead = self.times[-3:], time - self.times[-1]
        step, step_before = third - second, second - first
        if ahead > min(max(1.2 * step, _MIN_REACH_S), _MAX_REACH_S) or max(step, step_before) > self.max_gap_s:
            return None
        weight = ahead * (ahead + step) / (third - first) / leniency
        for a, b, c, tolerance in zip(*self.values[-3:], self.tolerances, strict=True):
            if abs((c - b) / step - (b - a) / step_before) * weight > tolerance:
                return None
        return self._on_line(len(self.times) - 1, time)

    def _on_line(self, later: int, time: float) -> Values:
        share = (time - self.times[later - 1]) / (self.times[later] - self.times[later - 1])
        return tuple([a + share * (b - a) for a, b in zip(self.values[later - 1], self.values[later], strict=True)])

    def _next_to(self, last: Values, values: Sequence[float]) -> Values:
        """The same values, written so that the straight line from `last` is the short way."""
        return tuple(values)


class Positions(Series):
    """Latitude, longitude, height and altitude. The last two are NaN where they are unknown."""

    tolerances = (2.5e-6, 2.5e-6, 0.25, math.inf)  # a quarter of a metre

    def _next_to(self, last: Values, values: Sequence[float]) -> Values:
        return values[0], last[1] + math.remainder(values[1] - last[1], 360), *values[2:]


class Attitudes(Series):
    """Unit quaternions."""

    tolerances = (math.radians(0.2) / 2,) * 4

    def _next_to(self, last: Values, values: Sequence[float]) -> Values:
        is_opposite = sum(a * b for a, b in zip(last, values, strict=True)) < 0
        return tuple(-value for value in values) if is_opposite else tuple(values)


def is_fix(lat: float, lon: float) -> bool:
    """Zero for both is what aircraft write before they have one."""
    return abs(lat) <= 90 and abs(lon) <= 180 and bool(lat or lon)


def position_fields(position: Values) -> dict[str, float]:
    lat, lon, height, altitude = position
    fields = {"lat": lat, "lon": math.remainder(lon, 360), "height": height, "altitude": altitude}
    return {name: value for name, value in fields.items() if math.isfinite(value)}
