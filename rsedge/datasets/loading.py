"""From a path to a `Dataset`."""

import logging
import os
from pathlib import Path

from rsedge.datasets.dataset import Dataset, first_of
from rsedge.datasets.discovery import discover, root_of
from rsedge.datasets.labels import Problems
from rsedge.datasets.samples import Classes, make_sample
from rsedge.datasets.splits import divide
from rsedge.errors import InputError
from rsedge.util.progress import ProgressFn, no_progress

logger = logging.getLogger(__name__)


def load_dataset(path: str | Path, report: ProgressFn = no_progress) -> Dataset:
    """The data set at `path`, fit to train or score on: a label that cannot be mended is an error."""
    dataset = inspect_dataset(path, report)
    dataset.require_no_errors()
    if dataset.problems:
        logger.warning("%s", first_of(dataset.problems))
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
            "YOLO, COCO, Pascal VOC, DOTA, VisDrone or NWPU VHR-10. Name the folder that holds both images and labels"
        )
    classes = Classes(listing, root)
    placed = []
    for done, entry in enumerate(listing.entries):
        report("Checking images", done, len(listing.entries))
        if sample := make_sample(entry, classes, problems):
            placed.append((sample, entry.split))
    splits, note = divide(placed, root, problems)
    in_order = sorted(
        dict.fromkeys(problems), key=lambda problem: (not problem.fatal, str(problem.path), problem.line or 0)
    )
    return Dataset(root, listing.format, classes.names, splits, in_order, note)
