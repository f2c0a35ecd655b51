"""Choosing, from a data set, what a user left open."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rsedge.datasets.dataset import Sample
from rsedge.model import ObjectSizes
from rsedge_train.data.scenes import training_scale
from rsedge_train.recipes import Recipe

_MIN_CROP = 192
_CROP_PERCENTILE = 90  # of the class with the longest objects


def object_lengths(samples: Sequence[Sample], imgsz: int) -> dict[int, NDArray[np.float32]]:
    """By class, the longer side of each box at training scale."""
    lengths = np.concatenate(
        [(each.boxes[:, 2:] - each.boxes[:, :2]).max(axis=1) * training_scale(each, imgsz) for each in samples]
    )
    class_ids = np.concatenate([each.class_ids for each in samples])
    return {class_id: lengths[class_ids == class_id] for class_id in np.unique(class_ids).tolist()}


def object_sizes(samples: Sequence[Sample], recipe: Recipe, num_classes: int) -> ObjectSizes:
    lengths = object_lengths(samples, recipe.imgsz)
    small = tuple(round(float(np.percentile(lengths.get(each, [0]), 25)), 1) for each in range(num_classes))
    longest = max(np.percentile(each, _CROP_PERCENTILE) for each in lengths.values()) * recipe.augmentation.scale[1]
    return ObjectSizes(small, max(1, round(float(longest))))


def crop_for(samples: Sequence[Sample], recipe: Recipe) -> int:
    """The smallest window in which every class is mostly seen whole, with some ground about it."""
    longest = max(np.percentile(each, _CROP_PERCENTILE) for each in object_lengths(samples, recipe.imgsz).values())
    return min(recipe.imgsz, recipe.on_stride(max(_MIN_CROP, round(1.25 * longest))))
