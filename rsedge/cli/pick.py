"""rsedge pick"""

import shlex
import sys
from pathlib import Path
from typing import Any, Literal

import click

from rsedge.cli import options
from rsedge.cli.help import GroupedCommand
from rsedge.cli.progress import progress_bar


@click.command("pick", cls=GroupedCommand, short_help="Choose frames to label, and write them as a data set.")
@click.option(
    "--source",
    "sources",
    required=True,
    multiple=True,
    metavar="SRC",
    help="A video, a folder or a glob. May be repeated.",
)
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The data set's folder.")
@click.option(
    "--count", type=click.IntRange(1), metavar="N", default=200, show_default=True, help="How many frames to pick."
)
@click.option(
    "--format",
    "label_format",
    type=click.Choice(["yolo", "coco"]),
    default="yolo",
    show_default=True,
    help="The labels' format.",
)
@click.option(
    "--data", type=click.Path(path_type=Path), help="What is labelled already. Frames like these are avoided."
)
@options.overwrite_option
@options.runtime_options
def command(
    sources: tuple[str, ...],
    out: Path,
    count: int,
    label_format: Literal["yolo", "coco"],
    data: Path | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Choose the frames on which the model is least sure, and that are most unlike each other.

    They are written with the model's detections as labels, to be corrected in CVAT or Label Studio and trained on.
    """
    from rsedge.datasets import inspect_dataset
    from rsedge.picking import pick_frames
    from rsedge.runtime import Runtime

    with progress_bar() as report, Runtime(**settings) as runtime:
        labelled = inspect_dataset(data, report) if data else None
        picked = pick_frames(
            runtime,
            sources,
            out,
            count,
            label_format=label_format,
            labelled=labelled,
            overwrite=overwrite,
            report=report,
        )
    boxes = sum(len(sample.boxes) for sample in picked.samples)
    click.echo(
        f"Wrote {len(picked.samples)} of {picked.considered} frames to {out}, with {boxes} model-labelled boxes. "
        f"Correct them, and then: rsedge train --data {shlex.quote(str(out))}",
        err=True,
    )
    if picked.problems:
        sys.exit(1)
