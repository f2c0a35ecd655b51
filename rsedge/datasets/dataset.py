"""Labelled images, whatever format they came in."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError
from rsedge.util.text_tables import printable


@dataclass(frozen=True, eq=False)
class Sample:
    """One image and its objects. Coordinates are xyxy pixels of the upright image, clipped to it."""

    path: Path
    width: int
    height: int
    boxes: NDArray[np.float32]  # (N, 4)
    class_ids: NDArray[np.int32]  # (N,)
    difficult: NDArray[np.bool_]  # (N,): trained on, but neither asked for nor held against a model when it is scored
    ignored: NDArray[np.float32]  # (M, 4): regions whose objects are not labelled


@dataclass(frozen=True)
class Problem:
    path: Path
    line: int | None
    message: str
    fatal: bool  # False where the label was mended, as by clipping a slight overshoot
    prominent: bool = False  # it changes which images are used, so every command shows it

    def __str__(self) -> str:
        return printable(f"{self.path}{'' if self.line is None else f':{self.line}'}: {self.message}")


@dataclass(frozen=True, eq=False)
class Dataset:
    root: Path
    format: str
    class_names: tuple[str, ...]
    splits: dict[str, list[Sample]]  # "train", "val", "test" and "unlisted", each only if it has images
    problems: list[Problem] = field(default_factory=list)
    split_note: str | None = None  # says so, where rsedge made the split itself

    def split(self, name: str) -> list[Sample]:
        """The images of one split, or each image once for "all"."""
        if name == "all":
            return list({sample.path: sample for samples in self.splits.values() for sample in samples}.values())
        if name not in self.splits:
            raise InputError(f"{self.root} has no {name!r} split, only: {', '.join(self.splits)}")
        return self.splits[name]

    def require_no_errors(self) -> None:
        if errors := [problem for problem in self.problems if problem.fatal]:
            raise InputError(first_of(errors))


def first_of(problems: list[Problem]) -> str:
    others = len(problems) - 1
    return f"{problems[0]}" + (f" (and {others} more, which `rsedge data` lists)" if others else "")


def tidy_name(name: str) -> str:
    """With plain single spaces, in place of tabs, no-break spaces and padding."""
    return " ".join(name.replace("\0", " ").split())


def class_key(name: str) -> str:
    """What is left of a class name when spelling is set aside: 'Storage_Tank' is 'storage tank'."""
    return re.sub(r"[\s\0_-]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()
