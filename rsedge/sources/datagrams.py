"""Video sent to a UDP port. Ground stations mean either MPEG-TS or bare RTP by that, so it is looked at first."""

import errno
import io
import ipaddress
import re
import socket
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from urllib.parse import urlsplit

from rsedge.errors import InputError
from rsedge.sources.live import STALL_S, Connection
from rsedge.sources.receiving import receive

_RECEIVE_BUFFER = {"buffer_size": str(4 << 20)}  # a key frame arrives as one burst
DESCRIBED_STREAM = {"protocol_whitelist": "file,udp,rtp", **_RECEIVE_BUFFER}
_RTP_VERSION = 2
_RTCP_TYPES = range(192, 224)  # reports, which some senders mix in with the video
_MPEG_TS_PAYLOAD = 33
_VIDEO_START, _MAX_PEEKED = re.compile(rb"\x00\x00\x01[\xe0-\xef](..)", re.DOTALL), 500
_H265_UNIT_TYPES = {0, 1, 19, 20, 21, 32, 33, 34, 39, 48, 49}


def receive_datagrams(address: str, name: str) -> Connection:
    parts = urlsplit(address)
    if not parts.port:
        raise InputError(f"{name} has no port. Name the address to listen on, as in udp://0.0.0.0:5600")
    host = socket.gethostbyname(parts.hostname or "0.0.0.0")
    is_group = ipaddress.ip_address(host).is_multicast
    with closing(_packets(host, parts.port, is_group, name)) as packets:
        packet = next(packets)
        is_ts = not is_rtp(packet) or packet[1] & 0x7F == _MPEG_TS_PAYLOAD
        open_ended = is_ts and _is_open_ended(packets)
    # Without this FFmpeg listens on every interface, whatever the address says.
    where = {} if is_group else {"localaddr": host}
    if not is_rtp(packet):
        options = _RECEIVE_BUFFER | where | {"overrun_nonfatal": "1"}
        yield from receive(f"udp://{host}:{parts.port}?{parts.query}", name, options, open_ended=open_ended)
    else:
        description = io.BytesIO(describe_rtp(packet, host, parts.port).encode())
        yield from receive(description, name, DESCRIBED_STREAM | where, "sdp", open_ended)


def is_rtp(packet: bytes) -> bool:
    return len(packet) > 13 and packet[0] >> 6 == _RTP_VERSION


def describe_rtp(packet: bytes, host: str, port: int) -> str:
    """The session description that a bare RTP stream lacks, worked out from one of its packets."""
    payload_type = packet[1] & 0x7F
    description = f"v=0\nc=IN IP4 {host}\nm=video {port} RTP/AVP {payload_type}\n"
    if payload_type <= _MPEG_TS_PAYLOAD:  # the low numbers stand for fixed formats
        return description
    start = 12 + 4 * (packet[0] & 0x0F)
    if packet[0] & 0x10:  # a header extension, with its length in words
        start += 4 + 4 * int.from_bytes(packet[start + 2 : start + 4], "big")
    unit = packet[start : start + 2]
    # H.265's unit header is two bytes, the second of them 1 in a stream of one layer.
    is_h265 = unit[1:] == b"\x01" and not unit[0] & 1 and unit[0] >> 1 in _H265_UNIT_TYPES
    return description + f"a=rtpmap:{payload_type} {'H265' if is_h265 else 'H264'}/90000\n"


def _is_open_ended(packets: Iterator[bytes]) -> bool:
    """Whether MPEG-TS gives its frames no length. Some senders give one to all but the large ones."""
    lengths = (found[1] for packet in islice(packets, _MAX_PEEKED) for found in _VIDEO_START.finditer(packet))
    return set(islice(lengths, 2)) <= {bytes(2)}


def _packets(host: str, port: int, is_group: bool, name: str) -> Generator[bytes, None, None]:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.settimeout(STALL_S)
        if is_group:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton(host) + bytes(4))
        try:
            listener.bind((host, port))
        except OSError as error:
            elsewhere = error.errno == errno.EADDRNOTAVAIL
            fix = "Name an address of this machine, or 0.0.0.0" if elsewhere else "Free the port, or choose another"
            raise InputError(f"Cannot listen on {name}: {error.strerror}. {fix}") from None
        while True:
            packet = listener.recv(1 << 16)
            if not (is_rtp(packet) and packet[1] in _RTCP_TYPES):
                yield packet
