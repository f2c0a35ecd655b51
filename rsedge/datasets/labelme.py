"""LabelMe: one JSON file for each image."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from rsedge.datasets.documents import read_json, starts_with
from rsedge.datasets.labels import (
    MAX_LABEL_FILE_BYTES,
    Box,
    Entry,
    Label,
    LabelError,
    Problems,
    box_around,
    excerpt,
    flag,
    numbers,
)

_OUTLINES = ("rectangle", "polygon", "mask", "rotation")  # the last is X-AnyLabeling's, with its four corners
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def is_labelme(file: Path) -> bool:
    return starts_with(file, b'"shapes"', b'"imagepath"', b'"imagedata"')


def read_labelme(image: Path, label_file: Path, problems: Problems) -> Entry:
    entry = Entry(image, label_file)
    with problems.catching(label_file):
        document = read_json(label_file, MAX_LABEL_FILE_BYTES)
        shapes = document.get("shapes") if isinstance(document, dict) else None
        if not (isinstance(shapes, list) and all(isinstance(shape, dict) for shape in shapes)):
            raise LabelError("expected LabelMe's 'shapes', a list of objects")
        with suppress(LabelError):
            entry.stated_wh = tuple(numbers([document.get("imageWidth"), document.get("imageHeight")]))
        objects: dict[object, Label] = {}
        for position, shape in enumerate(shapes):
            where, kind = f"shapes[{position}]", str(shape.get("shape_type") or "polygon").strip().lower()
            if kind in _WITHOUT_AREA:
                problems.add(label_file, where, f"a {kind} outlines no object, and is left out", fatal=False)
                continue
            with problems.catching(label_file, where):
                label = _label(shape, kind, where)
                # Polygons of one group are the visible parts of one object.
                is_part = kind == "polygon" and shape.get("group_id") is not None
                key = (label.category, str(shape["group_id"])) if is_part else position
                objects[key] = label._replace(box=box_around(label.box + objects.get(key, label).box))
        entry.labels += objects.values()
    return entry


def _label(shape: dict[str, Any], kind: str, where: str) -> Label:
    name = shape.get("label")
    if not isinstance(name, str | int) or not str(name).strip():
        raise LabelError(f"'label' is missing from {excerpt(shape)}")
    flags = shape["flags"] if isinstance(shape.get("flags"), dict) else {}
    difficult = flag(shape.get("difficult") or flags.get("difficult"), "'difficult'")
    return Label(where, _box(shape.get("points"), kind), str(name).strip(), difficult)


def _box(points: object, kind: str) -> Box:
    if not (isinstance(points, list) and len(points) > 1 and all(isinstance(p, list) and len(p) == 2 for p in points)):
        raise LabelError(f"'points' must be two or more [x, y], not {excerpt(points)}")
    values = numbers([value for point in points for value in point])
    if kind == "circle":  # its centre, and a point on its rim
        x, y, radius = values[0], values[1], math.dist(values[:2], values[2:4])
        return x - radius, y - radius, x + radius, y + radius
    if kind not in _OUTLINES:
        raise LabelError(f"rsedge does not know the 'shape_type' {excerpt(kind)}")
    return box_around(values)
