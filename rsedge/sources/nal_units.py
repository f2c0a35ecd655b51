"""Signs of loss in H.264 and H.265 that their decoders do not report."""

from collections.abc import Iterator

_HOLE = bytes(16)  # a unit never holds three zeros in a row, so these are a lost sector or an unfinished download
_START_CODE = b"\0\0\1"
_SLICE, _IDR_SLICE, _SPS = 1, 5, 7
_FIRST_H265_NON_PICTURE = 32
_PROFILES_WITH_CHROMA_FIELDS = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)


class UnitChecker:
    """Looks at one stream's packets, in order."""

    def __init__(self, codec: str, extradata: bytes, *, count_frames: bool) -> None:
        self._is_h264 = codec == "h264"
        at = 4 if self._is_h264 else 21
        # MP4 and Matroska put a length before each unit, and the others a start code.
        self._length_size = 1 + (extradata[at] & 3) if len(extradata) > at and extradata[0] == 1 else 0
        self._count_frames = count_frames and self._is_h264
        self._number_bits = 0
        self._last_number: int | None = None
        for unit in extradata.split(_START_CODE)[1:] if not self._length_size and self._count_frames else ():
            self._follows_gap(unit)

    def is_damaged(self, packet: bytes) -> bool:
        """Whether it has a hole, or follows a lost frame that it depends on."""
        damaged = False
        for unit in self._units(packet):
            if not unit:
                damaged |= unit is None
            elif unit[0] & 0x1F <= _IDR_SLICE if self._is_h264 else unit[0] >> 1 < _FIRST_H265_NON_PICTURE:
                damaged |= _HOLE in unit.rstrip(b"\0")  # some encoders pad with zeros
            damaged |= self._count_frames and self._follows_gap(unit or b"")
        return damaged

    def _units(self, packet: bytes) -> Iterator[bytes | None]:
        """None for one that is cut short."""
        if not self._length_size:
            yield from packet.split(_START_CODE)[1:]
            return
        end, used = 0, len(packet.rstrip(b"\0"))
        if not used:
            yield None
        while (start := end + self._length_size) < used:
            end = start + int.from_bytes(packet[end:start], "big")
            yield packet[start:end] if end <= len(packet) else None

    def _follows_gap(self, unit: bytes) -> bool:
        """H.264's frame_num goes up by one after each frame that others refer to (H.264, 7.4.3)."""
        kind = unit[0] & 0x1F if unit else 0
        if kind == _SPS:
            self._number_bits = _frame_number_bits(_Bits(unit[1:256]))
        if kind not in (_SLICE, _IDR_SLICE) or not self._number_bits:
            return False
        header = _Bits(unit[1:32])
        header.skip_codes(3)  # the first macroblock, the slice's type and the picture parameter set
        last, self._last_number = self._last_number, header.read(self._number_bits)
        return kind == _SLICE and last is not None and (self._last_number - last) % (1 << self._number_bits) > 1


class _Bits:
    def __init__(self, escaped: bytes) -> None:
        content = escaped.replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(content, "big"), 8 * len(content)

    def read(self, count: int) -> int:
        self._left = max(0, self._left - count)
        value, self._value = divmod(self._value, 1 << self._left)
        return value

    def code(self) -> int:
        """An Exp-Golomb code."""
        return self.read(2 * (self._left - self._value.bit_length()) + 1) - 1

    def skip_codes(self, count: int) -> None:
        for _ in range(count):
            self.code()


def _frame_number_bits(sps: _Bits) -> int:
    """From a sequence parameter set (H.264, 7.3.2.1.1). 0 for the rare one that has more in the way than is read."""
    profile = sps.read(24) >> 16
    sps.skip_codes(1)
    if profile in _PROFILES_WITH_CHROMA_FIELDS:
        has_separate_planes = sps.code() == 3 and sps.read(1)
        sps.skip_codes(2)
        if has_separate_planes or sps.read(2) & 1:  # the second is for scaling lists
            return 0
    bits = sps.code() + 4
    return bits if 4 <= bits <= 16 else 0
