"""Candidates as a detector gives them, and as it would at its worst. The benchmarks use them too."""

from typing import NamedTuple

import numpy as np

from rsedge.structures.pixels import Yuv420


class Scene(NamedTuple):
    boxes: np.ndarray  # (N, 4) float32
    scores: np.ndarray  # (N,) float32
    class_ids: np.ndarray  # (N,) int32

    def as_predictions(self, classes=None):
        """As the boxes (1, N, 4) and scores (1, N, C) of one view."""
        scores = np.zeros((len(self.scores), classes or self.class_ids.max(initial=0) + 1), np.float32)
        scores[np.arange(len(scores)), self.class_ids] = self.scores
        return self.boxes[None], scores[None]


def scene(boxes, scores, class_ids=0):
    class_ids = np.broadcast_to(class_ids, len(scores)).astype(np.int32)
    return Scene(np.array(boxes, np.float32).reshape(-1, 4), np.array(scores, np.float32), class_ids)


def around(centres, sizes):
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def crowd(count, seed=0, *, per_object=10, classes=1, sides=(12, 40), spacing=45, scores=(0.25, 1)):
    """Objects scattered `spacing` apart on average, each found several times, in no order."""
    rng = np.random.default_rng(seed)
    objects = max(count // per_object, 1)
    which = rng.permutation(count) % objects
    centres = sides[1] + rng.uniform(0, spacing * objects**0.5, (objects, 2))[which]
    sizes = np.exp(rng.uniform(*np.log(sides), (objects, 1)) + rng.normal(0, 0.15, (objects, 2)))[which]
    boxes = around(centres + sizes * rng.normal(0, 0.06, (count, 2)), sizes * rng.uniform(0.9, 1.1, (count, 2)))
    return scene(boxes, rng.uniform(*scores, count), rng.integers(classes, size=objects)[which])


def pile(count, seed=0):
    """Every box overlaps every other."""
    return crowd(count, seed, per_object=count, sides=(200, 200))


def chain(count):
    """Each box overlaps the next, which scores lower, so none can be settled before the one ahead of it."""
    left = 5.0 * np.arange(count)
    return scene(np.column_stack([left, 0 * left, left + 20, 0 * left + 20]), np.linspace(0.99, 0.5, count))


def grid(count, scores):
    """Boxes that do not touch, 50 to a row."""
    centres = 10 + 20.0 * np.column_stack([np.arange(count) % 50, np.arange(count) // 50])
    return scene(around(centres, 12), np.broadcast_to(scores, count))


def network_output(candidates, seed=0):
    """The boxes (1, 15120, 4) and scores (1, 15120, 10) of a 384x640 input that shows small objects, ten boxes each."""
    rng = np.random.default_rng(seed)
    count, classes = 15_120, 10
    found = crowd(candidates, seed, classes=2, sides=(6, 16), spacing=330 / max(candidates / 10, 1) ** 0.5)
    boxes = around(rng.uniform(0, (640, 384), (count, 2)), 10).astype(np.float32)
    scores = rng.uniform(0, 0.02, (count, classes)).astype(np.float32)
    rows = rng.choice(count, candidates, replace=False)
    boxes[rows], scores[rows, found.class_ids] = found.boxes, found.scores
    return boxes[None], scores[None]


def noise(hw, form, seed=0, **colour):
    rng = np.random.default_rng(seed)
    if form == "bgr":
        return rng.integers(256, size=(*hw, 3), dtype=np.uint8)
    sizes = hw, (hw[0] // 2, hw[1] // 2), (hw[0] // 2, hw[1] // 2)
    return Yuv420(*(rng.integers(256, size=size, dtype=np.uint8) for size in sizes), **colour)
