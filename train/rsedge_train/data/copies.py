"""Pasting copies of small objects into a window: scattered, as the second paper does, or packed as in a car park."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.structures.pixels import Image
from rsedge_train.data.labels import Labels
from rsedge_train.data.scenes import TrainingScene

_SMALL = (12, 56)  # the longer side of an object worth copying, at training scale
_ELONGATED = 1.6  # a box this much longer than wide holds an object that lies along it, and so packs tightly
_PACKED_LENGTHS = (12, 44)
_MAX_PACKED = (4, 14)  # rows, and objects in each


class SmallObjects:
    def __init__(self, scenes: Sequence[TrainingScene]) -> None:
        self._all: list[tuple[Image, float, int]] = []  # pixels, their scale, class
        self._elongated: defaultdict[int, list[Image]] = defaultdict(list)  # lying across the page, by class
        for scene in scenes:
            sizes = scene.box_sizes()
            small = scene.labels.where((sizes.max(axis=1) >= _SMALL[0]) & (sizes.max(axis=1) <= _SMALL[1]))
            # A few from each scene, lest one crowded image supply them all.
            step = max(1, len(small.boxes) // 16)
            boxes, class_ids = small.boxes[::step].round().astype(int).tolist(), small.class_ids[::step].tolist()
            for (left, top, right, bottom), class_id in zip(boxes, class_ids, strict=True):
                pixels = scene.image[top:bottom, left:right]
                height, width = pixels.shape[:2]
                if min(height, width) < 4:
                    continue
                self._all.append((pixels, scene.scale, class_id))
                if scene.overhead and max(height, width) >= _ELONGATED * min(height, width):
                    self._elongated[class_id].append(pixels if width > height else pixels.swapaxes(0, 1))
        self._packed_classes = [class_id for class_id, group in self._elongated.items() for _ in group]

    def scatter(self, canvas: Image, labels: Labels, rng: np.random.Generator) -> Labels:
        """Add a few copies where they touch no object."""
        for _ in range(rng.integers(1, 7) if self._all else 0):
            pixels, scale, class_id = self._all[rng.integers(len(self._all))]
            pixels = np.rot90(pixels, int(rng.integers(4)))
            zoom = scale * rng.uniform(0.8, 1.2)
            height, width = (int(np.clip(side * zoom, 3, len(canvas))) for side in pixels.shape[:2])
            left, top = rng.integers(len(canvas) + 1 - np.array([width, height])).tolist()
            rect = left, top, left + width, top + height
            if not labels.covered_by(rect).any():
                _paste(canvas[top : top + height, left : left + width], pixels)
                labels = _with(labels, [rect], class_id)
        return labels

    def pack(self, canvas: Image, labels: Labels, rng: np.random.Generator) -> Labels:
        """Pave a part of the window, and fill it with rows of objects of one class, side by side."""
        if not self._packed_classes:
            return labels
        class_id = self._packed_classes[rng.integers(len(self._packed_classes))]
        group = self._elongated[class_id]
        length = int(min(np.exp(rng.uniform(*np.log(_PACKED_LENGTHS))), len(canvas) / 2))
        bay = np.array([length * rng.uniform(0.45, 0.62), length * rng.uniform(1.02, 1.3)]).round().astype(int)
        bays = np.minimum(rng.integers((4, 1), np.array(_MAX_PACKED[::-1]) + 1), len(canvas) // bay)
        lot = np.empty((*(bays * bay), 3), np.uint8)
        lot[:] = rng.integers(50, 180) + rng.integers(-8, 9, 3)
        if rng.random() < 0.6:
            lot[:: bay[0]] = np.minimum(lot[0, 0].astype(int) + rng.integers(15, 90), 255)

        boxes = []
        for row, column in np.argwhere(rng.random(bays) < rng.uniform(0.6, 1.0)).tolist():
            pixels = group[rng.integers(len(group))][:: rng.choice((-1, 1)), :: rng.choice((-1, 1))]
            width = round(length * rng.uniform(0.85, 1.0))
            height = int(np.clip(round(width * pixels.shape[0] / pixels.shape[1]), 3, bay[0]))
            top, left = ((row, column) * bay + rng.integers(bay - (height, width) + 1)).tolist()
            _paste(lot[top : top + height, left : left + width], pixels)
            boxes.append((left, top, left + width, top + height))

        placed = np.array(boxes, np.float32).reshape(-1, 4)
        if rng.random() < 0.5:
            lot, placed = lot.swapaxes(0, 1), placed[:, [1, 0, 3, 2]]
        top, left = rng.integers(len(canvas) + 1 - np.array(lot.shape[:2])).tolist()
        bottom, right = top + lot.shape[0], left + lot.shape[1]
        canvas[top:bottom, left:right] = lot
        return _with(labels.painted_over((left, top, right, bottom)), placed + np.array([left, top] * 2), class_id)


def _with(labels: Labels, boxes: Sequence[tuple[int, ...]] | NDArray[np.floating], class_id: int) -> Labels:
    added = Labels(np.asarray(boxes, np.float32), np.full(len(boxes), class_id, np.int32), labels.ignored[:0])
    return Labels.joined([labels, added])


@lru_cache(maxsize=4096)
def _soft_edge(height: int, width: int) -> NDArray[np.float32]:
    """A rounded rectangle that fades out, so that the model cannot find a copy by its seam."""
    y, x = (np.abs(np.linspace(-1, 1, 2 * side + 1)[1::2]) ** 6 for side in (height, width))
    return np.clip(2 * (1.05 - y[:, None] - x), 0, 1).astype(np.float32)


def _paste(target: Image, pixels: Image) -> None:
    height, width = target.shape[:2]
    opacity = _soft_edge(height, width)
    copy = cv2.resize(np.ascontiguousarray(pixels), (width, height), interpolation=cv2.INTER_AREA)
    target[:] = cv2.blendLinear(copy, target, opacity, 1 - opacity)
