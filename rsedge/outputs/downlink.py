"""The annotated video, sent on as H.264 to a ground station."""

import logging
import time
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple
from urllib.parse import urlsplit

import av
import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError
from rsedge.outputs.drawing import annotated_frame
from rsedge.outputs.encoding import H264Stream, video_size
from rsedge.outputs.result import Result
from rsedge.outputs.sidecar import Sidecar, received, tell_parent
from rsedge.sources.names import normalized, public_name, redact

logger = logging.getLogger(__name__)

_MAX_SIDE = 1920
_FPS = 30
_RETRY_S = 1.0
_KEY_FRAME_INTERVAL_S = 1.0  # the longest that a viewer waits after joining, or after a lost packet
_UP = "up"
_MUXERS = {
    "rtsp": ("rtsp", {"rtsp_transport": "tcp", "timeout": "3000000"}),
    "udp": ("mpegts", {"pkt_size": "1316", "flush_packets": "1", "omit_video_pes_length": "0", "max_delay": "0"}),
    "rtp": ("rtp", {"pkt_size": "1200"}),
}
_ENCODER = {"maxrate": "6M", "bufsize": "2M", "forced-idr": "1"}


class _Shot(NamedTuple):
    planes: NDArray[np.uint8]
    colorspace: int
    color_range: int

    def frame(self) -> av.VideoFrame:
        frame = av.VideoFrame.from_ndarray(self.planes, format="yuv420p")
        frame.colorspace, frame.color_range = self.colorspace, self.color_range
        return frame


class Downlink:
    """Never holds detection up: it skips frames when the link is slow, and reconnects when it is lost."""

    def __init__(self, address: str) -> None:
        self._name = public_name(address)
        address = normalized(address)
        parts = urlsplit(address)
        if parts.scheme not in _MUXERS or not parts.hostname or not (parts.port or parts.scheme == "rtsp"):
            raise InputError(f"Cannot send to {self._name}. Use rtsp://host/path, udp://host:port or rtp://host:port")
        self._hw: tuple[int, int] | None = None
        self._is_up: bool | None = None
        self._sidecar = Sidecar(__name__, address, self._render, self._on_message)

    def write(self, result: Result) -> None:
        self._sidecar.write(result)

    def close(self) -> None:
        self._sidecar.close()

    def _render(self, result: Result) -> _Shot:
        self._hw = self._hw or video_size(result.frame, _MAX_SIDE)
        frame = annotated_frame(result, self._hw)
        return _Shot(np.asarray(frame.to_ndarray(), np.uint8), frame.colorspace, frame.color_range)

    def _on_message(self, message: str) -> None:
        was_up, self._is_up = self._is_up, message == _UP
        if self._is_up:
            logger.info("Sending video to %s", self._name)
        elif was_up is not False:
            logger.warning("Cannot send to %s (%s). Detection goes on, and so do the attempts", self._name, message)


def main() -> None:
    """The sidecar's process."""
    messages = received()
    address, retry_at = next(messages, ""), 0.0
    for shot in messages:
        if time.monotonic() < retry_at:
            continue
        try:
            _send(address, chain([shot], messages))
        except (av.FFmpegError, OSError) as error:
            tell_parent(redact(error.strerror or "the link failed"))
            retry_at = time.monotonic() + _RETRY_S


def _send(address: str, shots: Iterator[_Shot]) -> None:
    muxer, options = _MUXERS[urlsplit(address).scheme]
    with av.open(address, "w", format=muxer, container_options=options) as container:
        stream, start, key_due = None, time.monotonic(), 0.0
        for count, shot in enumerate(_paced(shots)):
            frame, now = shot.frame(), time.monotonic() - start
            stream = stream or H264Stream(container, frame, _FPS, _ENCODER, live=True)
            if now >= key_due:
                frame.pict_type, key_due = av.video.frame.PictureType.I, now + _KEY_FRAME_INTERVAL_S
            stream.write(frame, now)
            if not count:
                tell_parent(_UP)


def _paced(shots: Iterator[_Shot]) -> Iterator[_Shot]:
    """The encoder shares its bit rate out by the frame, so more than `_FPS` would overload the link."""
    due = 0.0
    for shot in shots:
        if (now := time.monotonic()) >= due:
            due = max(due + 1 / _FPS, now - 1 / _FPS)  # the slack lets a jittery camera at that rate through
            yield shot
