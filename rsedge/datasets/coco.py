"""COCO: a JSON file for each split, or one for all."""

import os
import re
from pathlib import Path
from typing import Any

from rsedge.datasets.documents import MAX_DOCUMENT_BYTES, read_json
from rsedge.datasets.image_index import ImageIndex
from rsedge.datasets.labels import Box, Entry, Label, LabelError, Listing, Problems, excerpt, flag, numbers, turned
from rsedge.datasets.tree import fold, images_among, split_named, split_of_folder

_SECTIONS = ("images", "annotations", "categories")
_OTHER_TASKS = re.compile(r"(captions|person_keypoints|stuff|panoptic|image_info|labels)_")
_XYXY, _XYWH = 0, 1  # Detectron2's values of `bbox_mode`


def read_coco(json_files: list[Path], index: ImageIndex, root: Path, problems: Problems) -> Listing | None:
    """None if no file is in COCO's format. The captions and key points that lie beside the boxes are skipped."""
    if any(fold(file.name).startswith("instances") for file in json_files):
        json_files = [file for file in json_files if not _OTHER_TASKS.match(fold(file.name))]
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
    document = read_json(file, MAX_DOCUMENT_BYTES)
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
    run_folder = _run_folder(document, file)
    if (
        labels
        and not run_folder
        and not any(index.has(_field(image, "file_name"), file) for image in document["images"])
    ):
        problems.tell(file, f"none of its images is under {root}, so it is left out")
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
            name = _field(image, "file_name")
            path = run_folder / name if run_folder else index.locate(name, file, split)
            stated_wh = tuple(numbers([image.get(side) or 0 for side in ("width", "height")]))
            entries.append(Entry(path, file, labels[_field(image, "id")], stated_wh=stated_wh, split=split))
    return entries


def _label(annotation: dict[str, Any], where: str, categories: dict[str, str]) -> Label:
    if (category := _field(annotation, "category_id")) not in categories:
        raise LabelError(f"no category has the id {excerpt(category)}")
    attributes = annotation["attributes"] if isinstance(annotation.get("attributes"), dict) else {}
    name = None if flag(annotation.get("iscrowd"), "'iscrowd'") else categories[category]
    difficult = any(
        flag(item.get(key), repr(key)) for item in (annotation, attributes) for key in ("ignore", "difficult")
    )
    return Label(where, _box(annotation, attributes), name, difficult)


def _box(annotation: dict[str, Any], attributes: dict[str, Any]) -> Box:
    bbox = annotation.get("bbox")
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise LabelError(f"'bbox' must be [left, top, width, height], not {excerpt(bbox)}")
    if any(numbers([annotation.get(key) or 0 for key in ("angle", "theta")])):
        raise LabelError("its angle may be in degrees or radians; export the upright boxes, or oriented ones as DOTA")
    x1, y1, x2, y2 = numbers(bbox)
    mode = annotation.get("bbox_mode", _XYWH)
    if mode not in (_XYXY, _XYWH):
        raise LabelError(f"'bbox_mode' must be {_XYXY} (corners) or {_XYWH} (a corner and a size), not {excerpt(mode)}")
    [rotation] = numbers([attributes.get("rotation") or annotation.get("rotation") or 0])
    return turned((x1, y1, x2, y2) if mode == _XYXY else (x1, y1, x1 + x2, y1 + y2), rotation)


def _run_folder(document: dict[str, Any], file: Path) -> Path | None:
    """For a file that `rsedge run` wrote: the folder in which it ran, since its paths start there."""
    if not all("truncated" in image for image in document["images"]):
        return None
    paths = list(dict.fromkeys(Path(_field(image, "file_name")) for image in document["images"]))
    if len(images_among(paths)) < len(paths):
        raise LabelError("it holds frames of a video, which are not images. `rsedge pick` writes frames with labels")
    folders = (*file.parents, Path.cwd())
    return next((folder for folder in folders if all(os.path.isfile(folder / path) for path in paths)), None)  # noqa: PTH113
