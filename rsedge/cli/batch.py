"""`rsedge batch`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rsedge.cli.geo_options import camera_options
from rsedge.cli.help import GroupedCommand
from rsedge.cli.options import overwrite_option, runtime_options
from rsedge.cli.progress import progress_bar
from rsedge.cli.signals import stopping_on_signals
from rsedge.cli.survey_options import survey_options

if TYPE_CHECKING:
    from rsedge.geo.pose import Camera
    from rsedge.survey import Survey

_LOG_INTERVAL_S = 10.0


@click.command("batch", cls=GroupedCommand)
@click.option(
    "--source",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of videos, photos and GeoTIFFs, with all its subfolders.",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for summary.json, map.geojson and each file's results: a/x.mp4 gives a/x.mp4.jsonl.",
)
@click.option(
    "--format",
    "formats",
    multiple=True,
    default=["jsonl"],
    show_default=True,
    metavar="SUFFIX",
    help="jsonl, csv, json (COCO), geojson, kml, gpkg or html; mp4 for videos; jpg or png for stills. May be repeated.",
)
@overwrite_option
@click.option("--track/--no-track", default=True, help="Count each object of a video, or of a folder's photos, once.")
@click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Processes on this machine.  [default: one for each GPU or, without any, for each core]",
)
@click.option("--cluster", metavar="ADDRESS", help="Use the workers of this Dask scheduler, as in tcp://host:8786.")
@runtime_options
@camera_options
@survey_options
def command(
    source: Path,
    out: Path,
    formats: tuple[str, ...],
    overwrite: bool,
    track: bool,
    workers: int | None,
    cluster: str | None,
    camera: "Camera",
    surveys: "list[Survey]",
    survey_files: list[Path],
    **options: Any,
) -> None:
    """Detect objects in a whole archive, on all cores or a cluster.

    Repeating the command does only what is missing or has changed. The exit status is 1 if any file could not be read
    in full.
    """
    from rsedge.batch.driver import Batch

    if cluster is not None and workers is not None:
        raise click.UsageError("--workers is for this machine, and a cluster has its own. Give one of the two.")
    if cluster is not None and not cluster.strip():
        raise click.UsageError("--cluster is empty. Give the scheduler's address, as in tcp://host:8786.")
    with progress_bar(log_interval_s=_LOG_INTERVAL_S) as report:
        batch = Batch(
            source,
            out,
            [name for names in formats for name in names.split(",")],
            options=options,
            track=track,
            camera=camera,
            survey=surveys[0],
            other_inputs=survey_files,
            overwrite=overwrite,
            report=report,
        )
        with stopping_on_signals(batch.stop, lambda: None) as signals:
            overview = batch.run(cluster=cluster, workers=workers, report=report)
    click.echo("\n".join(overview.lines()), err=True)
    if overview.incomplete:
        sys.exit(128 + signals[0])
    if overview.failed or overview.damaged:
        sys.exit(1)
