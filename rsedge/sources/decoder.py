"""One video stream's packets, as upright pictures that say whether they are damaged."""

import logging

import av
import numpy as np
from av.packet import Packet
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from rsedge.imaging.steady_stretch import SteadyStretch
from rsedge.sources.decoding import deep_planes, deinterlaced, is_mirrored, pixels_of, upright
from rsedge.sources.nal_units import UnitChecker
from rsedge.sources.nvdec import is_nv12_on_gpu, pixels_on_gpu
from rsedge.sources.source import DecodedFrame
from rsedge.structures.pixels import Pixels

logger = logging.getLogger(__name__)

_MAX_DAMAGED_RUN = 300  # a stream that never sends a key frame renews its picture in parts, within so many frames
_MAX_REORDER = 64
# Left to themselves, H.265's decoder drops what it has patched, and Motion JPEG's passes it off as whole.
_OPTIONS = {"hevc": {"flags": "+output_corrupt"}, "mjpeg": {"err_detect": "explode"}}


class Decoder:
    """A frame is damaged if part of it was lost, or if it is built on such a frame: until the next key frame."""

    def __init__(self, stream: VideoStream, *, live: bool = False, times_in_decoding_order: bool = False) -> None:
        self._stream, codec = stream, stream.codec_context
        codec.options = {**codec.options, **_OPTIONS.get(codec.name, {})}
        self.codec = codec  # NVDEC may take its place, before the first packet
        self._times_in_decoding_order = times_in_decoding_order
        has_units = codec.name in ("h264", "hevc")
        self._units = UnitChecker(codec.name, codec.extradata or b"", count_frames=live) if has_units else None
        self._reformatter = VideoReformatter()
        self._stretch = SteadyStretch()
        self._suspects: list[int | None] = []  # the timestamps of packets that are still in the decoder
        self._follows_loss = False
        self._damaged_left = 0
        self._mirrored: bool | None = None  # known from the first whole frame on
        self._has_deinterlaced = False
        self.losses = 0

    def note_loss(self) -> None:
        """Something is missing before the next packet."""
        self.losses += 1
        self._follows_loss = True

    def inspect(self, packet: Packet) -> None:
        has_hole = self._units is not None and self._units.is_damaged(bytes(packet))
        self.losses += has_hole or packet.is_corrupt
        if has_hole or packet.is_corrupt or (self._follows_loss and not packet.is_keyframe):
            self._suspects = [*self._suspects[-_MAX_REORDER:], packet.pts]
        self._follows_loss = False

    def decode(self, packet: Packet | None) -> list[VideoFrame] | None:
        """None for a packet that cannot be decoded. Give None to drain the decoder."""
        if packet is not None:
            self.inspect(packet)
        try:
            frames = self.codec.decode(packet)
        except av.FFmpegError:
            if self._mirrored is not None or packet is None or packet.is_keyframe:  # or it was joined in mid-stream
                self.note_loss()
            return None
        return [frame for frame in frames if self._has_begun(frame)]

    def picture(self, frame: VideoFrame) -> DecodedFrame:
        """The usual frame, 8-bit 4:2:0 with no rotation, is not copied."""
        damaged = self._is_damaged(frame)
        stamp = frame.dts if self._times_in_decoding_order else frame.pts
        time = None if stamp is None or not self._stream.time_base else float(stamp * self._stream.time_base)
        return DecodedFrame(time, self._upright_pixels(frame), self.pixel_aspect(frame.rotation), damaged)

    def pixel_aspect(self, rotation: float) -> float:
        aspect = float(self._stream.sample_aspect_ratio or self._stream.codec_context.sample_aspect_ratio or 1)
        return float(np.clip(1 / aspect if round(rotation / 90) % 2 else aspect, 1 / 8, 8))

    def _upright_pixels(self, frame: VideoFrame) -> Pixels:
        rotation, mirrored, interlaced = frame.rotation, bool(self._mirrored), frame.interlaced_frame
        if frame.format.name == "cuda" and frame.sw_format:
            if is_nv12_on_gpu(frame) and not (rotation or mirrored or interlaced):
                return pixels_on_gpu(frame)
            frame = self._reformatter.reformat(frame, format=frame.sw_format.name)  # the stream has changed
        planes = deep_planes(frame, self._reformatter)
        pixels = pixels_of(frame, self._reformatter) if planes is None else self._stretch.apply(planes)
        if interlaced and not self._has_deinterlaced:
            self._has_deinterlaced = True
            logger.info("This video is interlaced, so each frame is made from its top field")
        return upright(deinterlaced(pixels) if interlaced else pixels, rotation, mirrored=mirrored)

    def _has_begun(self, frame: VideoFrame) -> bool:
        """Frames before the first key frame are built on nothing."""
        if self._mirrored is None and (frame.key_frame or not frame.is_corrupt):
            self._mirrored = is_mirrored(frame)
        return self._mirrored is not None

    def _is_damaged(self, frame: VideoFrame) -> bool:
        if frame.is_corrupt or frame.pts in self._suspects:
            self._suspects = [pts for pts in self._suspects if pts != frame.pts]
            self._damaged_left = _MAX_DAMAGED_RUN
        else:
            self._damaged_left = 0 if frame.key_frame else max(0, self._damaged_left - 1)
        return self._damaged_left > 0
