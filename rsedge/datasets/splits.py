"""Dividing images into train, val and test: as the data set says, or else by a seeded draw."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from rsedge.datasets.dataset import Sample
from rsedge.datasets.hold_out import SPLIT_SEED, hold_out
from rsedge.datasets.image_index import ImageIndex
from rsedge.datasets.labels import Problems, read_lines
from rsedge.datasets.tree import fold, split_named, split_of_folder

_ORDER = ("train", "val", "test", "unlisted")
_LIST_NAME = re.compile(r"(train(ing|val)?|val(id|idation)?|test(ing)?)\d*\.txt")
_OTHER_VOC_TASKS = ("layout", "segmentation", "action")


def is_split_list(file: Path) -> bool:
    return bool(_LIST_NAME.fullmatch(fold(file.name))) and fold(file.parent.name) not in _OTHER_VOC_TASKS


def listed_images(file: Path, index: ImageIndex, problems: Problems) -> list[Path]:
    """The images that a list names, one a line: by path, by name, or by name without its suffix."""
    images = []
    with problems.catching(file):
        for number, line in read_lines(file):
            with problems.catching(file, number):
                images.append(index.locate(line, file, split_named(file.stem)))
    return images


def stated_splits(images: list[Path], lists: list[Path], root: Path, problems: Problems) -> dict[Path, list[str]]:
    """Each image's splits according to the list files, or else to its folders. An image in none is absent."""
    if not lists:
        split = cache(lambda folder: split_of_folder(folder, root))
        return {image: [name] for image in images if (name := split(image.parent))}
    index = ImageIndex(lambda: images, root, problems)
    splits: dict[Path, list[str]] = defaultdict(list)
    # trainval.txt repeats train.txt and val.txt, so it comes last and places only what they did not.
    for file in sorted(lists, key=_is_trainval):
        for image in listed_images(file, index, problems):
            if not (_is_trainval(file) and image in splits):
                splits[image].append(str(split_named(file.stem)))
    return dict(splits)


def _is_trainval(file: Path) -> bool:
    return fold(file.stem).startswith("trainval")


def divide(
    placed: list[tuple[Sample, str | None]], root: Path, problems: Problems
) -> tuple[dict[str, list[Sample]], str | None]:
    """The splits, and a note if val had to be drawn."""
    anywhere = "unlisted" if any(name in ("train", "val") for _, name in placed) else "train"
    by_path: dict[str, dict[Path, Sample]] = {name: {} for name in _ORDER}
    for sample, name in placed:
        by_path[name or anywhere][sample.path] = sample
    for name in ("val", "test"):
        if shared := by_path["train"].keys() & by_path[name].keys():
            problems.tell(root, f"{len(shared)} images are in both train and {name}, which inflates scores")
    if by_path["unlisted"]:
        problems.tell(root, f"{len(by_path['unlisted'])} images are in no split, and are not used")
    splits = {name: list(samples.values()) for name, samples in by_path.items()}
    note = None
    if splits["train"] and not splits["val"]:
        splits["train"], splits["val"] = hold_out(splits["train"])
        note = (
            f"{root} has no val split, so rsedge made one (seed {SPLIT_SEED}): "
            f"{len(splits['train'])} images for train, {len(splits['val'])} for val, "
            "in whole flights or runs of frames"
        )
    return {name: samples for name, samples in splits.items() if samples}, note
