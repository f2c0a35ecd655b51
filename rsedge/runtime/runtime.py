"""`Runtime`: a model on a device."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from rsedge.backends.devices import Backends, open_backends
from rsedge.backends.host_pipeline import HostPipeline
from rsedge.backends.runner import Runner
from rsedge.errors import ClosedError, InputError
from rsedge.imaging.arrays import PixelFormat, as_pixels, is_batch
from rsedge.imaging.frames import Frame, Raster
from rsedge.model import Model
from rsedge.model.catalogue import group_members
from rsedge.model.suppression import checked_conf, suppression_for
from rsedge.ops.class_groups import suppress_within_group
from rsedge.ops.framing import Imgsz
from rsedge.ops.scaling import evidence_conf
from rsedge.outputs.result import Result
from rsedge.runtime.auto_size import LayoutOf, Probe, picture_layout
from rsedge.runtime.batching import Batcher
from rsedge.runtime.frame_job import FrameJob
from rsedge.runtime.large_raster import detect_raster
from rsedge.runtime.settings import Names, bands_for, class_ids_of, framing_for, model_for, with_groups
from rsedge.runtime.stream import Stream
from rsedge.sources import Source
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import Pixels, size_of
from rsedge.structures.suppression import Suppression
from rsedge.util.prefetch import prefetch_map
from rsedge.util.progress import ProgressFn, no_progress

if TYPE_CHECKING:
    from rsedge.geo.locator import Telemetry
    from rsedge.geo.pose import Camera, Pose
    from rsedge.survey import Survey
    from rsedge.tracking import Tracker

# Arguments that cannot change afterwards, where a plain assignment would do nothing and say nothing.
_FIXED = (
    "model",
    "device",
    "imgsz",
    "tile",
    "tta",
    "nms",
    "overlap",
    "sigma",
    "nms_threshold",
    "max_detections",
    "class_agnostic",
    "names",
    "runner",
)


class Runtime:
    """A model on a device. Any thread may call any method, and several may do so at once.

    A bundled `model`, by default "drone", runs as INT8; a file runs in its own precision. Arguments left at None take
    the model's values. `runner` makes a runner of the caller's own, in place of the one that `device` would choose.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model | None = None,
        *,
        device: str = "auto",
        conf: float | None = None,
        imgsz: Imgsz = "auto",
        tile: bool | None = None,
        tta: bool | None = None,
        bands: Sequence[int] | None = None,
        classes: Iterable[str | int] | None = None,
        nms: Literal["soft", "hard", "none"] | None = None,
        overlap: Literal["siou", "iou"] | None = None,
        sigma: float | None = None,
        nms_threshold: float | None = None,
        max_detections: int = Suppression.max_detections,
        class_agnostic: bool | None = None,
        names: Names | None = None,
        runner: Callable[[Model], Runner] | None = None,
    ) -> None:
        if tta and nms == "none":
            raise InputError("--tta merges overlapping boxes, and --nms none keeps them all. Leave one of them out")
        model = model_for(model, names)
        self.info = model.info
        self.class_names = model.info.class_names
        self.bands = bands_for(model.info, bands)
        self.framing = framing_for(model, imgsz, tile, False if nms == "none" else tta)
        self.suppression = suppression_for(
            model.info, conf, nms, overlap, sigma, nms_threshold, max_detections, class_agnostic
        )
        self._probe_suppression = suppression_for(model.info, evidence_conf(model.info))
        self._nms_is_default = nms is None
        # Other models are left to give what their own tools, and earlier releases, give.
        self._vehicles = group_members("vehicle", self.class_names) if model.info.head == "anchor-free" else []
        self.classes = classes
        self._sources: set[Source] = set()
        self._cameras = 0
        self._lock = threading.Lock()
        self.closed = False
        if runner is None:
            self.backends = open_backends(model, device)
        else:
            self.backends = Backends(own := HostPipeline(runner(model)), own)
        self._batcher = Batcher(self.backends.throughput)

    @property
    def description(self) -> str:
        """What runs the network, for people: 'CPU (OpenVINO 2026.5, INT8)'."""
        return self.backends.latency.description

    @property
    def conf(self) -> float:
        """The lowest score to report. A new one holds from the next frame that is detected."""
        return self.suppression.min_score

    @conf.setter
    def conf(self, conf: float | None) -> None:
        self.suppression = replace(self.suppression, min_score=checked_conf(self.info, conf))

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes that are reported. Set it to names or numbers, or to None for all."""
        wanted = self.class_ids
        return self.class_names if wanted is None else tuple(self.class_names[class_id] for class_id in wanted)

    @classes.setter
    def classes(self, classes: Iterable[str | int] | None) -> None:
        self.class_ids = None if classes is None else class_ids_of(classes, self.class_names)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED:
            raise AttributeError(f"A Runtime's {name} cannot change, unlike its conf and classes. Make a new one")
        super().__setattr__(name, value)

    @overload
    def detect(  # type: ignore[overload-overlap]
        self, image: list[Any] | tuple[Any, ...], pose: "Pose | None" = ..., *, pixel_format: PixelFormat = ...
    ) -> list[Detections]: ...

    @overload
    def detect(self, image: Any, pose: "Pose | None" = ..., *, pixel_format: PixelFormat = ...) -> Detections: ...

    def detect(
        self, image: Any, pose: "Pose | None" = None, *, pixel_format: PixelFormat = "bgr"
    ) -> Detections | list[Detections]:
        """Detect in an image: BGR, BGRA or grey, in host or GPU memory. A list or a 4-D array gives a list.

        With the camera's `pose`, the detections have positions on the ground.
        """
        pictures = [as_pixels(each, pixel_format) for each in (image if is_batch(image) else [image])]
        found = self._detect_pictures(pictures, pose)
        if pose is not None:
            from rsedge.survey.surveyor import place

            found = [place(each, pose, size_of(picture)) for each, picture in zip(found, pictures, strict=True)]
        return found if is_batch(image) else found[0]

    def detect_frame(
        self,
        frame: Frame,
        layout_of: LayoutOf | None = None,
        *,
        report: ProgressFn = no_progress,
        whole_groups: bool = False,
    ) -> Result:
        """With `whole_groups`, the result keeps the classes that one of `classes` may be mistaken for."""
        return self._finish(self._job(frame, report, throughput=False), layout_of, whole_groups)

    def detect_frames(
        self,
        frames: Iterable[Frame],
        layout_of: LayoutOf | None = None,
        *,
        report: ProgressFn = no_progress,
        on_error: Callable[[InputError], None] | None = None,
        whole_groups: bool = False,
    ) -> Generator[Result, None, None]:
        """A result for every frame, in order. The frames are read ahead in another thread, and several run at once.

        That thread calls `layout_of` for frames of video. Without it, each frame stands by itself. A raster is read
        only as it is detected. If that fails, `on_error` gets the error, and the rest go on.
        """
        abandoned = False

        def report_or_stop(what: str, done: float, total: float | None) -> None:
            if abandoned:  # or Ctrl-C would wait for the rest of a raster's tiles
                raise CancelledError
            report(what, done, total)

        def started(frame: Frame) -> FrameJob:
            job = self._job(frame, report_or_stop, throughput=True)
            if layout_of and not frame.still:
                job.layout = layout_of(frame, job.probe)
            return job

        def detect(job: FrameJob) -> Result | None:
            try:
                return self._finish(job, layout_of, whole_groups)
            except InputError as error:
                if on_error is None or not isinstance(job.frame.pixels, Raster):
                    raise
                on_error(error)
                return None

        try:
            with closing(prefetch_map(detect, map(started, frames), self.backends.throughput.concurrency)) as results:
                yield from filter(None, results)
        finally:
            abandoned = True

    def stream(
        self,
        source: str | int | os.PathLike[str] | Source,
        *,
        track: "bool | Tracker" = False,
        telemetry: "Telemetry | None" = None,
        camera: "Camera | None" = None,
        survey: "Survey | None" = None,
        max_frames: int | None = None,
        report: ProgressFn = no_progress,
    ) -> Generator[Result, None, None]:
        """Results for a video, images, a camera or a network stream: `Stream(runtime, ...).run(source)` in one call."""
        with Stream(self, track=track, telemetry=telemetry, camera=camera, survey=survey) as stream:
            yield from stream.run(source, max_frames=max_frames, report=report)

    @contextmanager
    def reading(self, source: Source) -> Iterator[None]:
        """Inside the block, `close` also closes `source`, which ends a stream that waits on it."""
        with self._lock:
            self._check_open()
            self._sources.add(source)
            self._cameras += source.live
        try:
            yield
        finally:
            with self._lock:
                self._sources.discard(source)
                self._cameras -= source.live

    def suppression_at(self, layout: Layout) -> Suppression:
        """A model that needs no NMS still reports an object once in each tile that sees it."""
        if len(layout.views) > 1 and self._nms_is_default and self.suppression.method == "none":
            return replace(self.suppression, method="soft")
        return self.suppression

    def select_classes(self, found: Detections, *, whole_groups: bool = False) -> Detections:
        """Those of `classes`."""
        if (wanted := self.class_ids) is None:
            return found
        return found.select(np.isin(found.class_ids, with_groups(wanted, self.class_names) if whole_groups else wanted))

    def close(self) -> None:
        """End every stream and release the device. Safe to call twice, and while other threads detect."""
        with self._lock:
            self.closed = True
            # A stalled source takes a moment to give up, and several must not take a moment each.
            closers = [threading.Thread(target=source.close) for source in self._sources]
        for closer in closers:
            closer.start()
        for backend in self.backends:
            backend.close()
        for closer in closers:
            closer.join()

    def __enter__(self) -> "Runtime":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self.closed:
            raise ClosedError

    def _detect_pictures(self, pictures: list[Pixels], pose: "Pose | None") -> list[Detections]:
        self._check_open()
        if self.framing.object_sizes is not None or self.framing.tta:
            frames = [Frame(0, 0.0, "", *size_of(each)[::-1], each, still=True) for each in pictures]
            layout_of = partial(self._layout_alone, pose=pose)
            results = (
                self.detect_frames(frames, layout_of) if frames[1:] else map(self.detect_frame, frames, [layout_of])
            )
            return [result.detections for result in results]
        places_by_size: dict[tuple[int, int], list[int]] = {}
        for place, picture in enumerate(pictures):
            places_by_size.setdefault(size_of(picture), []).append(place)
        found: dict[int, Detections] = {}
        for hw, places in places_by_size.items():
            layout = self.framing.layout(hw, still=True)
            backend = self.backends.for_views(len(places) * len(layout.views))
            batch = [pictures[place] for place in places]
            found.update(zip(places, backend.detect(batch, layout, self.suppression_at(layout)), strict=True))
        return [self.reported(found[place]) for place in range(len(pictures))]

    def _layout_alone(self, frame: Frame, probe: Probe, pose: "Pose | None" = None) -> Layout:
        def resolution() -> float | None:
            from rsedge.geo.locator import QuietLocator

            # A video's poses take a pass over its subtitles, or over all of it, which only a `Stream` makes.
            return QuietLocator().resolution(frame, pose) if frame.still or pose else None

        return picture_layout(self.framing, frame, probe, resolution)

    def _job(self, frame: Frame, report: ProgressFn, *, throughput: bool) -> FrameJob:
        def detect(pixels: Pixels | Raster, layout: Layout, suppression: Suppression) -> Detections:
            self._check_open()
            # One camera's frame is answered soonest by all the cores. Enough cameras get through more with a core each.
            cameras, bulk = self._cameras, self.backends.throughput
            is_busy = cameras > max(1, 0.7 * (bulk.concurrency - 1))
            backend = bulk if throughput or is_busy else self.backends.for_views(len(layout.views))
            if isinstance(pixels, Raster):
                return detect_raster(pixels, layout, backend, suppression, report=report)
            if bulk.gpu and cameras > bulk.concurrency and len(layout.views) == 1:
                return self._batcher.detect(pixels, layout, suppression)
            return backend.detect([pixels], layout, suppression)[0]

        return FrameJob(frame, self.framing, detect, self._probe_suppression)

    def _finish(self, job: FrameJob, layout_of: LayoutOf | None, whole_groups: bool) -> Result:
        layout = job.layout or (layout_of or self._layout_alone)(job.frame, job.probe)
        passes = job.passes(layout)
        found = self.reported(job.detect(passes, self.suppression_at(layout)), whole_groups)
        return Result(job.frame, found, self.class_names, layout.tiles, layout.imgsz, passes=len(passes))

    def reported(self, found: Detections, whole_groups: bool = False) -> Detections:
        """What is left to report of the results of NMS."""
        if self._vehicles and self.suppression.method != "none":
            found = suppress_within_group(found, self._vehicles, self.suppression.min_score)
        return self.select_classes(found, whole_groups=whole_groups)
