"""What all sources have in common."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from rsedge.cuda.context import Gpu
from rsedge.errors import InputError
from rsedge.imaging.frames import Frame, Klv
from rsedge.sources.names import public_name
from rsedge.structures.pixels import Pixels, size_of

logger = logging.getLogger(__name__)

Link: TypeAlias = Literal["connecting", "up", "reconnecting", "closed"]


class DecodedFrame(NamedTuple):
    """A decoded frame, not yet numbered."""

    time: float | None  # seconds on the stream's own clock
    pixels: Pixels
    pixel_aspect: float = 1.0
    damaged: bool = False
    klv: Klv | None = None
    held_s: float = 0.0  # how long a live frame, when it had all arrived, waited for the next ones


class Source(ABC):
    """Frames, to be iterated once, from any thread. They stay valid after the source has moved on."""

    live = False  # a live source gives its newest frame; any other gives every frame
    length: int | None = None  # how many frames to expect, where that is known
    fps: float | None = None  # the nominal frame rate of a video file
    held_s = 0.0  # the part of a live frame's age that FFmpeg adds, however quickly the frame is taken
    paths: Sequence[Path] = ()  # the files that are read
    gpu: Gpu | None = None  # set it before iterating, to let video files be decoded into that GPU's memory
    bands: Sequence[int] | None = None  # which to read of multi-band files. It too may be set before iterating

    def __init__(self, name: str) -> None:
        self.name = public_name(name)
        self.dropped = 0  # live frames that a newer one replaced before anybody asked for them
        self.outages = 0  # times that a live source was lost
        self.problems: list[str] = []  # input that could not be read, a line each
        self.closed = False

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...

    @property
    def is_repeatable(self) -> bool:
        """Whether a second run could give the same frames, as it cannot for a camera or a pipe."""
        return not self.live and not any(path.is_fifo() for path in self.paths)

    @property
    def link(self) -> Link:
        return "closed" if self.closed else "up"

    def close(self) -> None:
        """End the iteration, even one that waits in another thread. Safe to call twice."""
        self.closed = True

    def on_error(self, error: InputError | OSError) -> None:
        """Note that one of several files cannot be read, so that the rest go on. A lone file's error is raised."""
        if len(self.paths) <= 1:
            raise error
        self._report_problem(str(error))

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _report_problem(self, problem: str) -> None:
        self.problems.append(problem)
        logger.warning("%s", problem)


def video_frame(index: int, time: float, source: str, picture: DecodedFrame, captured_at: float | None = None) -> Frame:
    height, width = size_of(picture.pixels)
    return Frame(
        index,
        time,
        source,
        width,
        height,
        picture.pixels,
        captured_at=captured_at,
        pixel_aspect=picture.pixel_aspect,
        damaged=picture.damaged,
        klv=picture.klv,
    )
