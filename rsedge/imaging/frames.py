"""A frame on its way from a source, and the result that it becomes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from rsedge.imaging.letterbox import to_bgr
from rsedge.structures.detections import Detections
from rsedge.structures.pixels import Image, Yuv420


class Raster(ABC):
    """A picture that may be too large for memory, read a window at a time."""

    @abstractmethod
    def read(self, window: tuple[int, int, int, int], hw: tuple[int, int] | None = None) -> Image | None:
        """The window (x, y, width, height), scaled to `hw` if given. None if it holds no data."""

    @abstractmethod
    def overview(self) -> Image:
        """All of it, shrunk where it is too large to look at."""


@dataclass(frozen=True, eq=False)
class Frame:
    index: int  # counted from 0 over the whole source; a live source skips the numbers of dropped frames
    time: float  # seconds from the start of the video or stream; 0 for a still
    source: str  # the file's path or the stream's address, without any password
    width: int
    height: int
    pixels: Image | Yuv420 | Raster
    still: bool = False  # a photograph or a scene, as against a frame of video
    captured_at: float | None = None  # Unix time, for live sources

    @cached_property
    def image(self) -> Image:
        """The upright picture as BGR. That of a very large raster is smaller than `width` by `height`."""
        return self.pixels.overview() if isinstance(self.pixels, Raster) else to_bgr(self.pixels)


@dataclass(frozen=True, eq=False)
class Result:
    frame: Frame
    detections: Detections
    class_names: tuple[str, ...]
    tiles: int = 0  # how many tiles the picture was cut into; 0 if it was seen whole

    @property
    def image(self) -> Image:
        return self.frame.image

    @property
    def time(self) -> float:
        return self.frame.time
