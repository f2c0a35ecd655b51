"""The options that ask for a survey's answers."""

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rsedge.cli.geo_options import for_each_source
from rsedge.cli.options import with_options

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPTIONS = (
    click.option(
        "--zone",
        multiple=True,
        metavar="NAME=X,Y,X,Y,X,Y,...",
        help="Count objects in this polygon, given in pixels of the first frame and fixed to the ground.",
    ),
    click.option("--line", multiple=True, metavar="NAME=X,Y,X,Y", help="Count crossings of this line, likewise."),
    click.option("--zones", multiple=True, type=_FILE, help="A GeoJSON, KML or GeoPackage layer of zones and lines."),
    click.option("--dem", multiple=True, type=_FILE, help="A GeoTIFF of the terrain, in place of flat ground."),
    click.option("--min-size", type=float, default=0.0, metavar="METRES", help="Leave out shorter objects."),
    click.option("--max-size", type=float, default=math.inf, metavar="METRES", help="Leave out longer objects."),
)


def survey_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command. It receives `surveys`, by source, and their `survey_files`."""

    @functools.wraps(command)
    def with_surveys(**options: Any) -> None:
        from rsedge.survey import Line, Survey, Zone, read_zones

        marks = [_parsed(kind, text) for kind in (Zone, Line) for text in options.pop(kind.__name__.lower())]
        layers, dems = options.pop("zones"), options.pop("dem")
        marks += [mark for layer in layers for mark in read_zones(layer)]
        sizes = {f"{name}_m": options.pop(name) for name in ("min_size", "max_size")}
        each_dem = for_each_source("dem", dems, len(options.get("source_names", [None])))
        surveys = [Survey(zones=marks, dem=dem, **sizes) for dem in each_dem]
        command(surveys=surveys, survey_files=[*layers, *dems], **options)

    return with_options(with_surveys, *_OPTIONS)


def _parsed(kind: type, text: str) -> Any:
    name, _, numbers = text.rpartition("=")
    if not name.strip():
        raise click.UsageError(f"--{kind.__name__.lower()} {text} has no name. Write it as NAME=x,y,x,y,...")
    return kind(name.strip(), re.findall(r"[^\s,;()\[\]]+", numbers))
