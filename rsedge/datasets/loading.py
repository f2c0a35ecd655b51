"""From a path to a `Dataset`."""

import logging
import os
from pathlib import Path

from rsedge.datasets.dataset import Dataset, first_of
from rsedge.datasets.discovery import discover, root_of
from rsedge.datasets.labels import Entry, Problems
from rsedge.datasets.samples import Classes, make_sample
from rsedge.datasets.splits import divide
from rsedge.errors import InputError
from rsedge.util.progress import ProgressFn, no_progress

logger = logging.getLogger(__name__)

_MAX_WARNINGS = 10


def load_dataset(path: str | Path, report: ProgressFn = no_progress) -> Dataset:
    """The data set at `path`, fit to train or score on: a label that cannot be mended is an error."""
    dataset = inspect_dataset(path, report)
    dataset.require_no_errors()
    shown = [problem for problem in dataset.problems if problem.prominent][:_MAX_WARNINGS]
    for problem in shown:
        logger.warning("%s", problem)
    if others := [problem for problem in dataset.problems if problem not in shown]:
        logger.warning("%s", first_of(others))
    if dataset.split_note:
        logger.info("%s", dataset.split_note)
    return dataset


def inspect_dataset(path: str | Path, report: ProgressFn = no_progress) -> Dataset:
    """All that can be read of the data set at `path`, with every problem listed."""
    path = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 (links must stay: labels are found by path)
    root, problems = root_of(path), Problems()
    listing = discover(path, root, problems, report)
    if not listing or not listing.entries:
        if problems:
            raise InputError(str(max(problems, key=lambda problem: problem.fatal)))
        raise InputError(
            f"{path} holds no labelled images in a format that rsedge reads: "
            "YOLO, COCO, Pascal VOC, LabelMe, CVAT, DOTA, VisDrone or NWPU VHR-10. "
            "Name the folder that holds both images and labels"
        )
    _refuse_conflicts(listing.entries, problems)
    classes = Classes(listing, root)
    placed = []
    for done, entry in enumerate(listing.entries):
        report("Checking images", done, len(listing.entries))
        if sample := make_sample(entry, classes, problems):
            placed.append((sample, entry.split))
    splits, note = divide(placed, root, problems)
    in_order = sorted(
        dict.fromkeys(problems),
        key=lambda problem: (not problem.fatal, not problem.prominent, str(problem.path), problem.line or 0),
    )
    return Dataset(root, listing.format, classes.names, splits, in_order, note)


def _refuse_conflicts(entries: list[Entry], problems: Problems) -> None:
    """Two files that label one image differently are two versions, or one of them means another flight's image."""
    first: dict[Path, Entry] = {}
    for entry in entries:
        earlier = first.setdefault(entry.image, entry)
        if earlier is not entry and {label[1:3] for label in earlier.labels} != {label[1:3] for label in entry.labels}:
            message = f"{entry.image} has other labels in {earlier.label_file}; name one file, or correct the path"
            problems.add(entry.label_file or entry.image, None, message, fatal=True)
