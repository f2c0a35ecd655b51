"""A Jetson's camera port and video decoder, which only GStreamer reaches."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from rsedge.errors import InputError
from rsedge.sources.gstreamer import GstPipeline, has_element
from rsedge.sources.source import DecodedFrame

logger = logging.getLogger(__name__)

T = TypeVar("T")

_RELEASE_FILE = Path("/etc/nv_tegra_release")
_HARDWARE_CODECS = ("h264", "hevc", "vp9")
_OUT_OF_DEVICE_MEMORY = ["nvvidconv", "!", "video/x-raw,format=I420"]
# decodebin takes the decoder of the highest rank, which on a Jetson is nvv4l2decoder.
_DECODE = ["decodebin", "!", *_OUT_OF_DEVICE_MEMORY]


@cache
def has_decoder() -> bool:
    wanted = os.environ.get("RSEDGE_DECODER") != "software"
    return wanted and _RELEASE_FILE.exists() and has_element("nvv4l2decoder")


def can_decode(codec: str) -> bool:
    return codec in _HARDWARE_CODECS and has_decoder()


def camera_pipeline(sensor: int) -> list[str]:
    mode = "video/x-raw(memory:NVMM),width=1920,height=1080,framerate=30/1"
    return ["nvarguscamerasrc", f"sensor-id={sensor}", "!", mode, "!", *_OUT_OF_DEVICE_MEMORY]


def rtsp_pipeline(address: str) -> list[str]:
    # Escaped, so that nothing in the address is read as pipeline syntax.
    location = quote(address, safe="%/:?&=@[]+,;$*")
    source = ["rtspsrc", f"location={location}", "protocols=tcp", "latency=100"]
    return [*source, "!", "application/x-rtp,media=video", "!", *_DECODE]


def decode_file(path: Path) -> Iterator[DecodedFrame]:
    # The file comes as standard input, so that its name never meets GStreamer's parser.
    with path.open("rb") as file:
        return GstPipeline(["filesrc", "location=/dev/stdin", "!", *_DECODE], stdin=file).pictures()


def with_fallback(name: str, hardware: Iterator[T], software: Iterable[T]) -> Generator[T, None, None]:
    """The hardware's pictures. If it gives none and the CPU does, those, with a warning."""
    try:
        first = next(hardware)
    except InputError as error:
        refusal = str(error)
    else:
        yield first
        yield from hardware
        return
    for count, picture in enumerate(software):
        if not count:
            logger.warning("The hardware decoder refused %s, so the CPU decodes it: %s", name, refusal)
        yield picture
