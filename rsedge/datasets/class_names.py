"""Telling which of a model's classes each class of a data set is."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rsedge.datasets.dataset import class_key
from rsedge.errors import InputError
from rsedge.model.catalogue import BUNDLED_CLASSES

# What published data sets call a class, and its usual name. Both sides are as `class_key` gives them.
SYNONYMS = {
    "pedestrian": "person",
    "people": "person",
    "human": "person",
    "awning tricycle": "tricycle",
    "motor": "motorcycle",
    "motorbike": "motorcycle",
    "lorry": "truck",
    "aeroplane": "airplane",
    "plane": "airplane",
    "harbour": "harbor",
}

logger = logging.getLogger(__name__)


def find_class(name: str, model_names: Sequence[str]) -> int | None:
    """The model's id for the class of this name or, only if it has none, for the name's synonym."""
    keys, key = [class_key(model_name) for model_name in model_names], class_key(name)
    return next((keys.index(wanted) for wanted in (key, SYNONYMS.get(key)) if wanted in keys), None)


def match_classes(
    data_names: Sequence[str], model_names: Sequence[str], rename: Mapping[str, str]
) -> NDArray[np.int32]:
    """The model's id for each of the data's classes, or -1. `rename` goes before equal names and synonyms."""
    model_ids = {class_key(name): class_id for class_id, name in enumerate(model_names)}
    data_keys = [class_key(name) for name in data_names]
    for old, new in rename.items():
        if class_key(old) not in data_keys:
            raise InputError(f"--rename {old}={new}: the data has no class {old!r}, only: {_listed(data_names)}")
        if class_key(new) not in model_ids:
            raise InputError(f"--rename {old}={new}: the model has no class {new!r}, only: {_listed(model_names)}")
    if not rename and data_keys == [class_key(name) for name in model_names]:
        return np.arange(len(data_keys), dtype=np.int32)  # right even where two classes bear one name
    renamed = {class_key(old): class_key(new) for old, new in rename.items()}
    synonyms = {key: usual for key, usual in SYNONYMS.items() if key not in model_ids and usual in model_ids}
    keys = synonyms | renamed
    matched = np.array([model_ids.get(keys.get(key, key), -1) for key in data_keys], np.int32)
    unknown = [name for name, class_id in zip(data_names, matched, strict=True) if class_id < 0]
    if len(unknown) == len(data_names):
        raise InputError(
            f"The data's classes ({_listed(data_names)}) and the model's ({_listed(model_names)}) have no name in "
            "common. Use a model that was trained on this data, or pair them with: rsedge eval --rename DATA=MODEL"
        )
    if taken := [i for i, key in enumerate(data_keys) if key in synonyms and key not in renamed]:
        logger.info("Scoring %s", ", ".join(f"{data_names[i]!r} as {model_names[matched[i]]!r}" for i in taken))
    if unknown:
        logger.warning("The model has no class called %s, so those objects are not scored", _listed(unknown))
        for model, classes in BUNDLED_CLASSES.items():
            if all(find_class(name, classes) is not None for name in data_names):
                logger.warning("--model %s has all of this data's classes", model)
    return matched


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
