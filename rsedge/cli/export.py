import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rsedge.cli.help import GroupedCommand
from rsedge.cli.options import (
    bands_option,
    device_option,
    imgsz_option,
    json_option,
    model_option,
    names_option,
    overwrite_option,
    tile_option,
)
from rsedge.cli.progress import progress_bar

if TYPE_CHECKING:
    from rsedge.export import Verdict

_PATH = click.Path(path_type=Path)


@click.command("export", cls=GroupedCommand, short_help="Write a model as FP16 or INT8, and build its engine.")
@model_option
@names_option
@click.option("--fp16", is_flag=True, help="Half precision.  [default]")
@click.option("--int8", is_flag=True, help="Quantise, from the ranges in the model or from --calib or --data.")
@click.option("--out", type=_PATH, help="The ONNX file to write.  [default: NAME.fp16.onnx or NAME.int8.onnx]")
@overwrite_option
@imgsz_option
@click.option("--calib", type=_PATH, help="A folder of images, a data set or a video to calibrate on.")
@click.option("--data", type=_PATH, help="A labelled data set, on whose val split the accuracy is measured.")
@click.option("--method", type=click.Choice(["max", "percentile", "mse"]), help="How to choose ranges.  [default: mse]")
@click.option("--max-drop", type=float, default=1.0, show_default=True, help="The most mAP points that may be lost.")
@click.option("--check/--no-check", default=True, help="Refuse an export that is not shown to be accurate.")
@tile_option
@bands_option
@device_option
@click.option("--batch", type=int, default=1, show_default=True, help="How many images or tiles the engine takes.")
@json_option
def command(model: str | Path | None, fp16: bool, int8: bool, as_json: bool, **options: Any) -> None:
    """Write a model as FP16 or INT8, with a TensorRT engine where one can be built.

    An INT8 export is checked first, and so is an FP16 one with --data or --calib. Nothing is written if it loses too
    much accuracy. Its height and width stay free unless --imgsz gives both.
    """
    if fp16 and int8:
        raise click.UsageError("Give --fp16 or --int8, not both.")
    from rsedge.export import AccuracyError, ExportOptions, export_model

    try:
        with progress_bar() as report:
            export = export_model(model, ExportOptions("int8" if int8 else "fp16", **options), report)
    except AccuracyError as error:
        _show(error.verdict, error.verdict.to_json() if as_json else None)
        raise
    _show(export.verdict, export.to_json() if as_json else None)
    for line in (*export.notes, f"Wrote {', '.join(map(str, export.written))}"):
        click.echo(line, err=True)


def _show(verdict: "Verdict | None", as_json: dict[str, Any] | None) -> None:
    from rsedge.export.table import format_verdict

    if as_json:
        click.echo(json.dumps(as_json, indent=2))
    elif verdict:
        click.echo(format_verdict(verdict))
