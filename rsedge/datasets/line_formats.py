"""The formats that give each object a line of text: NWPU VHR-10, VisDrone, DOTA and YOLO."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rsedge.datasets.labels import Label, LabelError, box_around, excerpt, numbers, read_lines, whole_number
from rsedge.model import MAX_CLASSES

NWPU_CLASSES = (
    "airplane",
    "ship",
    "storage tank",
    "baseball diamond",
    "tennis court",
    "basketball court",
    "ground track field",
    "harbor",
    "bridge",
    "vehicle",
)
VISDRONE_CLASSES = (
    "pedestrian",
    "people",
    "bicycle",
    "car",
    "van",
    "truck",
    "tricycle",
    "awning-tricycle",
    "bus",
    "motor",
)
_NWPU_LINE = re.compile(r"\(([^(),]*),([^(),]*)\) *, *\(([^(),]*),([^(),]*)\) *,([^(),]*)")
_FILES_SNIFFED = 25
_LINES_SNIFFED = 10


@dataclass(frozen=True)
class LineFormat:
    name: str
    folder: str  # what its publishers call the folder of labels
    parse: Callable[[int, str], Label | None]  # None for a line that rightly holds no object
    class_names: tuple[str, ...] | None = None


def _with_commas(line: str) -> str:
    """A comma-separated line that has been through a spreadsheet, as it was before."""
    line = line.replace('"', "")
    return (line if "," in line else line.replace("\t", ",").replace(";", ",")).replace("\t", " ").rstrip(", ")


def _parse_nwpu(number: int, line: str) -> Label:
    if not (match := _NWPU_LINE.fullmatch(_with_commas(line))):
        raise LabelError(f"expected (x1,y1),(x2,y2),class but found {excerpt(line)}")
    *corners, category = numbers(match.groups())
    return Label(number, box_around(corners), whole_number(category, 1, len(NWPU_CLASSES), "the class") - 1)


def _parse_visdrone(number: int, line: str) -> Label:
    fields = _with_commas(line).split(",")
    if len(fields) != 8:
        raise LabelError(f"expected left,top,width,height,score,class,truncation,occlusion but found {excerpt(line)}")
    left, top, width, height, scored, category = numbers(fields)[:6]
    class_id = whole_number(category, 0, len(VISDRONE_CLASSES) + 1, "the class") - 1
    box = left, top, left + width, top + height
    if class_id in (-1, len(VISDRONE_CLASSES)):  # "ignored regions" and "others"
        return Label(number, box, None)
    return Label(number, box, class_id, difficult=scored == 0)


def _parse_dota(number: int, line: str) -> Label | None:
    if re.match(r"(imagesource|gsd|acquisition dates?)\s*:", line, re.IGNORECASE):
        return None
    fields = line.split()
    # 2 marks an object that was cut when a scene was split into patches.
    difficulty = fields.pop() if len(fields) > 9 and fields[-1] in ("0", "1", "2") else "0"
    if len(fields) < 9 or re.fullmatch(r"-?\d*\.\d+", fields[8]):
        raise LabelError(f"expected x1 y1 x2 y2 x3 y3 x4 y4 class difficult but found {excerpt(line)}")
    return Label(number, box_around(numbers(fields[:8])), " ".join(fields[8:]), difficult=difficulty != "0")


def _parse_yolo(number: int, line: str) -> Label:
    fields = line.split()
    if len(fields) < 5 or len(fields) % 2 == 0:
        raise LabelError(f"expected class x y width height, or a class and a polygon, but found {excerpt(line)}")
    category, *values = numbers(fields)
    class_id = whole_number(category, 0, MAX_CLASSES - 1, "the class")
    if len(values) > 4:
        return Label(number, box_around(values), class_id, points=values)
    x, y, width, height = values
    return Label(number, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), class_id)


YOLO = LineFormat("YOLO", "labels", _parse_yolo)
LINE_FORMATS = (
    YOLO,
    LineFormat("NWPU VHR-10", "ground truth", _parse_nwpu, NWPU_CLASSES),
    LineFormat("VisDrone", "annotations", _parse_visdrone, VISDRONE_CLASSES),
    LineFormat("DOTA", "labeltxt", _parse_dota),
)


def recognise(label_files: Iterable[Path]) -> LineFormat | None:
    """The format that most of the first files' lines are in."""
    votes: Counter[LineFormat] = Counter()
    files_seen = 0
    for file in label_files:
        with suppress(LabelError):
            lines = read_lines(file)[:_LINES_SNIFFED]
            votes.update(form for number, line in lines for form in LINE_FORMATS if _accepts(form, number, line))
            files_seen += bool(lines)
        if files_seen == _FILES_SNIFFED:
            break
    return max(LINE_FORMATS, key=votes.__getitem__) if votes else None


def likeliest(label_files: Iterable[Path]) -> LineFormat:
    """For files that are empty or in no format: the one whose complaints about them are the likeliest to help."""
    folders = {file.parent.name.lower() for file in label_files}
    return next((form for form in LINE_FORMATS if form.folder in folders), YOLO)


def _accepts(form: LineFormat, number: int, line: str) -> bool:
    try:
        form.parse(number, line)
    except LabelError:
        return False
    return True
