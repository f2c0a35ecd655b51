"""`rsedge run`."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rsedge.cli.geo_options import geo_options
from rsedge.cli.options import runtime_options
from rsedge.cli.progress import progress_bar

if TYPE_CHECKING:
    from rsedge.geo.pose import Camera

_GRACE_S = 2.0


@click.command("run")
@click.option(
    "--source",
    "source_name",
    required=True,
    metavar="SRC",
    help="A video, image, folder or glob; a camera (0, /dev/video0, csi://0); an rtsp://, udp:// or rtp:// address; "
    "or a GStreamer pipeline.",
)
@click.option(
    "--out",
    "targets",
    multiple=True,
    metavar="TARGET",
    help="A .jsonl, .csv, .json (COCO), .geojson, .mp4, .jpg or .png file; a folder; - for JSON Lines on stdout; or an "
    "rtsp://, udp:// or rtp:// address. May be repeated.  [default: stdout, unless that is a terminal]",
)
@click.option("--track/--no-track", default=None, help="Follow and count objects.  [default: only for .geojson]")
@click.option(
    "--serve",
    is_flag=False,
    flag_value="127.0.0.1:8080",
    metavar="[[HOST:]PORT]",
    help="Serve a page with the live picture, on 127.0.0.1:8080 unless you name another address.",
)
@click.option("--show", is_flag=True, help="Show the picture in a window. Q or Esc stops the run.")
@click.option("--max-frames", type=click.IntRange(min=1), help="Stop after this many frames.")
@runtime_options
@geo_options
def command(
    source_name: str,
    targets: tuple[str, ...],
    track: bool | None,
    serve: str | None,
    show: bool,
    max_frames: int | None,
    telemetry: Path | None,
    camera: "Camera",
    **options: Any,
) -> None:
    """Detect objects in videos, images, a camera or a stream.

    The exit status is 1 if any input could not be read in full. Ctrl-C and SIGTERM complete every file.
    """
    from rsedge.app.job import Job
    from rsedge.runtime import Runtime
    from rsedge.sources import open_source

    if not (targets or serve or show or (sys.stdout and sys.stdout.isatty())):
        targets = ("-",)
    inputs = [path for path in (options["model"], telemetry) if path]
    with open_source(source_name, bands=options["bands"]) as source:
        job = Job(source, targets, serve=serve, show=show, max_frames=max_frames, other_inputs=inputs)
        with (
            Runtime(**options) as runtime,
            _stopping_on_signals(job.stop, runtime.close) as signals,
            progress_bar() as report,
        ):
            summary = job.run(runtime, track=track, telemetry=telemetry, camera=camera, report=report)
    click.echo("\n".join(summary.lines()), err=True)
    if not targets:
        click.echo("Nothing was saved. Add --out, as in --out found.jsonl --out found.mp4", err=True)
    if summary.incomplete and signals:
        sys.exit(128 + signals[0])
    if summary.problems:
        sys.exit(1)


@contextmanager
def _stopping_on_signals(stop: Callable[[], None], abandon: Callable[[], None]) -> Iterator[list[int]]:
    """Yield the signals that came. A second Ctrl-C interrupts in the usual way."""
    received: list[int] = []

    def handle(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)
        stop()
        # The frames under way end in a moment, unless they wait for an engine, whose build takes minutes.
        timer = threading.Timer(_GRACE_S, abandon)
        timer.daemon = True
        timer.start()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, the run is meant to outlive its terminal
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
