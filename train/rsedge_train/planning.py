"""Choosing, from a data set, what a user left open."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rsedge.datasets import Dataset, Sample, find_class
from rsedge.imaging.images import read_image
from rsedge.model import ObjectSizes
from rsedge.model.catalogue import BUNDLED_CLASSES
from rsedge.ops.tiling import training_scale
from rsedge_train.data.viewpoint import overhead_views
from rsedge_train.recipes import Recipe

logger = logging.getLogger(__name__)

_SMALL_LENGTH = 20  # pixels: what the lower quartile of the objects is scaled to
_IMGSZ_RANGE, _MAX_ENLARGEMENT = (512, 1920), 1.5
_CPU_PIXELS_PER_HOUR = 20e9  # for each core, of aerial-n
_GPU_BATCH = 48
_SAMPLED_PICTURES = 5
_USUAL_PERCENTILE = 40
_MIN_CROP = 192
_CROP_PERCENTILE = 90  # of the class with the longest objects


def object_lengths(samples: Sequence[Sample], imgsz: int) -> dict[int, NDArray[np.float32]]:
    """By class, the longer side of each box at training scale."""
    lengths = np.concatenate(
        [
            (each.boxes[:, 2:] - each.boxes[:, :2]).max(axis=1) * training_scale((each.height, each.width), imgsz)
            for each in samples
        ]
    )
    class_ids = np.concatenate([each.class_ids for each in samples])
    return {class_id: lengths[class_ids == class_id] for class_id in np.unique(class_ids).tolist()}


def object_sizes(
    samples: Sequence[Sample], recipe: Recipe, num_classes: int, percentile: float = _USUAL_PERCENTILE
) -> ObjectSizes:
    lengths = object_lengths(samples, recipe.imgsz)
    usual = tuple(round(float(np.percentile(lengths.get(each, [0]), percentile)), 1) for each in range(num_classes))
    longest = max(np.percentile(each, _CROP_PERCENTILE) for each in lengths.values()) * recipe.augmentation.scale[1]
    # Within the zoom that it was trained with, a model does best at its own size.
    return ObjectSizes(usual, max(1, round(float(longest))), tolerance=recipe.augmentation.scale[1])


def crop_for(samples: Sequence[Sample], recipe: Recipe) -> int:
    """The smallest window in which every class is mostly seen whole, with some ground about it."""
    longest = max(np.percentile(each, _CROP_PERCENTILE) for each in object_lengths(samples, recipe.imgsz).values())
    return min(recipe.imgsz, recipe.on_stride(max(_MIN_CROP, round(1.25 * longest))))


def best_start(dataset: Dataset, bands: Sequence[int] | None) -> str:
    """The bundled model that knows most of the objects; among equals, the one that knows such pictures."""
    samples = dataset.split("train")
    counts = np.bincount(np.concatenate([each.class_ids for each in samples]), minlength=len(dataset.class_names))
    pictures = (read_image(each.path, bands) for each in samples[:: max(1, len(samples) // _SAMPLED_PICTURES)])
    # Not exactly grey: a codec leaves a little colour.
    is_grey = all(np.ptp(picture[::8, ::8], axis=2).mean() < 2 for picture in pictures)
    by_pictures = ["thermal"] * is_grey + ["satellite", "drone"][:: 1 if all(overhead_views(samples)) else -1]

    def known_share(model: str) -> float:
        known = [find_class(name, BUNDLED_CLASSES[model]) is not None for name in dataset.class_names]
        return round(counts[known].sum() / counts.sum(), 1)

    name = max(by_pictures, key=known_share)
    terms = "" if name == "thermal" else ". Its data was for research only; --init none starts from scratch"
    logger.info("Starting from the bundled %s model%s", name, terms)
    return name


def suited(dataset: Dataset, recipe: Recipe, device: torch.device, given: dict[str, Any]) -> dict[str, Any]:
    """Those of the size, the length of the run and the batch that were not `given`, for this data and machine."""
    samples, chosen = dataset.split("train"), {}
    if "imgsz" not in given:
        sides = [max(each.width, each.height) for each in samples]
        shares = [
            (each.boxes[:, 2:] - each.boxes[:, :2]).max(axis=1) / side
            for each, side in zip(samples, sides, strict=True)
        ]
        wanted = _SMALL_LENGTH / max(np.percentile(np.concatenate(shares), 25), 1e-6)
        chosen["imgsz"] = recipe.on_stride(
            round(min(np.clip(wanted, *_IMGSZ_RANGE), _MAX_ENLARGEMENT * np.median(sides)))
        )
    if device.type == "cuda":
        chosen |= {} if "batch" in given else {"batch": _GPU_BATCH}
    elif "epochs" not in given and "minutes" not in given:
        imgsz = chosen.get("imgsz", recipe.imgsz)
        pixels = sum(
            max(imgsz**2, each.width * each.height * training_scale((each.height, each.width), imgsz) ** 2)
            for each in samples
        )
        chosen["epochs"] = int(np.clip(_CPU_PIXELS_PER_HOUR * torch.get_num_threads() / pixels, 1, recipe.epochs))
    if chosen:
        logger.info(
            "Chose %s for this data and machine", " ".join(f"--{name} {value}" for name, value in chosen.items())
        )
    return chosen
