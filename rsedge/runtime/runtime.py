"""`Runtime`: a model on a device."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from rsedge.backends.devices import Backends, open_backends
from rsedge.backends.host_pipeline import HostPipeline
from rsedge.backends.runner import Runner
from rsedge.errors import ClosedError, InputError, RsedgeError
from rsedge.imaging.arrays import PixelFormat, as_pixels, is_batch
from rsedge.imaging.frames import Frame, Raster, Result
from rsedge.model import Model, load_model
from rsedge.model.bundled import default_model
from rsedge.ops.framing import Framing
from rsedge.runtime.settings import class_ids_of, suppression_for
from rsedge.sources import Source, open_source
from rsedge.structures.detections import Detections
from rsedge.structures.pixels import Pixels, size_of
from rsedge.structures.suppression import Suppression
from rsedge.util.prefetch import prefetch_map
from rsedge.util.progress import ProgressFn, no_progress

if TYPE_CHECKING:
    from rsedge.geo.locator import Telemetry
    from rsedge.geo.pose import Camera, Pose
    from rsedge.tracking import Tracker

_MAX_FRAME_AGE_S = 0.25  # drop live frames older than this: half the 0.5 s latency budget


class Runtime:
    """A model on a device. Any thread may call any method, and several may do so at once.

    Without `model`, the bundled one runs as INT8; a file runs in its own precision. Arguments left at None take the
    model's values. `runner` makes a runner of the caller's own, in place of the one that `device` would choose.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model | None = None,
        *,
        device: str = "auto",
        conf: float | None = None,
        imgsz: int | tuple[int, int] | None = None,
        tile: bool | None = None,
        bands: Sequence[int] | None = None,
        classes: Iterable[str | int] | None = None,
        nms: Literal["soft", "hard", "none"] | None = None,
        overlap: Literal["siou", "iou"] = Suppression.overlap,
        sigma: float | None = None,
        nms_threshold: float = Suppression.threshold,
        max_detections: int = Suppression.max_detections,
        runner: Callable[[Model], Runner] | None = None,
    ) -> None:
        if not isinstance(model, Model):
            model = default_model() if model is None else load_model(os.fspath(model))
        self.info = model.info
        self.class_names = model.info.class_names
        self.bands = bands
        self.framing = Framing(model.info, imgsz, tile)
        self.suppression = suppression_for(model.info, conf, nms, overlap, sigma, nms_threshold, max_detections)
        self._wanted_ids = None if classes is None else class_ids_of(classes, self.class_names)
        self._sources: set[Source] = set()
        self._lock = threading.Lock()
        self._closed = False
        if runner is None:
            self.backends = open_backends(model, device)
        else:
            self.backends = Backends(own := HostPipeline(runner(model)), own)

    @property
    def description(self) -> str:
        """What runs the network, for people: 'CPU (OpenVINO 2026.5, INT8)'."""
        return self.backends.latency.description

    @overload
    def detect(  # type: ignore[overload-overlap]
        self, image: list[Any] | tuple[Any, ...], pose: "Pose | None" = ..., *, pixel_format: PixelFormat = ...
    ) -> list[Detections]: ...

    @overload
    def detect(self, image: Any, pose: "Pose | None" = ..., *, pixel_format: PixelFormat = ...) -> Detections: ...

    def detect(
        self, image: Any, pose: "Pose | None" = None, *, pixel_format: PixelFormat = "bgr"
    ) -> Detections | list[Detections]:
        """Detect in a uint8 image: BGR, BGRA or grey, in host or GPU memory. A list or a 4-D array gives a list.

        With the camera's `pose`, the detections have positions on the ground.
        """
        pictures = [as_pixels(each, pixel_format) for each in (image if is_batch(image) else [image])]
        found = self._detect_pictures(pictures)
        if pose is not None:
            from rsedge.geo.locator import place

            found = [place(each, pose, size_of(picture)) for each, picture in zip(found, pictures, strict=True)]
        return found if is_batch(image) else found[0]

    def detect_frame(self, frame: Frame, *, report: ProgressFn = no_progress) -> Result:
        return self._detect_frame(frame, report, throughput=False)

    def detect_frames(
        self,
        frames: Iterable[Frame],
        *,
        report: ProgressFn = no_progress,
        on_error: Callable[[InputError], None] | None = None,
    ) -> Generator[Result, None, None]:
        """A result for every frame, in order. The frames are read ahead in another thread, and several run at once.

        A raster is read only as it is detected. If that fails, `on_error` gets the error, and the rest go on.
        """
        abandoned = False

        def report_or_stop(what: str, done: float, total: float | None) -> None:
            if abandoned:  # or Ctrl-C would wait for the rest of a raster's tiles
                raise CancelledError
            report(what, done, total)

        def detect(frame: Frame) -> Result | None:
            try:
                return self._detect_frame(frame, report_or_stop, throughput=True)
            except InputError as error:
                if on_error is None or not isinstance(frame.pixels, Raster):
                    raise
                on_error(error)
                return None

        try:
            with closing(prefetch_map(detect, frames, self.backends.throughput.concurrency)) as results:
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
        max_frames: int | None = None,
        report: ProgressFn = no_progress,
    ) -> Generator[Result, None, None]:
        """Results for a video, images, a camera or a network stream. The source is closed when they end.

        Files give every frame. A live source gives its newest frame each time that the caller asks for one.
        `report` hears of the tiles of a large raster, which is one frame.
        """
        from rsedge.geo.locator import Locator

        if max_frames is not None and max_frames < 0:
            raise InputError(f"max_frames is {max_frames}. Give 0 or more, or None for all the frames")
        tracker = _tracker_for(track)
        locator = Locator(telemetry=telemetry, camera=camera)
        with source if isinstance(source, Source) else open_source(source, bands=self.bands) as opened:
            with self._lock:
                self._check_open()
                self._sources.add(opened)
            if opened.live:
                results = self._detect_live(opened)
            else:
                results = self.detect_frames(islice(opened, max_frames), report=report, on_error=opened.on_error)
            try:
                with closing(results):
                    for result in self._until_closed(islice(results, max_frames)):
                        found = tracker.update(result.frame, result.detections) if tracker else result.detections
                        found = locator.locate(result.frame, found)
                        yield result if found is result.detections else replace(result, detections=found)
            finally:
                with self._lock:
                    self._sources.discard(opened)

    def close(self) -> None:
        """End every stream and release the device. Safe to call twice, and while other threads detect."""
        with self._lock:
            self._closed = True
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
        if self._closed:
            raise ClosedError

    def _detect_pictures(self, pictures: list[Pixels]) -> list[Detections]:
        self._check_open()
        places_by_size: dict[tuple[int, int], list[int]] = {}
        for place, picture in enumerate(pictures):
            places_by_size.setdefault(size_of(picture), []).append(place)
        found: dict[int, Detections] = {}
        for hw, places in places_by_size.items():
            layout = self.framing.layout(hw, still=False)
            backend = self.backends.for_views(len(places) * len(layout.views))
            batch = [pictures[place] for place in places]
            found.update(zip(places, backend.detect(batch, layout, self.suppression), strict=True))
        return [self._wanted(found[place]) for place in range(len(pictures))]

    def _detect_frame(self, frame: Frame, report: ProgressFn, *, throughput: bool) -> Result:
        self._check_open()
        layout = self.framing.layout((frame.height, frame.width), still=frame.still)
        backend = self.backends.throughput if throughput else self.backends.for_views(len(layout.views))
        if isinstance(frame.pixels, Raster):
            from rsedge.runtime.large_raster import detect_raster

            found = detect_raster(frame.pixels, layout, backend, self.suppression, report=report)
        else:
            [found] = backend.detect([frame.pixels], layout, self.suppression)
        return Result(frame, self._wanted(found), self.class_names, tiles=len(layout.views) - 1)

    def _detect_live(self, source: Source) -> Generator[Result, None, None]:
        prepared_hw, just_skipped = None, False
        for frame in source:
            if prepared_hw != (frame.height, frame.width):
                self.detect_frame(frame)  # the first of a size may take seconds, while the model is compiled for it
                prepared_hw, just_skipped = (frame.height, frame.width), False
            # A frame also ages when the link drops while the consumer is busy. Never skipping two in a row keeps a
            # link that always lags from giving nothing at all.
            just_skipped = not just_skipped and time.time() - (frame.captured_at or time.time()) > _MAX_FRAME_AGE_S
            if just_skipped:
                source.dropped += 1
            else:
                yield self.detect_frame(frame)

    def _until_closed(self, results: Iterator[Result]) -> Iterator[Result]:
        """The results, ending quietly when another thread closes the runtime under them."""
        try:
            for result in results:
                if self._closed:
                    return
                yield result
        except RsedgeError:
            if not self._closed:
                raise

    def _wanted(self, found: Detections) -> Detections:
        return found if self._wanted_ids is None else found.select(np.isin(found.class_ids, self._wanted_ids))


def _tracker_for(track: "bool | Tracker") -> "Tracker | None":
    if not track:
        return None
    from rsedge.tracking import Tracker

    return track if isinstance(track, Tracker) else Tracker()
