"""All that a batch's workers need to know, and the keys that tell whether a result still holds."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rsedge.backends.devices import parse_device
from rsedge.batch.archive import Item, file_version
from rsedge.errors import InputError
from rsedge.geo.pose import Camera
from rsedge.model import Model
from rsedge.outputs.targets import FORMATS, is_video, shows_each_object_once
from rsedge.runtime.settings import model_for
from rsedge.survey import Survey
from rsedge.util.cache import key_of
from rsedge.version import __version__


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Its paths are absolute, since a worker has a working folder of its own."""

    source: Path
    suffixes: tuple[str, ...]
    options: Mapping[str, Any]  # of `Runtime`
    track: bool
    camera: Camera
    survey: Survey
    model_key: str
    picture_key: str  # of all that decides the results of one photo
    survey_key: str  # and of anything else

    def key_of(self, item: Item) -> str:
        settings = self.survey_key if self.is_survey(item) else self.picture_key
        return key_of(settings, item.name, item.version, packages=())[:32]

    def is_survey(self, item: Item) -> bool:
        """Whether its objects go into the totals. Those of a photo do so through its folder."""
        return item.kind != "photo" or not self.track

    def suffixes_of(self, item: Item) -> list[str]:
        if item.kind == "folder":
            return [suffix for suffix in self.suffixes if shows_each_object_once(f"a{suffix}")]
        if item.kind == "video":
            return [suffix for suffix in self.suffixes if not FORMATS[suffix].is_picture]
        return [suffix for suffix in self.suffixes if not is_video(f"a{suffix}")]


def settings_for(
    source: Path, formats: Iterable[str], options: Mapping[str, Any], *, track: bool, camera: Camera, survey: Survey
) -> Settings:
    suffixes = sorted({f".{name.strip().lstrip('.').lower()}" for name in formats})
    for suffix in set(suffixes) - FORMATS.keys():
        raise InputError(f"There is no --format '{suffix[1:]}'. Use {', '.join(known[1:] for known in FORMATS)}")
    parse_device(options.get("device", "auto"))
    if survey.zones and not track:
        raise InputError("Zones and lines count tracked objects. Leave out --no-track.")
    options = {name: _absolute(value) if name in ("model", "names") else value for name, value in options.items()}
    dem = None if survey.dem is None else Path(survey.dem).absolute()
    model_key = key_of_model(model_for(options.get("model"), options.get("names")))
    detection = sorted(
        (name, value)
        for name, value in options.items()
        if value is not None and name not in ("model", "names", "device")
    )
    ground = camera, dem and file_version(dem), survey.min_size_m, survey.max_size_m
    picture_key = key_of(__version__, model_key, detection, track, ground, packages=())
    marks = [(type(mark).__name__, mark.name, mark.on_map, mark.shape.wkb) for mark in survey.zones]
    return Settings(
        source=source.absolute(),
        suffixes=tuple(suffixes),
        options=options,
        track=track,
        camera=camera,
        survey=replace(survey, dem=dem),
        model_key=model_key,
        picture_key=picture_key,
        survey_key=key_of(picture_key, marks, packages=()),
    )


def key_of_model(model: Model) -> str:
    """By content, so that a copy is the same model and one that was trained again is not."""
    model = model.float_source or model
    return key_of(model.content, model.info, packages=())


def _absolute(value: object) -> object:
    is_file = isinstance(value, str | os.PathLike) and Path(value).suffix and Path(value).is_file()
    return Path(value).absolute() if is_file or isinstance(value, Path) else value  # type: ignore[arg-type]
