"""The options that `train` and `ablate` share. Those of a recipe are named as its fields, and None leaves them be."""

import math
from typing import get_args

import click

from rsedge.cli.options import Command, bands_option, device_option
from rsedge_train.architectures import Activation

MAX_IMGSZ = 4096


def _positive(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter(f"{value} is not a number above 0")
    return value


_OPTIONS = (
    click.option("--activation", type=click.Choice(get_args(Activation)), help="relu is faster in INT8 on a CPU."),
    click.option(
        "--imgsz", type=click.IntRange(64, MAX_IMGSZ), metavar="N", help="The longer side to which images are scaled."
    ),
    click.option(
        "--epochs",
        type=click.IntRange(1),
        metavar="N",
        help="How long to train.  [default: the recipe's, or about an hour on a CPU]",
    ),
    click.option("--minutes", type=float, callback=_positive, help="Train for this long, in place of --epochs."),
    click.option(
        "--crop",
        type=click.IntRange(64, MAX_IMGSZ),
        metavar="N",
        help="The side of a training window.  [default: to suit the objects]",
    ),
    click.option("--batch", type=click.IntRange(2, 4096), metavar="N", help="Windows a step, in each process."),
    click.option("--lr", type=float, callback=_positive, help="The greatest learning rate."),
    click.option("--validate-every", type=click.IntRange(1), metavar="EPOCHS", help="How often to score on val."),
    bands_option,
    device_option,
    click.option("--workers", type=click.IntRange(0, 256), metavar="N", help="Processes that prepare batches."),
)


def training_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def given(options: dict[str, object]) -> dict[str, object]:
    """The recipe's fields that the user set."""
    if options["epochs"] is not None and options["minutes"] is not None:
        raise click.UsageError("Give --epochs or --minutes, not both")
    return {name: value for name, value in options.items() if value is not None}
