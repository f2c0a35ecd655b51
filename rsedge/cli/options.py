"""Options that several commands share. Each is named as the `Runtime` argument that it sets."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from rsedge.model.catalogue import BUNDLED_CLASSES, DEFAULT_MODEL, bundled_name

Command = TypeVar("Command", bound=Callable[..., Any])


def _parse_size(ctx: click.Context, param: click.Parameter, text: str | None) -> int | tuple[int, int] | None:
    if text is None or text.strip().lower() == "auto":
        return None
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX]\s*(\d{1,9})\s*)?", text)):
        raise click.BadParameter(f"{text!r} is not a size. Give auto, the longer side (640), or HEIGHTxWIDTH (384x640)")
    return int(match[1]) if match[2] is None else (int(match[1]), int(match[2]))


def _parse_names(ctx: click.Context, param: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _parse_bands(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\s*\d{1,9}\s*(,\s*\d{1,9}\s*)*", text):
        raise click.BadParameter(f"{text!r} is not a list of bands. Give those for red, green and blue, as 5,3,2")
    return tuple(int(band) for band in text.split(","))


class _ModelType(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if name := bundled_name(value):
            return name
        if not Path(value).exists():
            self.fail(f"{str(value)!r} does not exist, and is not one of {', '.join(BUNDLED_CLASSES)}", param, ctx)
        return super().convert(value, param, ctx)


model_option = click.option(
    "--model",
    type=_ModelType(dir_okay=False, path_type=Path),
    metavar="|".join([*BUNDLED_CLASSES, "FILE"]),
    help=f"A bundled model, an ONNX file or a TensorRT engine.  [default: {DEFAULT_MODEL}]",
)
names_option = click.option(
    "--names",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Class names for a model file that has none: one a line, a data.yaml or a config.json.",
)
device_option = click.option(
    "--device",
    default="auto",
    show_default=True,
    metavar="auto|cpu|cuda[:N]",
    help="auto takes a GPU if one can be used.",
)
imgsz_option = click.option(
    "--imgsz",
    callback=_parse_size,
    metavar="auto|N|HxW",
    help="The network input's longer side, or its exact size. auto suits it to the objects.  [default: auto]",
)
conf_option = click.option(
    "--conf", type=click.FloatRange(0, 1), metavar="SCORE", help="The lowest score to report.  [default: the model's]"
)
tile_option = click.option(
    "--tile/--no-tile",
    default=None,
    help="Cut pictures into tiles at full resolution.  [default: where the size needs it]",
)
tta_option = click.option(
    "--tta/--no-tta",
    default=None,
    help="Also detect in mirrored and rescaled copies: slower, and more accurate.  [default: photos, under auto]",
)
bands_option = click.option(
    "--bands",
    callback=_parse_bands,
    metavar="R,G,B",
    help="Which bands of multi-band imagery to use, counted from 1.  [default: the model's]",
)
classes_option = click.option(
    "--classes",
    callback=_parse_names,
    metavar="A,B",
    help="Report only these classes, by name, number or group (vehicle).",
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace files that rsedge did not make from other files, or that have changed."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_SUPPRESSION_OPTIONS = (
    click.option(
        "--nms",
        type=click.Choice(["soft", "hard", "none"]),
        help="Lower the scores of overlapping boxes, drop them, or keep them.  [default: soft, or the model's]",
    ),
    click.option(
        "--overlap",
        type=click.Choice(["siou", "iou"]),
        help="How overlap is measured.  [default: siou, or the model's]",
    ),
    click.option("--sigma", type=float, help="Soft NMS: lower values suppress more.  [default: the model's]"),
    click.option(
        "--nms-threshold", type=float, help="Hard NMS: the most overlap to allow.  [default: 0.45, or the model's]"
    ),
    click.option(
        "--class-agnostic/--by-class",
        default=None,
        help="Whether boxes of different classes suppress each other too.  [default: by class, or the model's]",
    ),
    click.option(
        "--max-detections", type=int, default=5000, show_default=True, help="A longer list is cut and flagged."
    ),
)


def with_options(command: Command, *options: Callable[[Command], Command]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def suppression_options(command: Command) -> Command:
    return with_options(command, *_SUPPRESSION_OPTIONS)


def runtime_options(command: Command) -> Command:
    """Every argument of `Runtime`, so that the command can pass its `**options` straight on."""
    shared = (
        model_option,
        names_option,
        device_option,
        conf_option,
        imgsz_option,
        tile_option,
        tta_option,
        bands_option,
        classes_option,
    )
    return with_options(command, *shared, *_SUPPRESSION_OPTIONS)
