from pathlib import Path
from typing import Any

import click

from rsedge.cli.help import GroupedCommand
from rsedge.cli.progress import progress_bar
from rsedge.errors import needs_extra
from rsedge_train.cli.options import given, training_options
from rsedge_train.recipes import RECIPES, adapt


@click.command(cls=GroupedCommand)
@click.argument("paper", type=click.Choice(["rca", "yolo-hr"]))
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True, help="A labelled data set.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for its runs.  [default: runs/ablate-PAPER]",
)
@click.option("--size", type=click.Choice(["n", "s"]), default="s", show_default=True, help="The models' width.")
@click.option(
    "--seeds", type=click.IntRange(1, 100), metavar="N", default=3, show_default=True, help="Runs of each row."
)
@click.option("--jobs", type=click.IntRange(1, 64), metavar="N", default=1, show_default=True, help="Runs at a time.")
@click.option("--recipe", type=click.Choice(list(RECIPES)), help="A set of defaults.  [default: the paper's]")
@training_options
def ablate(
    paper: str,
    data: Path,
    out: Path | None,
    size: str,
    seeds: int,
    jobs: int,
    recipe: str | None,
    device: str,
    workers: int | None,
    **options: Any,
) -> None:
    """Run a paper's ablation and print its table. Repeat the command to carry on after an interruption."""
    chosen = adapt(RECIPES[recipe or paper], given(options))
    with needs_extra("train", "An ablation"):
        from rsedge_train import ablation

    rows, out = ablation.rows_of(paper, size), out or Path("runs") / f"ablate-{paper}"
    with progress_bar() as report:
        table = ablation.ablate(
            rows, data, chosen, out, seeds=seeds, jobs=jobs, device=device, workers=workers, report=report
        )
    click.echo(table)
