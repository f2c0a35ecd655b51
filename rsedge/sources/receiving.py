"""Decoding one connection to a camera or a stream, without falling behind it."""

import logging
import math
import time
from collections import deque
from typing import Any

from av.packet import Packet
from av.video.stream import VideoStream

from rsedge.errors import InputError
from rsedge.imaging.frames import Klv
from rsedge.sources.clock import Hold, StreamClock
from rsedge.sources.decoder import Decoder
from rsedge.sources.decoding import demux, is_klv, open_container, seconds_of, video_stream
from rsedge.sources.live import OPEN_TIMEOUT_S, STALL_S, Connection

logger = logging.getLogger(__name__)

_EXPLAIN_AFTER_S = 3.0
_PARSED_FORMATS, _PARSED_CODECS = ("mpegts", "rtp", "rtsp", "sdp"), ("h264", "hevc", "mpeg2video", "mpeg4")
_KLV_PACKETS = 256  # so that the next frame brings those of the frames that were dropped
_PROBE_BRIEFLY = {"analyzeduration": "200000", "fpsprobesize": "0"}
# Decoding in several threads holds a frame back for each, which only large frames are worth.
_ONE_THREAD_PIXELS, _THREADS = 1920 * 1088, 4
_BEHIND_S, _CAUGHT_UP_S, _MAX_SKIP_S = 1.0, 0.25, 2.0


def receive(
    address: Any, name: str, options: dict[str, str], form: str | None = None, open_ended: bool | None = None
) -> Connection:
    """Pictures from whatever FFmpeg opens at `address`, until the link fails.

    `open_ended` says that it is MPEG-TS whose frames do not state their length, as is usual.
    """
    timeout = OPEN_TIMEOUT_S, STALL_S
    with open_container(address, format=form, options=_PROBE_BRIEFLY | options, timeout=timeout) as container:
        if container.duration and str(address).startswith("http"):  # as live video it would lose frames, and repeat
            raise InputError(f"{name} is a recording, not a live stream. Download it, and give the file")
        if not container.streams.video:
            raise ConnectionError("it carries no video")
        stream = video_stream(container, name)
        if stream.codec_context.width * stream.codec_context.height > _ONE_THREAD_PIXELS:
            stream.codec_context.thread_type, stream.codec_context.thread_count = "FRAME", _THREADS
        backlog, decoder = Backlog(), Decoder(stream, live=True)
        klv = deque[tuple[float, bytes]](maxlen=_KLV_PACKETS) if any(map(is_klv, container.streams)) else None
        is_parsed = container.format.name in _PARSED_FORMATS and stream.codec_context.name in _PARSED_CODECS
        hold = Hold(is_parsed + (container.format.name == "mpegts" if open_ended is None else open_ended))
        last_video, video_time = time.monotonic(), 0.0
        explain_at = last_video + _EXPLAIN_AFTER_S
        for packet in demux(container):
            now = time.monotonic()
            # A read that times out still gives the packet that it held, and data can go on without the picture.
            if now - last_video > STALL_S:
                raise TimeoutError
            if klv is not None and is_klv(packet.stream):
                klv.append((seconds_of(packet) or video_time, bytes(packet)))
            if packet.stream_index != stream.index:
                continue
            last_video, video_time = now, seconds_of(packet) or video_time
            hold.note(_seconds(packet) or video_time, video_time)  # FFmpeg's first few have no time of decoding
            if backlog.should_skip(_seconds(packet), packet.is_keyframe, now):
                decoder.note_loss()
                yield None
            elif (frames := decoder.decode(packet)) is None:
                yield None
            elif frames:
                explain_at = math.inf
                for picture in map(decoder.picture, frames):
                    data = None if klv is None else Klv(picture.time or video_time, tuple(klv))
                    yield picture._replace(klv=data, held_s=hold.of(picture.time))
            if now > explain_at:
                explain_at = math.inf
                logger.warning("%s sends video, but %s. Still listening", name, _why_undecoded(stream))
    raise ConnectionError("the stream ended")


class Backlog:
    """Where decoding is slower than the camera, packets pile up in the socket. This skips to a fresh key frame."""

    def __init__(self) -> None:
        self._clock = StreamClock()
        self._behind_since: float | None = None
        self._skipping_since: float | None = None

    def should_skip(self, stream_time: float | None, is_key: bool, now: float) -> bool:
        lag = self._clock.lag(stream_time, now)
        if self._skipping_since is None:
            # The burst after a hiccup of the link clears by itself, so the lag must last.
            self._behind_since = (self._behind_since or now) if lag > _BEHIND_S else None
            if self._behind_since and now - self._behind_since > _BEHIND_S:
                self._skipping_since = now
        elif is_key and lag < _CAUGHT_UP_S:
            self._behind_since = self._skipping_since = None
        elif now - self._skipping_since > _MAX_SKIP_S:
            self._clock.forgive()  # what skipping could not fix is the camera's clock
            self._behind_since = self._skipping_since = None
        return self._skipping_since is not None


def _seconds(packet: Packet) -> float | None:
    return None if packet.dts is None else packet.dts * float(packet.time_base)


def _why_undecoded(stream: VideoStream) -> str:
    if stream.codec_context.width:
        return "no key frame has come yet. Have the sender make one every second or two"
    return (
        f"not the parameter sets (SPS and PPS) that {stream.codec_context.name} needs. Have the sender repeat them, as "
        "rtph264pay config-interval=1 does, or give its .sdp file as the source, as you must for another codec"
    )
