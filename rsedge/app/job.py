"""One run: a source, through a runtime, into outputs."""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rsedge.app.summary import Summary
from rsedge.errors import InputError
from rsedge.outputs import Output
from rsedge.outputs.background import BackgroundWriter
from rsedge.outputs.finds import check_mappable, check_tracked
from rsedge.outputs.result import Result
from rsedge.outputs.tables import StdoutOutput
from rsedge.outputs.targets import (
    is_address,
    is_broker,
    is_map,
    is_video,
    plan_files,
    shows_each_object_once,
    survey_targets,
    target_for,
)
from rsedge.runtime import Runtime, Stream
from rsedge.sources import Source
from rsedge.sources.finding import is_still
from rsedge.sources.names import public_name
from rsedge.telemetry import is_link
from rsedge.util.progress import ProgressFn, no_progress

if TYPE_CHECKING:
    from rsedge.geo.locator import Telemetry
    from rsedge.geo.pose import Camera
    from rsedge.outputs.page import Page
    from rsedge.survey import Survey

_FILE_BACKLOG = 4


class Job:
    """Making one checks the targets. No file is touched until there is a result to put in it."""

    def __init__(
        self,
        source: Source,
        targets: Sequence[str],
        *,
        serve: str | None = None,
        show: bool = False,
        max_frames: int | None = None,
        other_inputs: Sequence[Path] = (),
        overwrite: bool = False,
        summary: str | None = None,
        crops: str | None = None,
        around_finds_s: float | None = None,
    ) -> None:
        self._source, self._targets, self._serve, self._show = source, targets, serve, show
        self._max_frames = max_frames
        self._around_finds = around_finds_s is not None
        if self._around_finds and not any(map(is_video, targets)):
            raise InputError("--around-finds shortens a video. Name one, as in --out finds.mp4")
        names = [name for name in targets if name != "-" and not is_address(name)]
        files = [target_for(name, source, max_frames, around_finds_s) for name in names]
        files += survey_targets(summary, crops, source)
        self._counting = [*filter(shows_each_object_once, targets), *filter(None, (summary, crops))]
        self._claim, self._files = plan_files(files, source, other_inputs=other_inputs, overwrite=overwrite)
        if "-" in targets:
            self._files.append(StdoutOutput(is_only_output=set(targets) == {"-"} and serve is None and not show))
        self._stopped = False
        self._page: Page | None = None

    def stop(self) -> None:
        """Make `run` finish its files and return. Safe from any thread, and from a signal handler."""
        self._stopped = True
        threading.Thread(target=self._source.close).start()

    def run(
        self,
        runtime: Runtime,
        *,
        track: bool | None = None,
        telemetry: "Telemetry | None" = None,
        camera: "Camera | None" = None,
        survey: "Survey | None" = None,
        status_texts: bool = True,
        report: ProgressFn = no_progress,
    ) -> Summary:
        """With `track` at None, objects are tracked if an output shows each of them once."""

        def report_or_stop(what: str, done: float, total: float | None) -> None:
            if self._stopped:  # a raster is one frame, which can take minutes
                raise CancelledError
            report(what, done, total)

        if track is False and survey is not None and survey.zones:
            raise InputError("Zones and lines count tracked objects. Leave out --no-track.")
        source, summary = self._source, Summary()
        total = min(filter(None, (source.length, self._max_frames)), default=None)
        autopilot = str(telemetry) if status_texts and is_link(telemetry) else None
        stream = Stream(
            runtime, track=self._tracks(track, autopilot), telemetry=telemetry, camera=camera, survey=survey
        )
        results = stream.run(source, max_frames=self._max_frames, report=report_or_stop)
        with stream, ExitStack() as claimed, ExitStack() as stack:
            outputs = self._open_outputs(stack, autopilot)
            report("Starting", 0, total)
            with closing(results), suppress(CancelledError):
                for result in results:
                    if not summary.frames:
                        self._begin(result, claimed)
                    self._claim.tend()
                    for output in outputs:
                        output.write(result)
                    summary.add(result)
                    report(f"{len(result.detections):>5,} in view", summary.frames, total)
        summary.stop_clock()
        summary.dropped, summary.outages, summary.problems = source.dropped, source.outages, list(source.problems)
        summary.incomplete = self._stopped and not source.live and summary.frames != total
        return summary

    def linger(self, *, until_stopped: bool) -> None:
        """After `run`, go on serving the totals of a source that has ended, at least while somebody looks."""
        if self._page is not None:
            with closing(self._page):
                self._page.linger(lambda: self._stopped, until_stopped=until_stopped)

    def _end_page(self, failure: object, *details: object) -> None:
        """It was opened first, so "finished" is shown when the files are complete."""
        if self._page is not None:
            (self._page.close if failure or self._stopped else self._page.finish)()

    def _begin(self, first: Result, stack: ExitStack) -> None:
        """Until now, a run that fails has cost nothing."""
        for target in filter(is_map, self._targets):
            check_mappable(first, Path(target))
        for target in self._counting:
            check_tracked(first, public_name(target))
        stack.enter_context(self._claim).clear()

    def _tracks(self, track: bool | None, autopilot: str | None) -> bool:
        if track is not None:
            return track
        stills = list(map(is_still, self._source.paths))
        if stills and all(stills):
            return len(stills) > 1 and bool(self._counting)
        return bool(self._counting) or self._around_finds or self._serve is not None or autopilot is not None

    def _open_outputs(self, stack: ExitStack, autopilot: str | None) -> list[Output]:
        """Viewers come first: they take a live result without waiting, while a file may make it wait."""
        outputs: list[Output] = []

        def add(output: Output) -> None:
            outputs.append(stack.enter_context(closing(output)))

        for address in filter(is_broker, self._targets):  # first, to be closed last, since that waits for the broker
            from rsedge.outputs.mqtt import MqttOutput

            publisher = MqttOutput(address, live=self._source.live, is_stopped=lambda: self._stopped)
            add(BackgroundWriter(publisher, _FILE_BACKLOG, self.stop))
        if autopilot is not None:
            from rsedge.outputs.ground_station import StatusTextOutput

            add(StatusTextOutput(autopilot))
        if self._serve is not None:
            from rsedge.outputs.page import Page

            self._page = Page(self._serve, self._source)
            outputs.append(self._page)
            stack.push(self._end_page)
        if self._show:
            from rsedge.outputs.window import Window

            add(Window(f"rsedge: {self._source.name}", self.stop))
        for address in (target for target in self._targets if is_address(target) and not is_broker(target)):
            from rsedge.outputs.downlink import Downlink

            add(Downlink(address))
        for file in self._files:
            # A live result that waits in a queue grows old, and a pipe's reader wants the newest.
            add(BackgroundWriter(file, 1 if self._source.live else _FILE_BACKLOG, self.stop))
        return outputs
