"""Stand-ins for a `Runtime` in a `Stream`, by which detection and what follows it can happen in different processes."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rsedge.batch.records import parts_of
from rsedge.imaging.frames import Frame
from rsedge.imaging.raster import GeoTiff
from rsedge.outputs.result import Result
from rsedge.runtime import Runtime
from rsedge.runtime.auto_size import LayoutOf, Probe
from rsedge.sources.files import Files
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout


class ShareOut(Exception):
    """This picture has work for several workers, at the layout that has been chosen for it."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout


class _StandIn:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)


class Recorder(_StandIn):
    """Detects, and keeps what it `found` in stills. It stops with `ShareOut` at a large raster, if `may_share`."""

    def __init__(self, runtime: Runtime, *, may_share: bool) -> None:
        super().__init__(runtime)
        self._may_share = may_share
        self.found: list[Detections] = []

    def detect_frames(
        self, frames: Iterable[Frame], layout_of: LayoutOf, **options: Any
    ) -> Generator[Result, None, None]:
        def layout_unless_large(frame: Frame, probe: Probe) -> Layout:
            layout = layout_of(frame, probe)
            is_one_page = isinstance(frame.pixels, GeoTiff) and len(frame.pixels.pages) == 1
            is_one_pass = not self._runtime.framing.augments(layout.source_hw, still=frame.still)
            if self._may_share and is_one_page and is_one_pass and len(parts_of(layout)) > 1:
                raise ShareOut(layout)
            return layout

        for result in self._runtime.detect_frames(frames, layout_unless_large, **options):
            if result.frame.still:
                self.found.append(result.detections)
            yield result


class DetectedFiles(Files):
    """Stills in which the objects have been found. `found_in` gives them for each page of a file."""

    def __init__(
        self, name: str, paths: list[Path], bands: Sequence[int] | None, found_in: Callable[[Path], list[Detections]]
    ) -> None:
        super().__init__(name, paths, bands)
        self._found_in = found_in
        self.found: dict[int, Detections] = {}  # by the index of a frame that has been read

    def _pages_of(self, path: Path, first_index: int) -> Iterator[Frame]:
        for frame, found in zip(super()._pages_of(path, first_index), self._found_in(path), strict=False):
            self.found[frame.index] = found
            yield frame


class Replayer(_StandIn):
    def __init__(self, runtime: Runtime, source: DetectedFiles) -> None:
        super().__init__(runtime)
        self._source = source

    def detect_frames(self, frames: Iterable[Frame], *unused: Any, **options: Any) -> Generator[Result, None, None]:
        for frame in frames:
            yield Result(frame, self._source.found.pop(frame.index), self._runtime.class_names)
