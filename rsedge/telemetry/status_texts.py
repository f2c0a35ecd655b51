"""Finds as the short texts that a ground station shows its pilot."""

from collections import Counter, deque
from typing import NamedTuple

MAX_BYTES = 50  # STATUSTEXT's field
_MAX_WAITING = 5000
_ONE_BY_ONE_UP_TO = 10  # a longer queue would tell of places that the aircraft has long left


class Sighting(NamedTuple):
    class_name: str
    track: int | None
    lat_lon: tuple[float, float] | None


class StatusTexts:
    """A queue. In a crowd, the commonest class goes in one text, so that a lone person does not wait behind cars."""

    def __init__(self) -> None:
        self._waiting: deque[Sighting] = deque(maxlen=_MAX_WAITING)

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, sighting: Sighting) -> None:
        self._waiting.append(sighting)

    def take(self) -> bytes:
        counts = Counter(each.class_name for each in self._waiting)
        name, count = counts.most_common(1)[0]
        if len(self._waiting) <= _ONE_BY_ONE_UP_TO or count == 1:
            first = self._waiting.popleft()
            return _text("", first.class_name, "" if first.track is None else f" #{first.track}", first.lat_lon)
        last = next(each for each in reversed(self._waiting) if each.class_name == name)
        self._waiting = deque((each for each in self._waiting if each.class_name != name), _MAX_WAITING)
        return _text(f"{count} x ", name, ", last" if last.lat_lon else "", last.lat_lon)


def _text(before: str, name: str, after: str, lat_lon: tuple[float, float] | None) -> bytes:
    """A long name gives way to the position."""
    after += f" {lat_lon[0]:.6f},{lat_lon[1]:.6f}" if lat_lon else ""
    room = MAX_BYTES - len(before) - len(after)
    return (before + name.encode()[:room].decode(errors="ignore") + after).encode()
