"""From FFmpeg's containers and frames to upright pictures."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.packet import Packet
from av.stream import Disposition, Stream
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from rsedge.errors import InputError
from rsedge.structures.pixels import Image, Yuv420, map_planes

logger = logging.getLogger(__name__)

MAX_FRAME_PIXELS = 2**27  # 16K video has a little fewer
_PLANAR_420 = ("yuv420p", "yuvj420p")
# Cameras write their tags in any encoding. PyAV 19, which needs Python 3.12, takes them all and has no such option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


def open_container(address: Any, **settings: Any) -> InputContainer:
    return av.open(address, "r", **_ANY_TAGS, **settings)


def open_file(path: Path) -> InputContainer:
    """An absolute path is never taken for a protocol, and a playlist in disguise reaches no network."""
    options = {"protocol_whitelist": "file", "resync_size": str(2**31 - 1)}  # MPEG-TS goes on behind any hole
    if path.suffix.lower() == ".avi":
        options["fflags"] = "+sortdts"  # read by the index, or every frame after a hole gets an earlier time
    return open_container(str(path.absolute()), options=options)


def demux(container: InputContainer) -> Iterator[Packet]:
    """The packets of every stream, without the empty ones that PyAV adds at the end."""
    with suppress(IndexError):  # raised in place of those, where damage has looked like a new stream
        yield from (packet for packet in container.demux() if packet.size)


def duration_of(path: Path) -> float:
    """In seconds. 0 where the file does not say."""
    with suppress(av.FFmpegError, OSError), open_file(path) as container:
        return (container.duration or 0) / av.time_base
    return 0.0


def is_klv(stream: Stream | None) -> bool:
    return stream is not None and stream.type == "data" and getattr(stream, "name", None) == "klv"


def seconds_of(packet: Packet) -> float | None:
    """When it is shown."""
    return None if packet.pts is None or not packet.time_base else float(packet.pts * packet.time_base)


def main_video(container: InputContainer) -> VideoStream | None:
    """The largest picture among a container's streams, which may include sound, KLV data, a preview and a cover."""
    best = container.streams.best("video")
    return max(
        _videos(container),
        key=lambda each: (each.codec_context.width * each.codec_context.height, each is best),
        default=None,
    )


def video_stream(container: InputContainer, name: str) -> VideoStream:
    """The main video, checked for decoding. A warning names any others."""
    if (stream := main_video(container)) is None:
        raise InputError(f"{name} holds no video that can be decoded. Convert it to H.264 or H.265")
    if len(moving := _videos(container)) > 1:
        others = ", ".join(_described(each) for each in moving if each is not stream)
        logger.warning("Of the videos in %s, %s is read, and not %s", name, _described(stream), others)
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > MAX_FRAME_PIXELS:
        raise InputError(
            f"{name} has frames of {width}x{height}, past the limit of {MAX_FRAME_PIXELS:,} pixels. Scale it down"
        )
    stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}  # the size can change in mid-stream
    return stream


def upright(pixels: Image | Yuv420, degrees_anticlockwise: float, *, mirrored: bool = False) -> Image | Yuv420:
    """A mirrored picture is turned over from top to bottom first."""
    turns = round(degrees_anticlockwise / 90) % 4
    if not (turns or mirrored):
        return pixels

    def turn(plane: NDArray[np.uint8]) -> NDArray[np.uint8]:
        codes = cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE
        flipped = cv2.flip(plane, 0) if mirrored else plane
        return np.asarray(cv2.rotate(flipped, codes[turns - 1]) if turns else flipped)

    return map_planes(turn, pixels)


def deinterlaced(pixels: Image | Yuv420) -> Image | Yuv420:
    """From the top field alone. FFmpeg's deinterlacers hold a frame back, and a moving camera gains nothing by that."""

    def interpolate(plane: NDArray[np.uint8]) -> NDArray[np.uint8]:
        field = plane[::2]
        whole = np.repeat(field, 2, axis=0)
        whole[1:-1:2] = (field[:-1].astype(np.uint16) + field[1:] + 1) >> 1
        return whole[: len(plane)]

    return map_planes(interpolate, pixels)


def is_mirrored(frame: VideoFrame) -> bool:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return matrix is not None and np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0


def deep_planes(frame: VideoFrame, reformatter: VideoReformatter) -> NDArray[np.uint16] | None:
    """A sensor's counts, as (1, h, w) grey or (3, h, w) blue, green and red. None for a finished picture."""
    form = frame.format
    bits, is_grey = form.components[0].bits, form.name.startswith(("gray", "ya"))
    if bits <= (8 if is_grey else 12) or form.is_bayer:
        return None
    if is_grey:
        return np.asarray(reformatter.reformat(frame, format="gray16le").to_ndarray(), np.uint16)[None]
    if form.name.startswith("yuv") and form.name.endswith("16le"):
        luma, *chroma = planes_of(frame, np.uint16)[:3]
        if all(plane.min() == plane.max() for plane in chroma):  # grey, from an encoder that has no such format
            return luma[None]
    return np.asarray(reformatter.reformat(frame, format="rgb48le").to_ndarray(), np.uint16).transpose(2, 0, 1)[::-1]


def pixels_of(frame: VideoFrame, reformatter: VideoReformatter) -> Image | Yuv420:
    form = frame.format
    has_halved_chroma = form.chroma_width(4) == 2
    if not has_halved_chroma or frame.width % 2 or frame.height % 2:
        return np.asarray(reformatter.reformat(frame, format="bgr24").to_ndarray(), np.uint8)
    if form.name not in _PLANAR_420:
        frame = reformatter.reformat(frame, format="yuvj420p" if _is_full_range(frame) else "yuv420p")
    y, u, v = planes_of(frame)
    return Yuv420(y, u, v, bt709=frame.colorspace == Colorspace.ITU709, full_range=_is_full_range(frame))


def planes_of(frame: VideoFrame, dtype: type[np.unsignedinteger[Any]] = np.uint8) -> list[NDArray[Any]]:
    """Views of a planar frame's memory, which they keep alive."""
    step = np.dtype(dtype).itemsize
    return [
        np.ndarray((plane.height, plane.width), dtype, memoryview(plane), strides=(plane.line_size, step))
        for plane in frame.planes
    ]


def _videos(container: InputContainer) -> list[VideoStream]:
    """Those that can be decoded. A cover counts only where there is nothing else."""
    videos = [each for each in container.streams.video if each.codec_context is not None]
    return [each for each in videos if each.frames != 1 and not each.disposition & Disposition.attached_pic] or videos


def _is_full_range(frame: VideoFrame) -> bool:
    return frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")


def _described(stream: VideoStream) -> str:
    return f"stream {stream.index} ({stream.codec_context.width}x{stream.codec_context.height})"
