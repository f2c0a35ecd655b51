"""rsedge eval"""

import json
from pathlib import Path
from typing import Any

import click

from rsedge.cli import options
from rsedge.cli.help import GroupedCommand
from rsedge.cli.progress import progress_bar


def _parse_renames(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} has no '='. Give the data's name and then the model's, as car=vehicle")
    return dict(text.split("=", 1) for text in texts)


@click.command("eval", cls=GroupedCommand, short_help="Score a model on labelled images.")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="MODEL",
    help="A model, as for `run`. Repeat it to compare accuracy and speed.  [default: drone]",
)
@options.names_option
@click.option("--data", required=True, type=click.Path(path_type=Path), help="A labelled data set.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="An .html page that shows the errors, worst pictures first.",
)
@options.overwrite_option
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
    metavar="SCORE",
    help="The score from which precision, recall and duplicates are counted; mAP uses all.  [default: the model's]",
)
@options.device_option
@options.imgsz_option
@options.tile_option
@options.tta_option
@options.bands_option
@options.suppression_options
@options.json_option
def command(
    models: tuple[str, ...], data: Path, out: Path | None, overwrite: bool, split: str, as_json: bool, **settings: Any
) -> None:
    """Score a model on labelled images: COCO mAP by class and by object size, its errors, and its best threshold."""
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("Name an .html file. For the figures, use --json", param_hint="--out")
    from rsedge.datasets import load_dataset
    from rsedge.evaluation.comparison import comparison_rows, evaluate_models
    from rsedge.util.claims import Claim
    from rsedge.util.files import write_atomically
    from rsedge.util.text_tables import format_table

    with Claim([out] if out else [], overwrite=overwrite), progress_bar() as report:
        dataset = load_dataset(data, report)
        evaluations = evaluate_models(models or [None], dataset, split, report=report, **settings)
        if out:
            from rsedge.evaluation.page import render_page

            write_atomically(out, render_page(evaluations, dataset.root, report))
    if as_json:
        figures = [each.to_json() | {"split": split} for each in evaluations]
        click.echo(json.dumps({"models": figures} if len(figures) > 1 else figures[0], indent=2))
    else:
        click.echo(format_table(comparison_rows(evaluations)) if len(models) > 1 else evaluations[0].scores.to_text())
    if out:
        click.echo(f"Wrote {out}", err=True)
