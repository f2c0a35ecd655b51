"""YOLO's descriptions of a data set: data.yaml, or a plain list of class names."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import yaml

from rsedge.datasets.image_index import ImageIndex
from rsedge.datasets.labels import LabelError, Problems, excerpt, read_lines, read_text
from rsedge.datasets.splits import listed_images
from rsedge.datasets.tree import fold, images_among, list_files, split_named, with_suffix, written_path

MAX_YAML_BYTES = 1 << 20
_MAX_PATH = 1024
_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_VAL_WORDS = ("val", "valid", "validation")
_ROBOFLOW_PATH = re.compile(r"\.\./(train|valid|val|test)/images")
_NUMBERED_NAME = re.compile(r"(\d{1,5})(?:\s*[:,;=]\s*|\s+)(\S.*)")
_NOTHING = ("", "~", "null", "None")


@dataclass(frozen=True)
class Description:
    class_names: list[str] | None
    images: dict[str, list[Path]]  # by split; empty if the file only names the classes


def read_description(file: Path, problems: Problems) -> Description | None:
    """None if this YAML file is about something else."""
    settings = _settings(file)
    if not settings and fold(file.stem) == "data":
        raise LabelError("it names neither classes nor images")
    if not {"names", "nc"} & settings.keys() and not {"train", "val"} <= settings.keys():
        return None
    if "kpt_shape" in settings:
        raise LabelError("these are key-point labels; export the data set for detection")
    return Description(_class_names(settings, file, problems), _split_images(settings, file, problems))


def read_names(file: Path) -> list[str] | None:
    """The class names in a data.yaml, if it has any."""
    return _class_names(_settings(file), file, Problems())


def _split_images(settings: dict[str, Any], file: Path, problems: Problems) -> dict[str, list[Path]]:
    base, root = "".join(_texts(settings, "path")), file.parent
    index = ImageIndex(lambda: images_among(list_files(root)), root, problems)
    images: dict[str, list[Path]] = {}
    places: list[tuple[str, str, _Place, set[Path]]] = []
    for key, split in _SPLIT_KEYS.items():
        for written in _texts(settings, key):
            # Roboflow's exports name all three folders, whether or not they hold them.
            optional = split == "test" or (split == "val" and written == "../valid/images")
            place = _locate(written, base, root)
            found = [] if not place else _images_at(place.path, index, problems)
            if place and found:
                images.setdefault(split, []).extend(found)
                places.append((key, written, place, set(found)))
                continue
            message = f"{key}: {excerpt(written)} {'holds no images' if place else 'does not exist'}"
            if optional:
                problems.tell(file, message)
            elif not place or place.path.is_dir() or not any(problem.path == place.path for problem in problems):
                problems.add(file, None, message, fatal=True)
    for key, written, place, own in places:
        if not place.is_substitute:
            continue
        missing = f"{key}: {excerpt(written_path(base) / written_path(written))} does not exist"
        # Entries that moved together may overlap, as they did before.
        rivals = [found for _, text, at, found in places if text != written and (at == place or not at.is_substitute)]
        if not all(map(own.isdisjoint, rivals)):
            problems.add(file, None, f"{missing}, and {place.path} holds the images of another entry", fatal=True)
        else:
            problems.tell(file, f"{missing}, so {place.path} is used")
    if "val" not in images and "train" in images and (unused := _unnamed_val(places[0][2].path, root)):
        problems.tell(file, f"it has no 'val', so {unused} is not used")
    return images


def _unnamed_val(train: Path, root: Path) -> Path | None:
    tail = train.relative_to(root) if train.is_relative_to(root) else Path()
    twins = (
        root.joinpath(*(word if split_named(part) == "train" else part for part in tail.parts)) for word in _VAL_WORDS
    )
    return next((twin for twin in twins if twin != train and twin != root and twin.exists()), None)


class _Loader(yaml.BaseLoader):
    """Builds nothing but text, lists and mappings: no code runs, and a class called "no" stays a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value.lower() in seen:  # YAML would keep only the last
                raise LabelError(f"{excerpt(key.value)} is given twice", key.start_mark.line + 1)
            seen.add(key.value.lower())
        return super().construct_mapping(node, deep)


def _settings(file: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(read_text(file, MAX_YAML_BYTES).expandtabs(), _Loader)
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


def _class_names(settings: dict[str, Any], file: Path, problems: Problems) -> list[str] | None:
    names = settings.get("names")
    if names is None:
        return None
    if isinstance(names, str) and (place := _locate(names, "", file.parent)) and place.path.is_file():
        if place.is_substitute:
            problems.tell(file, f"names: {excerpt(names)} does not exist, so {place.path} is used")
        return read_class_list(place.path)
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
    """One name on each line, perhaps quoted, or after its id."""
    lines = [(number, line.strip(",; \t")) for number, line in read_lines(file) if not line.startswith("#")]
    if not lines:
        raise LabelError(f"{file.name} is empty; write the class names into it, one a line")
    numbered = [_NUMBERED_NAME.fullmatch(line) for _, line in lines]
    if len(lines) > 1 and all(numbered):
        by_id = {int(match[1]): match[2] for match in numbered if match}
        if set(by_id) != set(range(len(lines))):
            raise LabelError(
                "the numbers before the names must count up from 0, as those in the labels do", lines[0][0]
            )
        lines = [(0, by_id[class_id]) for class_id in range(len(lines))]
    elif len(lines) == 1 and re.search("[,;\t]", lines[0][1]):
        raise LabelError("write each class name on a line of its own", lines[0][0])
    return [name[1:-1].strip() if re.fullmatch(r"""(["']).+\1""", name) else name for _, name in lines]


class _Place(NamedTuple):
    path: Path
    is_substitute: bool


def _locate(written: str, base: str, folder: Path) -> _Place | None:
    """Where a path in data.yaml leads. Such files outlive the machine that they were written on, so ever shorter tails
    of the path are tried beside the file as well, as long as they keep the folder that names the split."""
    path = written_path(base) / written_path(written)
    if len(str(path)) > _MAX_PATH:
        return None
    tails = [PurePosixPath(*path.parts[start:]) for start in range(len(path.parts) or 1)]
    split = next(filter(None, map(split_named, written_path(written).parts[::-1][:2])), None)
    inside = [
        tail
        for tail in tails
        if not tail.is_absolute() and ".." not in tail.parts and (not split or split in map(split_named, tail.parts))
    ]
    # Roboflow's paths start with a '../' too many, and must not reach another export that was unpacked one folder up.
    if not base and _ROBOFLOW_PATH.fullmatch(str(path)):
        if own := _existing(folder / tails[1]):
            return _Place(own, False)
        is_whole_export = _existing(folder / "train/images") is not None
    else:
        is_whole_export = False
    if not is_whole_export and (as_written := _existing(folder / path)):
        return _Place(as_written, False)
    respelt = [
        PurePosixPath(*(word if fold(part) in _VAL_WORDS else part for part in tail.parts))
        for tail in inside
        for word in _VAL_WORDS
    ]
    substitute = next(filter(None, (_existing(folder / tail) for tail in (*inside, *respelt))), None)
    return _Place(substitute, True) if substitute else None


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


def _images_at(place: Path, index: ImageIndex, problems: Problems) -> list[Path]:
    """The images in a folder, or those that a list file names."""
    return images_among(list_files(place)) if place.is_dir() else listed_images(place, index, problems)


def label_files_for(images: list[Path]) -> list[Path]:
    """The text files beside the images, and those in the `labels` folder that mirrors their `images` folder."""
    folders = dict.fromkeys(image.parent for image in images)
    mirrors: dict[Path, None] = {}
    for folder in folders:
        parts = [fold(part) for part in folder.parts]
        # CVAT keeps an image's own path, which gives images/train/images.
        for at in [i for i, part in enumerate(parts) if part in ("images", "jpegimages")][::-1] or [len(parts)]:
            twins = (Path(*folder.parts[:at], kind, *folder.parts[at + 1 :]) for kind in ("labels", "labelTxt"))
            if found := list(filter(None, map(_existing, twins))):
                mirrors |= dict.fromkeys(found)
                break
    return with_suffix((file for folder in mirrors | folders for file in sorted(folder.glob("[!.]*"))), ".txt")
