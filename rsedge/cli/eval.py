"""rsedge eval"""

import json
from pathlib import Path
from typing import Any

import click

from rsedge.cli import options
from rsedge.cli.progress import progress_bar


def _parse_renames(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} has no '='. Give the data's name and then the model's, as car=vehicle")
    return dict(text.split("=", 1) for text in texts)


@click.command("eval", short_help="Score a model on labelled images.")
@options.model_option
@options.names_option
@click.option("--data", required=True, type=click.Path(path_type=Path), help="A labelled data set.")
@click.option("--split", default="val", show_default=True, metavar="train|val|test|all", help="Which images.")
@click.option(
    "--rename",
    multiple=True,
    callback=_parse_renames,
    metavar="DATA=MODEL",
    help="Score a class of the data as this class of the model. May be repeated.",
)
@click.option(
    "--conf",
    type=click.FloatRange(0, 1),
    help="The score from which precision, recall and duplicates are counted; mAP uses all.  [default: the model's]",
)
@options.device_option
@options.imgsz_option
@options.tile_option
@options.bands_option
@options.suppression_options
@options.json_option
def command(data: Path, split: str, rename: dict[str, str], conf: float | None, as_json: bool, **settings: Any) -> None:
    """Score a model on labelled images: COCO mAP, by class and by object size."""
    from rsedge.datasets import load_dataset
    from rsedge.evaluation import EVAL_CONF, evaluate
    from rsedge.runtime import Runtime

    with progress_bar() as report:
        dataset = load_dataset(data, report)
        with Runtime(conf=EVAL_CONF, **settings) as runtime:
            scores = evaluate(runtime, dataset, split, conf=conf, rename=rename, report=report)
            described = {"split": split, "device": runtime.description}
    click.echo(json.dumps(scores.to_json() | described, indent=2) if as_json else scores.to_text())
