"""The items of MISB ST 0601, the UAS Datalink Local Set, that say where a sensor is and how it points."""

import math
from collections.abc import Iterator
from typing import NamedTuple

KEY = bytes.fromhex("060e2b34020b01010e01030101000000")
_CHECKSUM_TAG = 1
_ABOVE_GROUND_TAG = 113


class _Item(NamedTuple):
    name: str
    size: int
    low: float
    high: float  # an item whose range is even about zero is signed


_METRES = (2, -900, 19000)
_ITEMS = {
    5: _Item("heading", 2, 0, 360),
    6: _Item("pitch", 2, -20, 20),
    7: _Item("roll", 2, -50, 50),
    13: _Item("lat", 4, -90, 90),
    14: _Item("lon", 4, -180, 180),
    15: _Item("altitude", *_METRES),
    16: _Item("fov", 2, 0, 180),
    18: _Item("sensor_azimuth", 4, 0, 360),
    19: _Item("sensor_elevation", 4, -180, 180),
    20: _Item("sensor_roll", 4, 0, 360),
    21: _Item("slant_range", 4, 0, 5e6),
    25: _Item("ground_altitude", *_METRES),  # at the frame's centre
    75: _Item("ellipsoid_height", *_METRES),
    78: _Item("ground_ellipsoid_height", *_METRES),
    90: _Item("full_pitch", 4, -90, 90),
    91: _Item("full_roll", 4, -90, 90),
}


def local_sets(content: bytes) -> Iterator[dict[str, float]]:
    """The items of each set whose checksum holds, in degrees and metres. NaN is for one that is said to be unknown."""
    start = content.find(KEY)
    while start >= 0:
        size, at = _length(content, start + len(KEY))
        if at + size <= len(content) and _checksum_holds(content[start : at + size]):
            yield dict(_items(content[at : at + size]))
        start = content.find(KEY, start + len(KEY))


def _checksum_holds(packet: bytes) -> bool:
    """The last item is the sum of all before its value, as 16-bit words."""
    summed = packet[:-2]
    total = (sum(summed[::2]) << 8) + sum(summed[1::2])
    return summed[-2:] == bytes((_CHECKSUM_TAG, 2)) and total & 0xFFFF == int.from_bytes(packet[-2:], "big")


def _items(body: bytes) -> Iterator[tuple[str, float]]:
    at = tag = 0
    while at < len(body):
        tag, is_continued, at = tag << 7 & 0xFFFFFFF | body[at] & 0x7F, body[at] & 0x80, at + 1
        if is_continued:
            continue
        size, at = _length(body, at)
        value, at = body[at : at + size], at + size
        if tag in _ITEMS:
            yield _ITEMS[tag].name, _scaled(value, _ITEMS[tag])
        elif tag == _ABOVE_GROUND_TAG:
            yield "above_ground", _above_ground(value)
        tag = 0


def _length(content: bytes, at: int) -> tuple[int, int]:
    """A BER length, and where the value starts."""
    first = int.from_bytes(content[at : at + 1], "big")
    end = at + 1 + (first & 0x7F if first & 0x80 else 0)
    return int.from_bytes(content[at + 1 : end], "big") if first & 0x80 else first, end


def _scaled(value: bytes, item: _Item) -> float:
    """An empty value is unknown, and the lowest of a signed one is out of range."""
    if len(value) != item.size:
        return math.nan
    steps = 256**item.size
    if item.low != -item.high:
        return item.low + int.from_bytes(value, "big") * (item.high - item.low) / (steps - 1)
    number = int.from_bytes(value, "big", signed=True)
    return math.nan if number == -steps // 2 else number * 2 * item.high / (steps - 2)


def _above_ground(value: bytes) -> float:
    """ST 1201's IMAPB(-900, 40000), in which a leading 1 marks a special value."""
    return (
        math.nan
        if not 0 < len(value) <= 4 or value[0] & 0x80
        else int.from_bytes(value, "big") * 2.0 ** (17 - 8 * len(value)) - 900
    )
