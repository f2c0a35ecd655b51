"""`rsedge run`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rsedge.cli.geo_options import geo_options
from rsedge.cli.help import GroupedCommand
from rsedge.cli.options import overwrite_option, runtime_options
from rsedge.cli.progress import progress_bar
from rsedge.cli.signals import stopping_on_signals
from rsedge.cli.survey_options import survey_options
from rsedge.util.progress import ProgressFn

if TYPE_CHECKING:
    from rsedge.app.summary import Summary
    from rsedge.geo.pose import Camera
    from rsedge.survey import Survey


@click.command("run", cls=GroupedCommand)
@click.option(
    "--source",
    "source_names",
    required=True,
    multiple=True,
    metavar="SRC",
    help="A video, image, folder or glob; a camera (0, /dev/video0, csi://0); an rtsp://, udp:// or rtp:// address; "
    "or a GStreamer pipeline. Several run side by side, each with outputs of its own.",
)
@click.option(
    "--out",
    "targets",
    multiple=True,
    metavar="TARGET",
    help="A .jsonl, .csv, .json (COCO), .geojson, .kml, .gpkg, .html (a report), .mp4, .jpg or .png file; a folder; "
    "- for JSON Lines on stdout; an rtsp://, udp:// or rtp:// address for video; or mqtt://host/topic. "
    "May be repeated.  "
    "[default: stdout, unless that is a terminal]",
)
@overwrite_option
@click.option(
    "--track/--no-track",
    default=None,
    help="Follow and count objects.  [default: for maps, reports, counts, finds that are sent, and --serve]",
)
@click.option(
    "--serve",
    is_flag=False,
    flag_value="127.0.0.1:8080",
    metavar="[[HOST:]PORT]",
    help="Serve a page with the live picture, on 127.0.0.1:8080 unless you name another address.",
)
@click.option("--show", is_flag=True, help="Show the picture in a window. Q or Esc stops the run.")
@click.option("--max-frames", type=click.IntRange(min=1), metavar="N", help="Stop after this many frames.")
@click.option(
    "--around-finds",
    type=click.FloatRange(0, 600),
    is_flag=False,
    flag_value=5.0,
    metavar="[SECONDS]",
    help="Record video only while an object is in view, and for 5 s, or SECONDS, before and after.",
)
@click.option("--status-text/--no-status-text", default=True, help="Tell the pilot of finds, over a live --telemetry.")
@runtime_options
@geo_options
@survey_options
@click.option("--summary", metavar="FILE.json", help="Write the counts, in all and for each zone and line.")
@click.option("--crops", metavar="DIR", help="Write the best picture of each object.")
def command(
    source_names: tuple[str, ...],
    targets: tuple[str, ...],
    overwrite: bool,
    track: bool | None,
    serve: str | None,
    show: bool,
    max_frames: int | None,
    around_finds: float | None,
    status_text: bool,
    telemetry: list[str | None],
    cameras: "list[Camera]",
    surveys: "list[Survey]",
    survey_files: list[Path],
    summary: str | None,
    crops: str | None,
    **options: Any,
) -> None:
    """Detect objects in videos, images, a camera or a stream.

    \b
      rsedge run --source flight.mp4 --out found.mp4 --out found.csv
      rsedge run --source photos/ --classes vehicle --out cars.geojson --out report.html
      rsedge run --source rtsp://camera/main --model thermal --serve

    The exit status is 1 if any input could not be read in full. Ctrl-C and SIGTERM complete every file.
    """
    from rsedge.app.group import JobGroup
    from rsedge.app.job import Job
    from rsedge.runtime import Runtime

    if not (targets or summary or crops or serve or show or (sys.stdout and sys.stdout.isatty())):
        targets = ("-",)
    inputs = [Path(path) for path in (options["model"], options["names"], *telemetry, *survey_files) if path]
    group = JobGroup(
        source_names,
        targets,
        serve=serve,
        show=show,
        max_frames=max_frames,
        other_inputs=inputs,
        overwrite=overwrite,
        summary=summary,
        crops=crops,
        around_finds_s=around_finds,
    )

    def run_job(job: Job, index: int, report: ProgressFn) -> "Summary":
        return job.run(
            runtime,
            track=track,
            telemetry=telemetry[index],
            camera=cameras[index],
            survey=surveys[index],
            status_texts=status_text,
            report=report,
        )

    with closing(group), Runtime(**options) as runtime, stopping_on_signals(group.stop, runtime.close) as signals:
        with progress_bar() as report:
            group.run(run_job, report)
        click.echo("\n".join(group.lines()), err=True)
        group.linger(until_stopped=bool(sys.stderr and sys.stderr.isatty()))
    if not (targets or summary or crops):
        click.echo("Nothing was saved. Add --out, as in --out found.jsonl --out found.mp4", err=True)
    if group.is_incomplete and signals:
        sys.exit(128 + signals[0])
    if group.has_problems:
        sys.exit(1)
