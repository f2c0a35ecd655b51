"""Decoding a video file with NVDEC, through FFmpeg, into GPU memory that the letterbox kernel reads as it lies."""

import logging
import os
import weakref
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.packet import Packet
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from av.video.stream import VideoStream

from rsedge.cuda.capture import no_capture
from rsedge.cuda.context import Gpu, current_context
from rsedge.sources.decoding import demux, is_mirrored, open_file, planes_of
from rsedge.structures.pixels import DeviceImage, Yuv420

logger = logging.getLogger(__name__)

_CODECS = ("h264", "hevc", "vp9")  # their standards fix every pixel, so both decoders give the same
_MAX_TRIAL_PACKETS = 8
_MAX_ON_GPU = 32  # a caller who keeps more results than this would fill the GPU's memory

_on_gpu: weakref.WeakSet[DeviceImage] = weakref.WeakSet()


def open_decoder(path: Path, stream: VideoStream, gpu: Gpu) -> VideoCodecContext | None:
    """NVDEC for a stream of the file that has not been decoded yet, if its first frame is the software decoder's."""
    wanted = os.environ.get("RSEDGE_DECODER") != "software" and not gpu.integrated  # a Jetson has its own way
    keeps_frames_on_gpu = hasattr(VideoFrame, "sw_format")  # from PyAV 18 on
    if not (wanted and keeps_frames_on_gpu and stream.codec_context.name in _CODECS and path.is_file()):
        return None
    try:
        with open_file(path) as trial:
            ours = (packet for packet in demux(trial) if packet.stream_index == stream.index)
            opening = [*islice(ours, _MAX_TRIAL_PACKETS), None]
            expected = _first_frame(cast(VideoStream, trial.streams[stream.index]).codec_context, opening)
            if not (expected and _suits(expected)):
                return None
            with current_context(gpu), no_capture():
                hardware = _open(stream.codec_context, gpu)
                found = _first_frame(hardware, opening)
                if found and is_nv12_on_gpu(found) and _same_pixels(download(found), expected):
                    return hardware
        _say_once("it does not give the software decoder's first frame")
    except av.FFmpegError as error:
        _say_once(error.strerror)
    return None


def is_nv12_on_gpu(frame: VideoFrame) -> bool:
    """FFmpeg goes back to software frames by itself where the stream changes to something that NVDEC lacks."""
    if frame.format.name != "cuda" or frame.sw_format is None or frame.sw_format.name != "nv12":
        return False
    luma, chroma = frame.planes
    return luma.line_size == chroma.line_size and frame.width % 2 == frame.height % 2 == 0


def pixels_on_gpu(frame: VideoFrame) -> DeviceImage | Yuv420:
    """FFmpeg has copied the frame out of the decoder, on the default stream, into memory that `frame` owns."""
    if len(_on_gpu) >= _MAX_ON_GPU:
        return download(frame)
    luma, chroma = frame.planes
    image = DeviceImage(
        luma.buffer_ptr,
        (frame.height, frame.width),
        luma.line_size,
        nv12=True,
        owner=frame,
        chroma=chroma.buffer_ptr,
        download=partial(download, frame),
        **_colours(frame),
    )
    _on_gpu.add(image)
    return image


def download(frame: VideoFrame) -> Yuv420:
    luma, chroma = VideoReformatter().reformat(frame, format="nv12").planes
    y, uv = (
        np.ndarray((plane.height, frame.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
        for plane in (luma, chroma)
    )
    return Yuv420(y, uv[:, 0::2], uv[:, 1::2], **_colours(frame))


def _open(software: VideoCodecContext, gpu: Gpu) -> VideoCodecContext:
    from av.codec.hwaccel import HWAccel

    # FFmpeg refuses a primary context that is active with other flags than its own, but takes the current one as it is.
    options: dict[str, object] = {"primary_ctx": "0", "current_ctx": "1"}
    accelerator = HWAccel("cuda", str(gpu.index), allow_software_fallback=True, options=options, is_hw_owned=True)
    hardware = av.CodecContext.create(software.name, "r", accelerator)
    assert isinstance(hardware, VideoCodecContext)
    hardware.extradata = software.extradata
    hardware.colorspace, hardware.color_range = software.colorspace, software.color_range  # the container may say
    hardware.options = dict(software.options)
    return hardware


def _first_frame(decoder: VideoCodecContext, packets: list[Packet | None]) -> VideoFrame | None:
    """The decoder is left ready to start again. Damage is for the real pass to report."""
    try:
        return next((frame for packet in packets for frame in decoder.decode(packet)), None)
    except av.FFmpegError:
        return None
    finally:
        decoder.flush_buffers()


def _suits(frame: VideoFrame) -> bool:
    """The kernel does not turn or deinterlace a frame, or read 10 bits."""
    is_even = frame.width % 2 == frame.height % 2 == 0
    is_plain = not (frame.rotation or is_mirrored(frame) or frame.interlaced_frame)
    return is_even and is_plain and frame.format.name in ("yuv420p", "yuvj420p")


def _same_pixels(found: Yuv420, expected: VideoFrame) -> bool:
    same_colours = _colours(expected) == {"bt709": found.bt709, "full_range": found.full_range}
    return same_colours and all(map(np.array_equal, (found.y, found.u, found.v), planes_of(expected)))


def _colours(frame: VideoFrame) -> dict[str, Any]:
    return {"bt709": frame.colorspace == Colorspace.ITU709, "full_range": frame.color_range == ColorRange.JPEG}


@cache
def _say_once(cause: str) -> None:
    logger.info("NVDEC cannot be used (%s), so the CPU decodes. A container needs the 'video' driver capability", cause)
