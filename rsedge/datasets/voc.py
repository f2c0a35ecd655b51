"""Pascal VOC: one XML file for each image."""

import math
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

from rsedge.datasets.documents import line_of, read_xml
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
    turned,
)


def read_voc(image: Path, label_file: Path, problems: Problems) -> Entry:
    entry = Entry(image, label_file)
    with problems.catching(label_file):
        annotation = read_xml(label_file, MAX_LABEL_FILE_BYTES)
        if annotation.tag != "annotation":
            raise LabelError(f"expected Pascal VOC's <annotation>, found {excerpt(annotation.tag)}", 1)
        with suppress(LabelError):  # the size is a cross-check only, and some tools leave it out
            entry.stated_wh = tuple(numbers([annotation.findtext(f"size/{side}", "") for side in ("width", "height")]))
        for item in annotation.iter("object"):
            with problems.catching(label_file, line_of(item)):
                entry.labels.append(_label(item))
    return entry


def _label(item: Element) -> Label:
    name, box = item.findtext("name", "").strip(), _box(item)
    if not name or not box:
        raise LabelError("an <object> needs a <name>, and a <bndbox> with <xmin>, <ymin>, <xmax> and <ymax>")
    return Label(line_of(item), box, name, flag(item.findtext("difficult"), "<difficult>"))


def _box(item: Element) -> Box | None:
    if item.find("robndbox") is not None:  # roLabelImg's, in radians
        x, y, width, height, angle = numbers(
            [item.findtext(f"robndbox/{key}", "") for key in ("cx", "cy", "w", "h", "angle")]
        )
        return turned((x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(angle))
    corners = [item.findtext(f"bndbox/{edge}", "").strip() for edge in ("xmin", "ymin", "xmax", "ymax")]
    if not all(corners):
        return None
    if any(numbers([item.findtext(tag, "").strip() or 0 for tag in ("angle", "bndbox/angle")])):
        raise LabelError("<angle> may be in degrees or radians; export the upright boxes, or oriented ones as DOTA")
    attributes = {each.findtext("name", "").strip().lower(): each.findtext("value") for each in item.iter("attribute")}
    [rotation] = numbers([attributes.get("rotation") or 0])  # CVAT's
    return turned(box_around(numbers(corners)), rotation)
