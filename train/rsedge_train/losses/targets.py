"""Target assignment: predictions to objects. It depends on the labels alone, so the loader's workers do it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsedge_train.anchors import Sizes, size_ratios
from rsedge_train.data.labels import Labels
from rsedge_train.models.priors import ANCHORS_PER_HEAD, MAX_GROWTH, priors_for


class Targets(NamedTuple):
    """Indices count predictions through the whole batch."""

    indices: Tensor  # (P,): the predictions that answer for an object
    boxes: Tensor  # (P, 4)
    class_ids: Tensor  # (P,)
    priors: Tensor  # (P, 6)
    ignored: Tensor  # (Q,): the predictions that sit in an ignored region and answer for no object


class Assigner:
    """For square inputs of one size."""

    def __init__(self, side: int, strides: tuple[int, ...], anchors: Sizes) -> None:
        self._anchors = anchors
        self._strides = np.array(strides)
        self._cells = side // self._strides
        self._head_starts = np.concatenate([[0], np.cumsum(self._cells**2 * ANCHORS_PER_HEAD)])
        self._priors = priors_for((side, side), strides, anchors)

    def __call__(self, batch: Sequence[Labels]) -> Targets:
        per_image = len(self._priors)
        boxes = np.concatenate([labels.boxes for labels in batch])
        class_ids = np.concatenate([labels.class_ids for labels in batch])
        image_starts = np.repeat(np.arange(len(batch)) * per_image, [len(labels.boxes) for labels in batch])
        objects, local, distance = self._candidate_matches(boxes)
        # Among packed objects several claim one prediction. The nearest gets it, lest it learn a box between them.
        nearest_first = np.argsort(distance, kind="stable")
        indices, first = np.unique((image_starts[objects] + local)[nearest_first], return_index=True)
        objects = objects[nearest_first[first]]
        ignored = np.concatenate([i * per_image + self._inside(labels.ignored) for i, labels in enumerate(batch)])
        return Targets(
            torch.from_numpy(indices),
            torch.from_numpy(boxes[objects]),
            torch.from_numpy(class_ids[objects]).long(),
            self._priors[indices % per_image],
            torch.from_numpy(np.setdiff1d(ignored, indices, assume_unique=True)),
        )

    def _candidate_matches(
        self, boxes: NDArray[np.float32]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
        """An object claims each anchor of about its size, in its own cell and in the two nearest to its centre."""
        ratios = size_ratios(boxes[:, 2:] - boxes[:, :2], self._anchors)
        objects, anchors = np.nonzero((ratios < MAX_GROWTH) | (ratios == ratios.min(axis=1, keepdims=True)))
        head, slot = np.divmod(anchors, ANCHORS_PER_HEAD)
        centres = (boxes[objects, :2] + boxes[objects, 2:]) / (2 * self._strides[head, None])
        own = np.floor(centres).astype(np.int64)
        towards = np.where(centres - own < 0.5, -1, 1)
        cells = np.stack([own, own + towards * (1, 0), own + towards * (0, 1)])
        exists = ((cells >= 0) & (cells < self._cells[head, None])).all(axis=2)
        local = self._head_starts[head] + (cells[..., 1] * self._cells[head] + cells[..., 0]) * ANCHORS_PER_HEAD + slot
        distance = np.square(cells + 0.5 - centres).sum(axis=2)
        return np.broadcast_to(objects, exists.shape)[exists], local[exists], distance[exists]

    def _inside(self, regions: NDArray[np.float32]) -> NDArray[np.intp]:
        """The predictions of every cell that a region touches."""
        inside = np.zeros(len(self._priors), bool)
        for head, (stride, cells) in enumerate(zip(self._strides, self._cells, strict=True)):
            grid = inside[self._head_starts[head] : self._head_starts[head + 1]].reshape(cells, cells, -1)
            for left, top, right, bottom in (regions // stride).astype(int).tolist():
                grid[top : bottom + 1, left : right + 1] = True
        return np.flatnonzero(inside)
