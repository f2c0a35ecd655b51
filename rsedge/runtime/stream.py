"""`Stream`: all that is remembered from one frame of a camera to the next."""

import os
import threading
import time as clock
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol

from rsedge.backends.devices import Backends
from rsedge.errors import InputError, RsedgeError
from rsedge.geo.pose import Camera, Pose
from rsedge.imaging.arrays import PixelFormat, as_pixels
from rsedge.imaging.frames import Frame
from rsedge.imaging.steady_stretch import SteadyStretch
from rsedge.ops.framing import Framing
from rsedge.outputs.result import Result
from rsedge.runtime.auto_size import LayoutOf, Probe, SizeFollower
from rsedge.sources import Source, open_source
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import DeviceImage, size_of
from rsedge.telemetry import check_source, embedded_poses, open_poses
from rsedge.util.progress import ProgressFn, no_progress

if TYPE_CHECKING:
    from rsedge.geo.locator import Telemetry
    from rsedge.survey import Survey
    from rsedge.tracking import Tracker

_MAX_FRAME_AGE_S = 0.25  # drop live frames older than this: half the 0.5 s latency budget


class Detector(Protocol):
    """What a stream needs of a `Runtime`."""

    backends: Backends
    bands: Sequence[int] | None
    class_names: tuple[str, ...]
    class_ids: list[int] | None
    closed: bool
    framing: Framing

    def detect_frame(
        self, frame: Frame, layout_of: LayoutOf | None = ..., *, report: ProgressFn = ..., whole_groups: bool = ...
    ) -> Result: ...

    def detect_frames(
        self,
        frames: Iterable[Frame],
        layout_of: LayoutOf | None = ...,
        *,
        report: ProgressFn = ...,
        on_error: Callable[[InputError], None] | None = ...,
        whole_groups: bool = ...,
    ) -> Generator[Result, None, None]: ...

    def select_classes(self, found: Detections) -> Detections: ...

    def reading(self, source: Source) -> AbstractContextManager[None]: ...


class Stream:
    """One camera's frames, in order: detected, placed, tracked and counted. Several streams may share a `Runtime`.

    Push frames in with `process`, from any thread, or let `run` pull them from a source.
    """

    def __init__(
        self,
        runtime: Detector,
        *,
        track: "bool | Tracker" = False,
        telemetry: "Telemetry | None" = None,
        camera: "Camera | None" = None,
        survey: "Survey | None" = None,
    ) -> None:
        from rsedge.geo.locator import Locator
        from rsedge.survey import Survey
        from rsedge.survey.surveyor import Surveyor

        self._runtime = runtime
        survey = survey or Survey()
        self.tracker = _tracker_for(track or bool(survey.zones))
        # Among vans alone, a car that is called a van for a few frames would be counted as one.
        self._whole_groups = self.tracker is not None
        self._surveyor = Surveyor(survey, self.tracker, runtime.class_names)
        self._telemetry, self._poses = telemetry, open_poses(telemetry, camera or Camera())
        with ExitStack() as undo:
            undo.callback(self.close)
            self._locator = Locator(self._poses or telemetry, camera, survey.dem, embedded_poses)
            undo.pop_all()
        self._sizes = SizeFollower(runtime.framing)
        self._turn = threading.Lock()
        self._stretch = SteadyStretch()
        self._pushed = 0
        self._first_push: float | None = None

    @property
    def counts(self) -> dict[str, int]:
        """Under tracking, the distinct objects so far, by class name."""
        counts = self.tracker.counts if self.tracker else {}
        return {self._runtime.class_names[class_id]: count for class_id, count in counts.items()}

    def process(
        self,
        image: Any,
        pose: "Pose | None" = None,
        *,
        time: float | None = None,
        captured_at: float | None = None,
        pixel_format: PixelFormat = "bgr",
    ) -> Result:
        """The result for the next `Frame`, or for the next image of any kind that `Runtime.detect` takes.

        `time` is in seconds on any steady clock, and `captured_at` is Unix time. Both default to this moment.
        """
        called_at = clock.monotonic()
        captured_at = clock.time() if captured_at is None else captured_at
        with self._turn:
            if not isinstance(image, Frame):
                self._first_push = self._first_push or called_at
                time = called_at - self._first_push if time is None else time
                image = self._frame_of(image, pixel_format, time, captured_at)
            layout_of = partial(self.layout_of, pose=pose)
            return self._follow(self._runtime.detect_frame(image, layout_of, whole_groups=self._whole_groups), pose)

    def run(
        self,
        source: str | int | os.PathLike[str] | Source,
        *,
        max_frames: int | None = None,
        report: ProgressFn = no_progress,
    ) -> Generator[Result, None, None]:
        """Results for a video, images, a camera or a network stream. The source is closed when they end.

        Files give every frame. A live source gives its newest frame each time that the caller asks for one.
        `report` hears of the tiles of a large raster, which is one frame.
        """
        if max_frames is not None and max_frames < 0:
            raise InputError(f"max_frames is {max_frames}. Give 0 or more, or None for all the frames")
        runtime = self._runtime
        opened = source if isinstance(source, Source) else open_source(source)
        opened.bands = opened.bands or runtime.bands
        with opened, runtime.reading(opened):
            check_source(self._telemetry, self._poses, opened)
            if opened.live:
                detected = self._detect_live(opened)
            else:
                opened.gpu = runtime.backends.throughput.gpu
                frames = islice(opened, max_frames)
                detected = runtime.detect_frames(
                    frames, self.layout_of, report=report, on_error=opened.on_error, whole_groups=self._whole_groups
                )
            with closing(detected):
                for result in self._until_closed(islice(detected, max_frames)):
                    with self._turn:
                        result = self._follow(result)
                    yield result

    def layout_of(self, frame: Frame, probe: Probe, pose: "Pose | None" = None) -> Layout:
        """How the network is to see the next frame. For files, this is called ahead of `_follow`."""
        return self._sizes.layout(frame, probe, lambda: self._locator.resolution(frame, pose))

    def close(self) -> None:
        """Let go of the autopilot, if one was named. Safe to call twice."""
        if self._poses is not None:
            self._poses.close()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _follow(self, result: Result, pose: "Pose | None" = None) -> Result:
        """All that comes after detection and depends on the frames before."""
        view = self._locator.view(result.frame, pose)
        found, tally, withdrawn = self._surveyor.follow(result.frame, result.detections, view, self._runtime.class_ids)
        found = self._runtime.select_classes(found) if self._whole_groups else found
        return replace(result, detections=found, view=view, tally=tally, withdrawn=withdrawn)

    def _frame_of(self, image: Any, pixel_format: PixelFormat, time: float, captured_at: float) -> Frame:
        pixels = as_pixels(image, pixel_format, self._stretch)
        if self.tracker and isinstance(pixels, DeviceImage):
            raise InputError("Tracking follows the camera's motion on the CPU. Give it frames in host memory")
        height, width = size_of(pixels)
        self._pushed += 1
        return Frame(self._pushed - 1, time, "frames", width, height, pixels, captured_at=captured_at)

    def _detect_live(self, source: Source) -> Generator[Result, None, None]:
        def is_stale(frame: Frame) -> bool:
            return clock.time() - (frame.captured_at or clock.time()) - source.held_s > _MAX_FRAME_AGE_S

        compiled: set[tuple[int, int, int]] = set()
        just_skipped = False
        for frame in source:
            # A frame ages when the link drops while the consumer is busy. Never skipping two in a row keeps a link
            # that always lags from giving nothing at all.
            if not (just_skipped := bool(compiled) and not just_skipped and is_stale(frame)):
                result = self._runtime.detect_frame(frame, self.layout_of, whole_groups=self._whole_groups)
                # The first of a size may have taken seconds, while the model was compiled for it.
                just_skipped = (shape := (frame.height, frame.width, result.imgsz)) not in compiled and is_stale(frame)
                compiled.add(shape)
            if just_skipped:
                source.dropped += 1
            else:
                yield result

    def _until_closed(self, results: Iterator[Result]) -> Iterator[Result]:
        """The results, ending quietly when another thread closes the runtime under them."""
        try:
            for result in results:
                if self._runtime.closed:
                    return
                yield result
        except RsedgeError:
            if not self._runtime.closed:
                raise


def _tracker_for(track: "bool | Tracker") -> "Tracker | None":
    if not track:
        return None
    from rsedge.tracking import Tracker

    return track if isinstance(track, Tracker) else Tracker()
