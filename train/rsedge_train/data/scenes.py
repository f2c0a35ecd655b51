"""The training images, decoded once."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.datasets.dataset import Sample
from rsedge.imaging.images import read_image
from rsedge.ops.tiling import training_scale
from rsedge.structures.pixels import Image
from rsedge.util.progress import ProgressFn
from rsedge_train.data.labels import Labels
from rsedge_train.data.viewpoint import overhead_views
from rsedge_train.recipes import Recipe

_SPARE_DETAIL = 1.6  # an image is held at up to this many times its training scale, for zooming in
_READERS = 8


@dataclass(frozen=True, eq=False)
class TrainingScene:
    image: Image
    labels: Labels  # in pixels of `image`
    scale: float  # from `image` to the scale at which the model will see it
    overhead: bool = True  # seen from straight above

    def box_sizes(self) -> NDArray[np.float32]:
        """(N, 2), at training scale."""
        return (self.labels.boxes[:, 2:] - self.labels.boxes[:, :2]) * self.scale


@dataclass(frozen=True, eq=False)
class ExtraData:
    """Images from elsewhere, labelled with the run's classes, that supply a share of the training windows."""

    samples: Sequence[Sample]
    share: float
    scale: float | None = None  # from their pixels to training scale; None to scale them as the run's own


def _held_size(sample: Sample, scale: float) -> tuple[int, int, float]:
    """Height, width and `TrainingScene.scale`."""
    hw = sample.height, sample.width
    shrink = min(1.0, scale * _SPARE_DETAIL)
    return max(1, round(hw[0] * shrink)), max(1, round(hw[1] * shrink)), scale / shrink


def load_scenes(
    samples: Sequence[Sample], recipe: Recipe, folder: Path, report: ProgressFn, scale: float | None = None
) -> list[TrainingScene]:
    """The pixels go to a nameless file in `folder`, so a data set may be larger than memory, and workers share it."""
    sizes = [_held_size(each, scale or training_scale((each.height, each.width), recipe.imgsz)) for each in samples]
    ends = np.cumsum([height * width * 3 for height, width, _ in sizes])

    def decode(sample: Sample, size: tuple[int, int, float]) -> Image:
        image = read_image(sample.path, recipe.bands)
        return np.asarray(cv2.resize(image, (size[1], size[0]), interpolation=cv2.INTER_AREA))

    with tempfile.TemporaryFile(dir=folder) as store, ThreadPoolExecutor(_READERS) as pool:
        for start in range(0, len(samples), _READERS):
            report("Reading images", start, len(samples))
            chunk = slice(start, start + _READERS)
            store.writelines(image.data for image in pool.map(decode, samples[chunk], sizes[chunk]))
        store.flush()
        images = np.split(np.asarray(np.memmap(store, np.uint8, "r")), ends[:-1])

    scenes = []
    views = overhead_views(samples) if recipe.overhead is None else [recipe.overhead] * len(samples)
    for sample, (height, width, held_scale), image, overhead in zip(samples, sizes, images, views, strict=True):
        to_held = np.array([[width / sample.width, 0, 0], [0, height / sample.height, 0]])
        labels = Labels(sample.boxes, sample.class_ids, sample.ignored).moved(to_held)
        solid = (labels.boxes[:, 2:] - labels.boxes[:, :2]).min(axis=1) > 0
        scenes.append(TrainingScene(image.reshape(height, width, 3), labels.where(solid), held_scale, overhead))
    return scenes
