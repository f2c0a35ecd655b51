"""A ground station's telemetry log: each MAVLink packet, after the time at which it arrived."""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rsedge.errors import InputError
from rsedge.telemetry.aircraft import MESSAGES
from rsedge.telemetry.dialect import mavlink

MAX_BYTES = 2**30
# Microseconds since 1970 in eight bytes, of which the first is 0 for some centuries, and then a packet's header.
_ENTRY = re.compile(rb"\0.{7}(?:\xfe.{5}|\xfd.{9})", re.DOTALL)
_WANTED = {getattr(mavlink, f"MAVLINK_MSG_ID_{kind}") for kind in MESSAGES}
_CHECKSUM_BYTES, _SIGNATURE_BYTES = 2, 13


def read_tlog(path: Path) -> Iterator[tuple[Any, float]]:
    """The messages that bear on poses, with their Unix times. Reading goes on behind any damage."""
    if not 0 < path.stat().st_size <= MAX_BYTES:
        raise InputError(f"{path} is empty, or over the limit of {MAX_BYTES // 2**30} GB. Is it the flight's .tlog?")
    reader, at = mavlink.MAVLink(None), 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
        while entry := _ENTRY.search(log, at):
            start, header = entry.start(), entry[0][8:]
            is_v2 = header[0] == mavlink.PROTOCOL_MARKER_V2
            at = entry.end() + header[1] + _CHECKSUM_BYTES + (is_v2 and header[2] & 1) * _SIGNATURE_BYTES
            if int.from_bytes(header[7:] if is_v2 else header[5:], "little") in _WANTED:
                try:
                    yield reader.decode(bytearray(log[start + 8 : at])), int.from_bytes(entry[0][:8], "big") / 1e6
                except mavlink.MAVError:
                    at = start + 1
            elif not _ENTRY.match(log, at):  # damage only looked like an entry
                at = start + 1
