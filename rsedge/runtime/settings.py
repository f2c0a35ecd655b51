"""Checking a `Runtime`'s arguments, and filling them in from the model."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from rsedge.errors import InputError
from rsedge.model import Model, ModelInfo, load_model
from rsedge.model.bundled import bundled_model
from rsedge.model.catalogue import BUNDLED_CLASSES, CLASS_GROUPS, bundled_name, group_members
from rsedge.model.manifest import Engine
from rsedge.ops.framing import Framing, Imgsz

logger = logging.getLogger(__name__)

Names: TypeAlias = str | os.PathLike[str] | Sequence[str]  # a file of class names, or the names


def model_for(model: str | os.PathLike[str] | Model | None, names: Names | None, *, int8: bool = True) -> Model:
    """With `int8`, a bundled model comes in the form in which it runs."""
    bundled = bundled_name(model)
    if names is not None and (bundled or isinstance(model, Model)):
        raise InputError("--names gives the classes of a model file. Name that file with --model")
    if isinstance(model, Model):
        return model
    if bundled or model is None:
        return bundled_model(bundled) if int8 else load_model(bundled)
    if isinstance(names, str | os.PathLike):
        from rsedge.datasets.class_lists import read_class_names

        names = read_class_names(Path(names))
    return load_model(Path(model), names)


def framing_for(model: Model, imgsz: Imgsz, tile: bool | None, tta: bool | None) -> Framing:
    if not isinstance(model, Engine):
        return Framing(model.info, imgsz, tile, tta)
    profile = model.manifest.profile
    info = model.info if profile.flexible else replace(model.info, object_sizes=None)
    return Framing(info, imgsz, tile, tta, max_side=min(profile.input_hw))


def bands_for(info: ModelInfo, bands: Sequence[int] | None) -> Sequence[int] | None:
    if bands is None and info.bands:
        logger.info("Using --bands %s, with which the model was trained", ",".join(map(str, info.bands)))
        return info.bands
    return bands


def class_ids_of(classes: Iterable[str | int], class_names: Sequence[str]) -> list[int]:
    """The ids of classes given by name, in any letter case, by number or by group. An exact name comes first."""
    ids = {
        **{str(index): index for index in range(len(class_names))},
        **{name.casefold(): index for index, name in enumerate(class_names)},
        **{name: index for index, name in enumerate(class_names)},
    }
    wanted = []
    for given in [classes] if isinstance(classes, str | int) else classes:
        if isinstance(given, str):
            found = ids.get(given, ids.get(given.strip().casefold()))
        else:
            found = given if given in range(len(class_names)) else None
        wanted += _by_other_name(given, class_names) if found is None else [found]
    if not wanted:
        raise InputError("classes is empty, so nothing would be reported. Name a class, or leave it out for all")
    return list(dict.fromkeys(wanted))


def with_groups(class_ids: Sequence[int], class_names: Sequence[str]) -> list[int]:
    """With the other classes of their groups."""
    groups = (group_members(name, class_names) for name in CLASS_GROUPS)
    return [*class_ids, *(each for members in groups if set(members).intersection(class_ids) for each in members)]


def _by_other_name(given: str | int, class_names: Sequence[str]) -> list[int]:
    name = str(given)
    if members := group_members(name, class_names):
        return members
    from rsedge.datasets import find_class

    if (synonym := find_class(name, class_names)) is not None:
        return [synonym]
    others = [model for model, classes in BUNDLED_CLASSES.items() if find_class(name, classes) is not None]
    fix = f". --model {others[0]} has it" if others else ""
    raise InputError(f"This model has no class {given!r}. Its classes are: {', '.join(class_names)}{fix}")
