"""Cutting augmented training windows out of scenes."""

import math
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.structures.layout import PAD_GREY
from rsedge.structures.pixels import Image
from rsedge_train.data import photometric
from rsedge_train.data.clutter import add_clutter
from rsedge_train.data.copies import SmallObjects
from rsedge_train.data.labels import Labels, Rect
from rsedge_train.data.scenes import TrainingScene
from rsedge_train.recipes import Augmentation

_ALIASING = 0.5  # bilinear sampling skips pixels below this scale


class ScenePool:
    def __init__(self, scenes: Sequence[TrainingScene]) -> None:
        self.scenes = scenes
        holders = defaultdict(list)
        for scene in scenes:
            for class_id in np.unique(scene.labels.class_ids).tolist():
                holders[class_id].append(scene)
        self._holders = list(holders.items())
        # The root is a middle way: a rare class is seen often, but one with a single image is not learnt by heart.
        self._class_odds = np.cumsum([math.sqrt(len(group)) for group in holders.values()])

    def choose(self, how: Augmentation, rng: np.random.Generator) -> tuple[TrainingScene, NDArray[np.floating]]:
        """A scene, and a point of it that the window should hold."""
        if rng.random() >= how.near_object or not self._holders:
            scene = self.scenes[int(rng.integers(len(self.scenes)))]
            return scene, rng.random(2) * scene.image.shape[1::-1]
        class_id, holders = self._holders[np.searchsorted(self._class_odds, rng.random() * self._class_odds[-1])]
        scene = holders[rng.integers(len(holders))]
        boxes = scene.labels.boxes[scene.labels.class_ids == class_id]
        return scene, boxes[rng.integers(len(boxes))].reshape(2, 2).mean(axis=0)


class WindowSampler:
    def __init__(
        self, scenes: Sequence[TrainingScene], extra: Sequence[tuple[float, Sequence[TrainingScene]]] = ()
    ) -> None:
        """Each of `extra` supplies its share of the windows, and `scenes` the rest."""
        self.scenes = scenes
        self._pools = [*(ScenePool(each) for _, each in extra), ScenePool(scenes)]
        self._pool_odds = np.cumsum([share for share, _ in extra])
        self._small_objects = SmallObjects([scene for pool in self._pools for scene in pool.scenes])

    def draw(self, side: int, how: Augmentation, rng: np.random.Generator) -> tuple[Image, Labels]:
        """A (side, side, 3) BGR window."""
        canvas = np.empty((side, side, 3), np.uint8)
        rects: list[Rect] = [(0, 0, side, side)]
        if rng.random() < how.mosaic:
            x, y = rng.integers(side // 4, side * 3 // 4, 2).tolist()
            rects = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
        labels = Labels.joined([self._fill(canvas, rect, how, rng) for rect in rects])
        if rng.random() < how.clutter:
            labels = add_clutter(canvas, labels, rng)
        if rng.random() < how.pack:
            labels = self._small_objects.pack(canvas, labels, rng)
        if rng.random() < how.copy_small:
            labels = self._small_objects.scatter(canvas, labels, rng)
        if rng.random() < how.cutout:
            labels = _cut_out(canvas, labels, rng)
        return photometric.degrade(canvas, how, rng), labels

    def _fill(self, canvas: Image, rect: Rect, how: Augmentation, rng: np.random.Generator) -> Labels:
        scene, point = self._pools[np.searchsorted(self._pool_odds, rng.random())].choose(how, rng)
        left, top, right, bottom = rect
        size = np.array([right - left, bottom - top])
        scale = scene.scale * _zoom(how.scale, rng)
        linear = _orientation(how, scene.overhead, rng) * scale
        backward = np.linalg.inv(linear)
        # Keep the window inside the scene, or the scene inside the window, so that few pixels go to padding.
        reach, extent = np.abs(backward) @ size / 2, np.array(scene.image.shape[1::-1])
        centre = point + backward @ (rng.uniform(-0.35, 0.35, 2) * size)
        centre = np.clip(centre, np.minimum(reach, extent - reach), np.maximum(reach, extent - reach))
        shift = size / 2 - linear @ centre
        canvas[top:bottom, left:right] = _warp(scene.image, linear, shift, size, 2 if scale < _ALIASING else 1)
        return scene.labels.moved(np.column_stack([linear, shift + rect[:2]])).cut_to(rect)


def _warp(
    image: Image, linear: NDArray[np.float64], shift: NDArray[np.float64], size: NDArray[np.int64], oversampling: int
) -> Image:
    linear, shift = linear * oversampling, shift * oversampling
    # Boxes count from a pixel's corner, and OpenCV from its centre.
    affine = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
    warped = cv2.warpAffine(image, affine, (size * oversampling).tolist(), borderValue=(PAD_GREY,) * 3)
    return np.asarray(cv2.resize(warped, size.tolist(), interpolation=cv2.INTER_AREA))


def _zoom(limits: tuple[float, float], rng: np.random.Generator) -> float:
    """Most often near the middle of the range, on a logarithmic scale."""
    least, greatest = limits
    return least * (greatest / least) ** ((rng.random() + rng.random()) / 2)


def _orientation(how: Augmentation, overhead: bool, rng: np.random.Generator) -> NDArray[np.float64]:
    angle = rng.integers(4) * math.pi / 2 if overhead and rng.random() < how.quarter_turns else 0.0
    if overhead and rng.random() < how.rotate:
        angle = rng.uniform(0, math.tau)
    mirror = -1 if rng.random() < how.flip else 1
    return np.array([[mirror * math.cos(angle), -math.sin(angle)], [mirror * math.sin(angle), math.cos(angle)]])


def _cut_out(canvas: Image, labels: Labels, rng: np.random.Generator) -> Labels:
    side = len(canvas)
    for _ in range(rng.integers(1, 5)):
        width, height = rng.integers(side // 32, side // 6, 2).tolist()
        left, top = rng.integers(side - np.array([width, height])).tolist()
        canvas[top : top + height, left : left + width] = rng.integers(64, 192, 3)
        labels = labels.painted_over((left, top, left + width, top + height))
    return labels
