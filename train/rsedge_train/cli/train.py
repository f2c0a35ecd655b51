from pathlib import Path
from typing import Any, get_args

import click

from rsedge.cli.help import GroupedCommand
from rsedge.cli.progress import progress_bar
from rsedge.errors import needs_extra
from rsedge_train.architectures import ARCHITECTURES
from rsedge_train.cli.options import given, training_options
from rsedge_train.recipes import RECIPES, AnchorMethod, BoxLossName, chances
from rsedge_train.run_folder import LAST


@click.command(cls=GroupedCommand)
@click.option("--data", type=click.Path(path_type=Path), help="A folder of labelled images, or its data.yaml.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="A new folder.  [default: runs/train-N]")
@click.option(
    "--init",
    metavar="NAME|FILE|none",
    help="A bundled model, checkpoint, best.onnx or YOLOv5 .pt.  [default: the bundled model that suits the data]",
)
@click.option("--resume", is_flag=True, help="Carry on the run in --out, or the latest, with its own options.")
@click.option("--recipe", type=click.Choice(list(RECIPES)), help="A set of defaults: ours, or a paper's.")
@click.option(
    "--arch", type=click.Choice(list(ARCHITECTURES)), help="The architecture.  [default: that of --init, or aerial-n]"
)
@click.option("--attention/--no-attention", default=None, help="RCA in a YOLOv5; MAB in a YOLO-HR.")
@click.option("--prune/--no-prune", "pruned", default=None, help="The first paper's shallower backbone.")
@click.option("--anchors", type=click.Choice(get_args(AnchorMethod)), help="How anchors are fitted to the boxes.")
@click.option("--box-loss", type=click.Choice(get_args(BoxLossName)), help="The loss on a box's place and size.")
@click.option(
    "--overhead/--oblique",
    default=None,
    help="Only views from straight above are turned.  [default: told from the labels]",
)
@click.option("--augment", multiple=True, metavar="NAME=CHANCE", help="Set one augmentation, as in mosaic=0.5.")
@click.option("--patience", type=click.IntRange(1), metavar="EPOCHS", help="Stop after this long with no gain.")
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="On one CPU, one seed gives the same weights."
)
@training_options
def train(
    data: Path | None,
    out: Path | None,
    init: str | None,
    resume: bool,
    recipe: str | None,
    augment: tuple[str, ...],
    device: str,
    workers: int | None,
    **options: Any,
) -> None:
    """Train a detector, and print the path of its ONNX file.

    Only --data is needed: the starting model, the size and the length of the run are chosen to suit it.
    """
    changes = given(options)
    if data is None and not resume:
        raise click.UsageError("Missing option '--data'")
    with needs_extra("train", "Training"):
        from rsedge_train import training

    with progress_bar() as report:
        # A run that was killed before its first checkpoint has nothing to resume from, so it starts again.
        if data is None or (resume and (out is None or (out / LAST).exists())):
            changes |= chances(augment) | ({"recipe": recipe} if recipe else {})
            model = training.resume(out, data, changes=changes, device=device, workers=workers, report=report)
        else:
            dataset, chosen, start = training.plan(data, recipe or "default", changes, augment, init, device, report)
            model = training.train(
                dataset, chosen, out, found_at=data, init=start, device=device, workers=workers, report=report
            )
    if model is not None:
        click.echo(model)
