"""CVAT's XML, for images or for video: one file for a whole task."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from rsedge.datasets.documents import MAX_DOCUMENT_BYTES, line_of, read_xml, starts_with
from rsedge.datasets.image_index import ImageIndex
from rsedge.datasets.labels import (
    Box,
    Entry,
    Label,
    LabelError,
    Listing,
    Problems,
    box_around,
    excerpt,
    flag,
    numbers,
    turned,
    whole_number,
)
from rsedge.datasets.tree import split_named, split_of_folder

_OUTLINES = ("box", "polygon", "ellipse", "mask")
_MAX_FRAMES = 1_000_000


def read_cvat(xml_files: list[Path], index: ImageIndex, root: Path, problems: Problems) -> Listing | None:
    """None if no file is in CVAT's format."""
    entries: list[Entry] = []
    names: dict[str, None] = {}
    for file in (file for file in xml_files if starts_with(file, b"<annotations>")):
        with problems.catching(file):
            document = read_xml(file, MAX_DOCUMENT_BYTES)
            declared = (label for label in document.iterfind("meta//labels/label") if _can_outline(label))
            names |= dict.fromkeys(filter(None, (label.findtext("name", "").strip() for label in declared)))
            for image in (*document.iterfind("image"), *_video_frames(document)):
                with problems.catching(file, line_of(image)):
                    entries.append(_entry(image, file, index, root, problems))
    names |= dict.fromkeys(str(label.category) for entry in entries for label in entry.labels)
    return Listing("CVAT", entries, list(names)) if entries else None


def _can_outline(label: Element) -> bool:
    return label.findtext("type", "any").strip() in ("any", "rectangle", "bbox", *_OUTLINES)


def _video_frames(document: Element) -> Iterator[Element]:
    """The tracks of "CVAT for video", as the <image> elements of "CVAT for images"."""
    shapes = defaultdict(list)
    tracks = document.findall("track")
    for track in tracks:
        if track.get("task_id") != tracks[0].get("task_id"):
            raise LabelError("it holds the tracks of several tasks; export them as 'CVAT for images'", line_of(track))
        for shape in track:
            if not flag(shape.get("outside"), "'outside'"):
                shape.set("label", track.get("label", ""))
                [number] = numbers([shape.get("frame", "")])
                shapes[whole_number(number, 0, _MAX_FRAMES, "a frame")].append(shape)
    if not shapes:
        return
    size = {side: document.findtext(f"meta//original_size/{side}", "") for side in ("width", "height")}
    first, last, count = (
        document.findtext(f"meta/*/{key}", "").strip() for key in ("start_frame", "stop_frame", "size")
    )
    # Frames without shapes show no objects. Their numbers are known only where the task took every frame.
    is_whole = first == "0" and last.isdecimal() and len(last) < 7 and count == str(int(last) + 1)
    for frame in sorted({*shapes, *range(int(count) if is_whole else 0)}):
        line = str(line_of(shapes[frame][0]) if shapes[frame] else 1)
        image = Element("image", size, name=f"frame_{frame:06}", line=line)
        image.extend(shapes[frame])
        yield image


def _entry(image: Element, file: Path, index: ImageIndex, root: Path, problems: Problems) -> Entry:
    split = split_named(image.get("subset", "")) or split_named(file.stem) or split_of_folder(file.parent, root)
    stated_wh = tuple(numbers([image.get(side) or 0 for side in ("width", "height")]))
    entry = Entry(index.locate(image.get("name", ""), file, split), file, stated_wh=stated_wh, split=split)
    for shape in image:
        if shape.tag in _OUTLINES:
            with problems.catching(file, line_of(shape)):
                entry.labels.append(_label(shape))
        elif shape.tag != "tag":
            problems.add(file, line_of(shape), f"<{shape.tag[:20]}> outlines no object, and is left out", fatal=False)
    return entry


def _label(shape: Element) -> Label:
    if not (name := shape.get("label")):
        raise LabelError(f"a <{shape.tag}> needs a label")
    attributes = {each.get("name", "").lower(): each.text for each in shape.iterfind("attribute")}
    return Label(line_of(shape), _box(shape), name, flag(attributes.get("difficult"), "'difficult'"))


def _box(shape: Element) -> Box:
    def values(*names: str) -> list[float]:
        return numbers([shape.get(name, "") for name in names])

    [rotation] = numbers([shape.get("rotation") or 0])
    if shape.tag == "box":
        return turned(box_around(values("xtl", "ytl", "xbr", "ybr")), rotation)
    if shape.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        return left, top, left + width, top + height
    if shape.tag == "ellipse":
        x, y, rx, ry = values("cx", "cy", "rx", "ry")
        cos, sin = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
        dx, dy = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
        return x - dx, y - dy, x + dx, y + dy
    points = shape.get("points", "")
    if not re.fullmatch(r"[^,;]+,[^,;]+(;[^,;]+,[^,;]+)+", points):
        raise LabelError(f"'points' must be x,y;x,y;... and not {excerpt(points)}")
    return box_around(numbers(re.split("[,;]", points)))
