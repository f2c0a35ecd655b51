"""Checking labels against their images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsedge.datasets.dataset import Sample, class_key, tidy_name
from rsedge.datasets.labels import Box, Entry, Label, LabelError, Listing, Problems
from rsedge.errors import InputError
from rsedge.imaging.images import ImageHeader, read_header
from rsedge.model import MAX_CLASSES

_ROUNDING_PIXELS = 0.5  # an overshoot that is not worth a mention
_CENTRE_SLACK = 0.1  # how far outside its image a box's centre may lie, as a share of the image's side
_MAX_FRACTION = 1.1  # boxes that all end before this are not in pixels
_MAX_BOX = 1.5  # in image sides
# Formats without ignored regions mark them with a class. These are as `class_key` gives them.
_REGION_CLASSES = ("dontcare", "ignore", "dont care", "don't care", "ignored region", "ignored regions")


class Classes:
    """A data set's class names: those that it declares, or else those that its labels use."""

    def __init__(self, listing: Listing, root: Path) -> None:
        used = {label.category for entry in listing.entries for label in entry.labels} - {None}
        numbered = [category for category in used if isinstance(category, int)]
        if listing.class_names is not None:
            names: Sequence[str] = listing.class_names
        elif numbered:
            names = [str(class_id) for class_id in range(max(numbered) + 1)]
        else:
            names = sorted(map(str, used), key=lambda name: (class_key(name), name.swapcase()))
        if not numbered:  # labels that spell their class out may spell it in several ways
            first_spelling = {class_key(name): name for name in reversed(names)}
            names = [name for name in names if first_spelling[class_key(name)] == name]
        if len(names) > MAX_CLASSES:
            raise InputError(f"{root} has {len(names):,} classes, and the limit is {MAX_CLASSES:,}")
        kept = [position for position, name in enumerate(names) if class_key(name) not in _REGION_CLASSES]
        self.names = tuple(tidy_name(names[position]) for position in kept)
        self._declared = len(names)
        self._ids: dict[int | str | None, int] = {position: class_id for class_id, position in enumerate(kept)}
        by_key = {class_key(name): class_id for class_id, name in enumerate(self.names)}
        self._ids |= {
            name: by_key[class_key(name)] for name in used if isinstance(name, str) and class_key(name) in by_key
        }

    def id_of(self, category: int | str | None) -> int | None:
        """None for an ignored region."""
        if isinstance(category, int) and category >= self._declared:
            raise LabelError(f"class {category} has no name: the data set's classes are 0 to {self._declared - 1}")
        return self._ids.get(category)


def make_sample(entry: Entry, classes: Classes, problems: Problems) -> Sample | None:
    """None if the image cannot be opened. A label that cannot be mended is reported, and the others are kept."""
    try:
        header = read_header(entry.image)
    except InputError as error:
        problems.add(entry.image, None, str(error).removeprefix(f"{entry.image}: "), fatal=True)
        return None
    file = entry.label_file or entry.image
    objects: dict[tuple[Box, int], bool] = {}
    regions = []
    for label in _in_upright_pixels(entry, header, file, problems):
        try:
            if not (box := _fitted(label, header, file, problems)):
                continue
            if (class_id := classes.id_of(label.category)) is None:
                regions.append(box)
            elif (key := (box, class_id)) in objects:
                problems.add(file, label.where, "repeats an earlier label, and is left out", fatal=False)
            else:
                objects[key] = label.difficult
        except LabelError as error:
            problems.add(file, label.where, str(error), fatal=True)
    return Sample(
        entry.image,
        header.width,
        header.height,
        boxes=np.array([box for box, _ in objects], np.float32).reshape(-1, 4),
        class_ids=np.array([class_id for _, class_id in objects], np.int32),
        difficult=np.array(list(objects.values()), np.bool_),
        ignored=np.array(regions, np.float32).reshape(-1, 4),
    )


def _in_upright_pixels(entry: Entry, header: ImageHeader, file: Path, problems: Problems) -> list[Label]:
    width, height = header.width, header.height
    if entry.relative:
        return [
            Label(where, (x1 * width, y1 * height, x2 * width, y2 * height), category)
            for where, (x1, y1, x2, y2), category, *_ in entry.labels
        ]
    if all(max(label.box) <= _MAX_FRACTION for label in entry.labels) and any(
        x % 1 for label in entry.labels for x in label.box
    ):
        problems.add(
            file, entry.labels[0].where, "the boxes are fractions of the image, and must be pixels", fatal=True
        )
        return []
    if not entry.stated_wh or 0 in entry.stated_wh or entry.stated_wh == (width, height):
        return entry.labels
    mismatch = "gives {} as {:g}x{:g}, but it is {}x{}".format(entry.image.name, *entry.stated_wh, width, height)
    fits = all(x2 <= width + 1 and y2 <= height + 1 for _, _, x2, y2 in (label.box for label in entry.labels))
    if entry.stated_wh != (height, width) or not (header.orientation.transposed or fits):
        problems.add(
            file, None, f"{mismatch}; correct the size, and the boxes if the image was resized or turned", fatal=True
        )
        return []
    if header.orientation.transposed:
        problems.add(file, None, f"{mismatch} upright, so its boxes were turned with it", fatal=False)
        return [label._replace(box=header.upright_box(label.box)) for label in entry.labels]
    problems.add(file, None, f"{mismatch}; the sides are taken to be swapped", fatal=False)
    return entry.labels


def _fitted(label: Label, header: ImageHeader, file: Path, problems: Problems) -> Box | None:
    """The label's box inside the image, or None if nothing is left of it."""
    x1, y1, x2, y2 = label.box
    width, height = header.width, header.height
    if 0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height:
        return label.box
    if x2 < x1 or y2 < y1:
        raise LabelError("the box has a negative width or height")
    for low, high, side in ((x1, x2, width), (y1, y2, height)):
        if not (abs((low + high) / 2 / side - 0.5) <= 0.5 + _CENTRE_SLACK and high - low <= _MAX_BOX * side):
            raise LabelError(
                f"the box ({x1:.6g}, {y1:.6g}) to ({x2:.6g}, {y2:.6g}) is far outside its {width}x{height} image; "
                "check its units (YOLO's are fractions of the image, the others' are pixels)"
            )
    box = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
    if box[2] <= box[0] or box[3] <= box[1]:
        problems.add(file, label.where, "the box has no area inside the image, and is left out", fatal=False)
        return None
    if (overshoot := max(-x1, -y1, x2 - width, y2 - height)) > _ROUNDING_PIXELS:
        problems.add(
            file, label.where, f"the box overshoots the image by {overshoot:.1f} px, and is clipped", fatal=False
        )
    return box
