"""A data set in figures."""

from typing import Any

import numpy as np

from rsedge.datasets.dataset import Dataset
from rsedge.structures.boxes import SIZES, areas
from rsedge.util.text_tables import format_table, printable

_SLIGHT_PROBLEMS_SHOWN = 20


def summarise(dataset: Dataset) -> dict[str, Any]:
    """What `rsedge data --json` prints. `boxes` counts every labelled object, difficult ones too, but no region."""
    samples = dataset.split("all")
    boxes = np.concatenate([np.empty((0, 4)), *(sample.boxes for sample in samples)])
    class_ids = np.concatenate([np.empty(0, np.int32), *(sample.class_ids for sample in samples)])
    by_class = dict.fromkeys(dataset.class_names, 0)
    for name, count in zip(dataset.class_names, np.bincount(class_ids).tolist(), strict=False):
        by_class[name] += count
    area = areas(boxes)
    return {
        "root": str(dataset.root),
        "format": dataset.format,
        "images": len(samples),
        "boxes": len(boxes),
        "classes": list(dataset.class_names),
        "boxes_by_class": by_class,
        "boxes_by_size": {size: int(((low <= area) & (area < high)).sum()) for size, (low, high) in SIZES.items()},
        "difficult": sum(int(sample.difficult.sum()) for sample in samples),
        "ignored_regions": sum(len(sample.ignored) for sample in samples),
        "images_without_objects": sum(not len(sample.boxes) for sample in samples),
        "most_boxes_in_an_image": max((len(sample.boxes) for sample in samples), default=0),
        "image_side": _spread([max(sample.width, sample.height) for sample in samples]),
        "box_side": _spread((boxes[:, 2:] - boxes[:, :2]).max(axis=1)),
        "splits": {
            name: {"images": len(split), "boxes": sum(len(sample.boxes) for sample in split)}
            for name, split in dataset.splits.items()
        },
        "split_note": dataset.split_note,
        "problems": [
            {"file": str(problem.path), "line": problem.line, "message": problem.message, "fatal": problem.fatal}
            for problem in dataset.problems
        ],
    }


def format_summary(dataset: Dataset) -> str:
    """What `rsedge data` prints. Every error is listed, and the first of the problems that were mended."""
    figures = summarise(dataset)
    overview = ["{root}: {format}, {images} images, {boxes} boxes".format(**figures)]
    overview += [dataset.split_note] if dataset.split_note else []
    overview += [
        "Images without objects: {images_without_objects}. Most boxes in one image: {most_boxes_in_an_image}. "
        "Difficult objects: {difficult}. Ignored regions: {ignored_regions}.".format(**figures)
    ]
    sides = {"image": figures["image_side"], "box": figures["box_side"]}
    tables = [
        [("split", "images", "boxes"), *((name, *split.values()) for name, split in figures["splits"].items())],
        [("class", "boxes"), *figures["boxes_by_class"].items()],
        [("size", "boxes"), *figures["boxes_by_size"].items()],
        [("longer side, px", "min", "median", "max"), *((of, *side.values()) for of, side in sides.items() if side)],
    ]
    return "\n\n".join(["\n".join(map(printable, overview)), *map(format_table, tables), _format_problems(dataset)])


def _format_problems(dataset: Dataset) -> str:
    errors = [f"error: {problem}" for problem in dataset.problems if problem.fatal]
    slight = [f"note: {problem}" for problem in dataset.problems if not problem.fatal]
    total = f"Errors: {len(errors)}. Notes: {len(slight)}."
    if len(slight) > _SLIGHT_PROBLEMS_SHOWN:
        total += " --json lists them all."
    return "\n".join([*errors, *slight[:_SLIGHT_PROBLEMS_SHOWN], total])


def _spread(pixels: Any) -> dict[str, int] | None:
    if not len(pixels):
        return None
    return dict(zip(("min", "median", "max"), map(round, np.percentile(pixels, (0, 50, 100)).tolist()), strict=True))
