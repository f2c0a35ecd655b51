"""YOLO's descriptions of a data set: data.yaml, or a plain list of class names."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from rsedge.datasets.labels import LabelError, Problems, excerpt, read_lines, read_text
from rsedge.datasets.splits import listed_images
from rsedge.datasets.tree import ImageIndex, fold, images_among, list_files, with_suffix, written_path

MAX_YAML_BYTES = 1 << 20
_MAX_PATH = 1024
_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_NOTHING = ("", "~", "null", "None")


@dataclass(frozen=True)
class Description:
    class_names: list[str] | None
    images: dict[str, list[Path]]  # by split; empty if the file only names the classes


def read_description(file: Path, problems: Problems) -> Description | None:
    """None if this YAML file is about something else."""
    settings = _settings(file)
    if not {"names", "nc"} & settings.keys() and not {"train", "val"} <= settings.keys():
        return None
    if "kpt_shape" in settings:
        raise LabelError("these are key-point labels; export the data set for detection")
    images: dict[str, list[Path]] = {}
    for key, split in _SPLIT_KEYS.items():
        for written in _texts(settings, key):
            if place := _locate(written, "".join(_texts(settings, "path")), file.parent):
                images.setdefault(split, []).extend(_images_at(place, file.parent, problems))
            else:
                # Roboflow's exports name all three folders, whether or not they hold them.
                optional = split == "test" or (split == "val" and written == "../valid/images")
                problems.add(file, key, f"{excerpt(written)} does not exist", fatal=not optional)
    return Description(_class_names(settings, file), images)


def _settings(file: Path) -> dict[str, Any]:
    try:
        # BaseLoader builds nothing but text, lists and mappings: no code runs, and a class called "no" stays a word.
        settings = yaml.load(read_text(file, MAX_YAML_BYTES).expandtabs(), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise LabelError(f"not valid YAML: {error.problem}", line) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise LabelError("not valid YAML: it holds control characters, or is nested too deeply") from error
    return {key.lower(): value for key, value in settings.items()} if isinstance(settings, dict) else {}


def _texts(settings: dict[str, Any], key: str) -> list[str]:
    value = settings.get(key, "")
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) and "\0" not in item for item in values):
        raise LabelError(f"{key!r} must be a path or a list of paths")
    return list(dict.fromkeys(item for item in values if item not in _NOTHING))


def _class_names(settings: dict[str, Any], file: Path) -> list[str] | None:
    names = settings.get("names")
    if names is None:
        return None
    if isinstance(names, str) and (names_file := _locate(names, "", file.parent)) and names_file.is_file():
        return read_class_list(names_file)
    if isinstance(names, dict):
        if set(names) != {str(class_id) for class_id in range(len(names))}:
            raise LabelError("the ids under 'names' must count up from 0 with no gaps")
        names = [names[str(class_id)] for class_id in range(len(names))]
    if not (isinstance(names, list) and names and all(isinstance(name, str) and name.strip() for name in names)):
        raise LabelError("'names' must list the classes, as in: names: [car, truck]")
    if settings.get("nc", "") not in (*_NOTHING, str(len(names))):
        raise LabelError(f"'names' lists {len(names)} classes, but 'nc' gives another number")
    return [name.strip() for name in names]


def read_class_list(file: Path) -> list[str]:
    if not (names := [line for _, line in read_lines(file)]):
        raise LabelError(f"{file.name} is empty; write the class names into it, one a line")
    return names


def find_class_list(files: list[Path]) -> Path | None:
    lists = (f for f in files if fold(f.name) in ("classes.txt", "_darknet.labels") or f.suffix.lower() == ".names")
    return min(lists, key=lambda file: len(file.parts), default=None)


def _locate(written: str, base: str, folder: Path) -> Path | None:
    """Where a path in data.yaml leads. Such files outlive the machine that they were written on, and Roboflow's
    start with a '../' too many, so ever shorter tails of the path are tried beside the file as well."""
    path = written_path(base) / written_path(written)
    if len(str(path)) > _MAX_PATH:
        return None
    tails = [PurePosixPath(*path.parts[start:]) for start in range(len(path.parts) or 1)]
    inside = [tail for tail in tails if not tail.is_absolute() and ".." not in tail.parts]
    # Roboflow's '../train' must not reach another export that was unpacked one folder up.
    tried = [*inside[:1], path, *inside[1:]] if path.parts[:1] == ("..",) and not base else [path, *inside]
    return next(filter(None, (_existing(folder / tail) for tail in tried)), None)


def _existing(path: Path) -> Path | None:
    """`path`, or the same in another letter case."""
    path = Path(os.path.normpath(path))
    try:
        if path.exists():
            return path
        parent = _existing(path.parent) if path.parent != path else None
        return (
            next((child for child in parent.iterdir() if fold(child.name) == fold(path.name)), None) if parent else None
        )
    except (OSError, RecursionError):
        return None


def _images_at(place: Path, root: Path, problems: Problems) -> list[Path]:
    """The images in a folder, or those that a list file names."""
    if place.is_dir():
        return images_among(list_files(place))
    return listed_images(place, ImageIndex(images_among(list_files(root))), root, problems)


def label_files_for(images: list[Path]) -> list[Path]:
    """The text files beside the images, and those in the `labels` folder that mirrors their `images` folder."""
    folders = dict.fromkeys(image.parent for image in images)
    mirrors: dict[Path, None] = {}
    for folder in folders:
        parts = [fold(part) for part in folder.parts]
        at = max((i for i, part in enumerate(parts) if part in ("images", "jpegimages")), default=len(parts))
        for kind in ("labels", "labelTxt"):
            if mirror := _existing(Path(*folder.parts[:at], kind, *folder.parts[at + 1 :])):
                mirrors[mirror] = None
    return with_suffix((file for folder in mirrors | folders for file in sorted(folder.glob("[!.]*"))), ".txt")
