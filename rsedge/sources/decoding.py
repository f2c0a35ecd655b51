"""From FFmpeg's containers and frames to upright pictures."""

from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from rsedge.errors import InputError
from rsedge.sources.source import DecodedFrame
from rsedge.structures.pixels import Image, Yuv420

MAX_FRAME_PIXELS = 2**27  # 16K video has a little fewer
_PLANAR_420 = ("yuv420p", "yuvj420p")
# Cameras write their tags in any encoding. PyAV 19, which needs Python 3.12, takes them all and has no such option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


def open_container(address: Any, **settings: Any) -> InputContainer:
    return av.open(address, "r", **_ANY_TAGS, **settings)


def video_stream(container: InputContainer, name: str) -> VideoStream:
    """The main picture among a container's streams, which may include sound, KLV data and a thumbnail."""
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or stream.codec_context is None:
        raise InputError(f"{name} holds no video that can be decoded. Convert it to H.264 or H.265")
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > MAX_FRAME_PIXELS:
        raise InputError(
            f"{name} has frames of {width}x{height}, past the limit of {MAX_FRAME_PIXELS:,} pixels. Scale it down"
        )
    stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}  # the size can change in mid-stream
    return stream


def to_decoded_frame(frame: VideoFrame, reformatter: VideoReformatter) -> DecodedFrame:
    """The frame turned upright. The usual one, 8-bit 4:2:0 with no rotation, is not copied."""
    return DecodedFrame(frame.time, upright(_pixels_of(frame, reformatter), frame.rotation))


def upright(pixels: Image | Yuv420, degrees_anticlockwise: int) -> Image | Yuv420:
    turns = round(degrees_anticlockwise / 90) % 4
    if not turns:
        return pixels
    import cv2

    def turn(plane: NDArray[np.uint8]) -> NDArray[np.uint8]:
        codes = cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE
        return np.asarray(cv2.rotate(plane, codes[turns - 1]))

    if isinstance(pixels, Yuv420):
        return Yuv420(turn(pixels.y), turn(pixels.u), turn(pixels.v), pixels.bt709, pixels.full_range)
    return turn(pixels)


def _pixels_of(frame: VideoFrame, reformatter: VideoReformatter) -> Image | Yuv420:
    form = frame.format
    has_halved_chroma = form.chroma_width(4) == 2
    if not has_halved_chroma or frame.width % 2 or frame.height % 2:
        return np.asarray(reformatter.reformat(frame, format="bgr24").to_ndarray(), np.uint8)
    if form.name not in _PLANAR_420:
        frame = reformatter.reformat(frame, format="yuvj420p" if _is_full_range(frame) else "yuv420p")
    y, u, v = planes_of(frame)
    return Yuv420(y, u, v, bt709=frame.colorspace == Colorspace.ITU709, full_range=_is_full_range(frame))


def planes_of(frame: VideoFrame) -> list[NDArray[np.uint8]]:
    """Views of a planar 8-bit frame's memory, which they keep alive."""
    return [
        np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
        for plane in frame.planes
    ]


def _is_full_range(frame: VideoFrame) -> bool:
    return frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
