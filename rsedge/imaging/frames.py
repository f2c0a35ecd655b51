"""A frame on its way from a source."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rsedge.errors import InputError
from rsedge.imaging.letterbox import to_bgr
from rsedge.structures.pixels import DeviceImage, Image, Pixels, Yuv420


class Raster(ABC):
    """A picture that may be too large for memory, read a window at a time."""

    @abstractmethod
    def read(self, window: tuple[int, int, int, int], hw: tuple[int, int] | None = None) -> Image | None:
        """The window (x, y, width, height), scaled to `hw` if given. None if it holds no data."""

    @abstractmethod
    def overview(self) -> Image:
        """All of it, shrunk where it is too large to look at."""


class Klv(NamedTuple):
    """The data stream beside a video. A live frame brings its latest packets, and a file is read for them apart."""

    time: float = 0.0  # the frame's, on the packets' clock
    packets: tuple[tuple[float, bytes], ...] = ()


@dataclass(frozen=True, eq=False)
class Frame:
    index: int  # counted from 0 over the whole source; a live source skips the numbers of dropped frames
    time: float  # seconds from the start of the video or stream; 0 for a still
    source: str  # the file's path or the stream's address, without any password
    width: int
    height: int
    pixels: Pixels | Raster
    still: bool = False  # a photograph or a scene, as against a frame of video
    captured_at: float | None = None  # Unix time, for live sources
    pixel_aspect: float = 1.0  # a pixel's width over its height
    damaged: bool = False  # part of the picture was lost, and the decoder made it up
    klv: Klv | None = None
    file: Path | None = None  # where `source` cannot spell it, because its name is not Unicode

    @property
    def path(self) -> Path:
        """The file to read tags and subtitles from, if `source` is one."""
        return self.file or Path(self.source)

    @property
    def display_hw(self) -> tuple[int, int]:
        """The size at which its pixels are square."""
        return round(self.height / min(1, self.pixel_aspect)), round(self.width * max(1, self.pixel_aspect))

    @cached_property
    def image(self) -> Image:
        """The upright picture as BGR. That of a very large raster is smaller than `width` by `height`."""
        pixels = self.host_pixels
        return pixels.overview() if isinstance(pixels, Raster) else to_bgr(pixels)

    @cached_property
    def host_pixels(self) -> Image | Yuv420 | Raster:
        """`pixels`, downloaded on first use if the frame was decoded on a GPU."""
        if not isinstance(self.pixels, DeviceImage):
            return self.pixels
        if self.pixels.download is None:
            raise InputError("This frame is in GPU memory, so it has no image on the host. Use your own copy of it")
        return self.pixels.download()
