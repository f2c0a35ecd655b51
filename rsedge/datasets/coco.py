"""COCO: a JSON file for each split, or one for all."""

import json
from pathlib import Path
from typing import Any

from rsedge.datasets.labels import Entry, Label, LabelError, Listing, Problems, excerpt, numbers, read_text
from rsedge.datasets.tree import ImageIndex, shared_start, split_named, split_of_folder

MAX_COCO_FILE_BYTES = 2048 << 20
_SECTIONS = ("images", "annotations", "categories")


def read_coco(json_files: list[Path], images: list[Path], root: Path, problems: Problems) -> Listing | None:
    """None if no file is in COCO's format. The published set's captions and key points are skipped."""
    json_files = [file for file in json_files if file.name.lower().startswith("instances")] or json_files
    index = ImageIndex(images)
    entries: list[Entry] = []
    names: dict[str, None] = {}
    for file in json_files:
        with problems.catching(file):
            if document := _document(file):
                categories = _categories(document)
                names |= dict.fromkeys(categories.values())
                entries += _entries(document, categories, file, index, root, problems)
    if not names:
        return None
    # A file of all the labels often lies beside the splits that were cut from it.
    in_a_split = {entry.image for entry in entries if entry.split}
    return Listing("COCO", [entry for entry in entries if entry.split or entry.image not in in_a_split], list(names))


def _document(file: Path) -> dict[str, Any] | None:
    try:
        document = json.loads(read_text(file, MAX_COCO_FILE_BYTES))
    except json.JSONDecodeError as error:
        raise LabelError(f"not valid JSON: {error.msg}", error.lineno) from error
    except LabelError:
        raise
    except (RecursionError, ValueError) as error:
        raise LabelError("not usable JSON: it is nested too deeply, or a number is too long") from error
    if not (isinstance(document, dict) and "images" in document and {"annotations", "annotation"} & document.keys()):
        return None
    _respell(document, "annotation", "annotations")
    for section in _SECTIONS:
        items = document.get(section)
        if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
            raise LabelError(f"{section!r} must be a list of objects")
    for image in document["images"]:
        _respell(image, "filename", "file_name")
    return document


def _respell(item: dict[str, Any], variant: str, key: str) -> None:
    """HIT-UAV, among others, spells two of COCO's keys in its own way."""
    if variant in item:
        item.setdefault(key, item.pop(variant))


def _field(item: dict[str, Any], name: str) -> str:
    """An id or a name, as text: tools write the same id as 7, 7.0 and "7"."""
    value = item.get(name)
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise LabelError(f"{name!r} is missing from {excerpt(item)}")
    return str(value).strip() if isinstance(value, str) else str(value).removesuffix(".0")


def _categories(document: dict[str, Any]) -> dict[str, str]:
    """Names by id, in the order of the ids. Roboflow's parent of all classes, which labels nothing, is left out."""
    names = {_field(category, "id"): _field(category, "name") for category in document["categories"]}
    if len(names) < len(document["categories"]):
        raise LabelError("two categories have the same id")
    parents = {str(c.get("supercategory")) for c in document["categories"] if c.get("supercategory") != c["name"]}
    used = {str(annotation.get("category_id")).removesuffix(".0") for annotation in document["annotations"]}
    in_order = sorted(names, key=lambda key: (len(key), key))
    return {key: names[key] for key in in_order if key in used or names[key] not in parents}


def _entries(
    document: dict[str, Any], categories: dict[str, str], file: Path, index: ImageIndex, root: Path, problems: Problems
) -> list[Entry]:
    split = split_named(file.stem) or split_of_folder(file.parent, root)
    labels: dict[str, list[Label]] = {_field(image, "id"): [] for image in document["images"]}
    if len(labels) < len(document["images"]):
        raise LabelError("two images have the same id")
    if labels and not any(index.find(_field(image, "file_name")) for image in document["images"]):
        problems.add(file, None, f"none of its images is under {root}, so it is left out", fatal=False)
        return []
    for position, annotation in enumerate(document["annotations"]):
        where = f"annotations[{position}]"
        with problems.catching(file, where):
            if (image_id := _field(annotation, "image_id")) not in labels:
                raise LabelError(f"no image has the id {excerpt(image_id)}")
            labels[image_id].append(_label(annotation, where, categories))
    entries = []
    for position, image in enumerate(document["images"]):
        with problems.catching(file, f"images[{position}]"):
            path = _locate(_field(image, "file_name"), index, file, split, root)
            stated_wh = tuple(numbers([image.get(side) or 0 for side in ("width", "height")]))
            entries.append(Entry(path, file, labels[_field(image, "id")], stated_wh=stated_wh, split=split))
    return entries


def _label(annotation: dict[str, Any], where: str, categories: dict[str, str]) -> Label:
    bbox = annotation.get("bbox")
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise LabelError(f"'bbox' must be [left, top, width, height], not {excerpt(bbox)}")
    if (category := _field(annotation, "category_id")) not in categories:
        raise LabelError(f"no category has the id {excerpt(category)}")
    left, top, width, height = numbers(bbox)
    crowd, difficult = numbers([annotation.get("iscrowd") or 0, annotation.get("ignore") or 0])
    name = None if crowd else categories[category]
    return Label(where, (left, top, left + width, top + height), name, bool(difficult))


def _locate(file_name: str, index: ImageIndex, file: Path, split: str | None, root: Path) -> Path:
    """Of several images with this name, the one in the JSON file's split, and then the one nearest to it."""
    found = index.find(file_name)
    if not found:
        raise LabelError(f"the image {excerpt(file_name)} is not under {root}")
    if len(found) == 1:
        return found[0]
    fit = [(split_of_folder(path.parent, root) == split, shared_start(path.parts, file.parts)) for path in found]
    if fit.count(max(fit)) > 1:
        raise LabelError(f"{len(found)} images are called {excerpt(file_name)}; put its folder into 'file_name'")
    return found[fit.index(max(fit))]
