"""What a format's reader hands over: labels as they were written, not yet checked against their images."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from rsedge.datasets.dataset import Problem
from rsedge.errors import InputError

MAX_LABEL_FILE_BYTES = 64 << 20
MAX_ERRORS_IN_A_FILE = 100

_FLAGS = {
    "": False,
    "0": False,
    "false": False,
    "no": False,
    "unspecified": False,
    "1": True,
    "true": True,
    "yes": True,
}

Box: TypeAlias = tuple[float, float, float, float]


class Label(NamedTuple):
    where: int | str  # a line number, or words for a file without lines
    box: Box  # x1, y1, x2, y2
    category: int | str | None  # a class id or name; None for a region whose objects are not labelled
    difficult: bool = False
    points: Sequence[float] = ()  # of a YOLO polygon, until it is known to be one


@dataclass
class Entry:
    image: Path
    label_file: Path | None = None
    labels: list[Label] = field(default_factory=list)
    relative: bool = False  # boxes are fractions of the image's sides, not pixels
    stated_wh: tuple[float, ...] | None = None  # the size of the image according to its labels
    split: str | None = None


@dataclass(frozen=True)
class Listing:
    format: str
    entries: list[Entry]
    class_names: Sequence[str] | None = None  # None where the labels themselves are all that tells


class LabelError(InputError):
    """Something wrong at one place in one file. Whoever catches it knows which file."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Problems(list[Problem]):
    """Reading goes on after a problem, so that one run finds them all."""

    def add(self, path: Path, where: int | str | None, message: str, *, fatal: bool) -> None:
        if isinstance(where, str):
            where, message = None, f"{where}: {message}"
        self.append(Problem(path, where, message, fatal))

    def tell(self, path: Path, message: str) -> None:
        """A note that images were left out, or taken from another place than the one named."""
        self.append(Problem(path, None, message, fatal=False, prominent=True))

    @contextmanager
    def catching(self, path: Path, where: int | str | None = None) -> Iterator[None]:
        try:
            yield
        except LabelError as error:
            self.add(path, error.line or where, str(error), fatal=True)


def read_bytes(path: Path, limit: int = MAX_LABEL_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise LabelError(f"the file is over the limit of {limit >> 20} MB for its kind")
        return path.read_bytes()
    except OSError as error:
        raise LabelError(f"cannot be read: {error.strerror}") from error


def read_text(path: Path, limit: int = MAX_LABEL_FILE_BYTES) -> str:
    content = read_bytes(path, limit)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LabelError("not UTF-8 text; save it as UTF-8", content.count(b"\n", 0, error.start) + 1) from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold more than separators, stripped, with their numbers."""
    lines = (line.strip() for line in re.split(r"\r\n?|\n", read_text(path)))
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip(",; \t")]


def parse_lines(path: Path, parse: Callable[[int, str], Label | None], problems: Problems) -> list[Label]:
    """The labels of a file that has one on each line."""
    labels, errors = [], 0
    with problems.catching(path):
        for number, line in read_lines(path):
            try:
                if label := parse(number, line):
                    labels.append(label)
            except LabelError as error:
                problems.add(path, number, str(error), fatal=True)
                if (errors := errors + 1) == MAX_ERRORS_IN_A_FILE:
                    raise LabelError(f"{errors} errors so far; the rest of the file was not read", number) from error
    return labels


def excerpt(value: object) -> str:
    """A user's text, made short and safe to print."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def numbers(fields: Sequence[Any]) -> list[float]:
    values = []
    for text in fields:
        try:
            values.append(float(text))
        except (ValueError, TypeError, OverflowError):
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise LabelError(f"expected a number such as 0.5, found {excerpt(text)}")
    return values


def whole_number(value: float, lowest: int, highest: int, what: str) -> int:
    if not (value.is_integer() and lowest <= value <= highest):
        raise LabelError(f"{what} must be a whole number from {lowest} to {highest}, not {value:g}")
    return int(value)


def box_around(points: Sequence[float]) -> Box:
    """The upright box around x, y, x, y, ..."""
    xs, ys = points[0::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def turned(box: Box, degrees: float) -> Box:
    """The upright box around one that is turned about its centre."""
    if not degrees:
        return box
    x, y, width, height = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    dx, dy = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return x - dx, y - dy, x + dx, y + dy


def flag(value: object, what: str) -> bool:
    text = str(value or "").strip().lower().removesuffix(".0")
    if text not in _FLAGS:
        raise LabelError(f"{what} must be 0 or 1, not {excerpt(value)}")
    return _FLAGS[text]
