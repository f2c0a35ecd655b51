"""`rsedge bench`."""

import json
from typing import Any

import click

from rsedge.cli.help import GroupedCommand
from rsedge.cli.options import json_option, runtime_options
from rsedge.cli.progress import progress_bar


@click.command("bench", cls=GroupedCommand, short_help="Time each stage of detection, and the whole.")
@click.option("--source", metavar="SRC", help="Anything that `rsedge run` takes.  [default: a synthetic 720p clip]")
@click.option(
    "--frames",
    type=click.IntRange(min=1),
    metavar="N",
    default=300,
    show_default=True,
    help="How many to time, in 10 s at most.",
)
@runtime_options
@json_option
def command(source: str | None, frames: int, as_json: bool, **options: Any) -> None:
    """Time each stage and the whole, from a source's frames to their detections."""
    from rsedge.app.bench import benchmark
    from rsedge.runtime import Runtime

    with Runtime(**options) as runtime, progress_bar() as report:
        measured = benchmark(runtime, source, frames=frames, report=report)
    click.echo(json.dumps(measured.to_json(), indent=2) if as_json else measured.to_text())
