"""The papers' heads: three anchors in a cell, each with an objectness."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from rsedge_train.data.labels import Boxes, Labels, Sizes
from rsedge_train.heads.anchor_fitting import ANCHORS_PER_HEAD, MAX_GROWTH, coverage, fit_anchors, size_ratios
from rsedge_train.heads.base import Grid, Heads, Targets, flatten_batch
from rsedge_train.heads.box_losses import BoxLoss, BoxPairs
from rsedge_train.recipes import Recipe

_OBJECTNESS = 4  # its place in a prediction, after the box
# The papers' 0.05, 1.0 and 0.5 weigh means over different things. Here all three are sums over one count, so that
# neither a crop's size nor a scene's density shifts the balance, and the box's factor of 100 keeps the papers' own.
_BOX_WEIGHT, _OBJECTNESS_WEIGHT, _CLASS_WEIGHT = 0.05 * 100, 1.0, 0.5
_MIN_POSITIVES_PER_IMAGE = 8  # keeps a batch of empty scenes from taking a great step
_ENOUGH_COVERAGE = 0.98


class AnchorHeads(Heads):
    kind = "anchors"
    box_terms = 5
    loss_terms = ("box", "objectness", "class")
    anchors: Tensor  # (heads, 3, 2): width and height in pixels

    def __init__(self, channels: Sequence[int], strides: tuple[int, ...], num_classes: int) -> None:
        # Starting at the base rates spares the first steps a flood of gradient from the background.
        bias = torch.zeros(ANCHORS_PER_HEAD, self.box_terms + num_classes)
        bias[:, _OBJECTNESS] = math.log(0.005)
        bias[:, self.box_terms :] = -math.log(num_classes)
        super().__init__(channels, strides, bias)
        # Placeholders of one, two and four cells, until anchors are fitted to the data.
        sides = torch.tensor(strides)[:, None] * 2.0 ** torch.arange(ANCHORS_PER_HEAD)
        self.register_buffer("anchors", torch.stack([sides, sides], dim=-1))

    def fit(self, box_sizes: Sizes, recipe: Recipe) -> None:
        self.anchors.copy_(torch.from_numpy(fit_anchors(box_sizes, len(self), recipe.anchors, recipe.seed)))

    def reaches(self, box_sizes: Sizes) -> bool:
        return coverage(box_sizes, self.anchors.cpu().numpy()) >= _ENOUGH_COVERAGE

    def prior_terms(self) -> NDArray[np.float32]:
        """The least centre (x, y), the centre's range (x, y), and the greatest half-size (w, h).

        A centre reaches half a cell past its own, so that a neighbouring cell can predict the same box.
        """
        strides = np.array(self.strides)[:, None]
        terms = np.zeros((len(self), 3, ANCHORS_PER_HEAD, 6), np.float32)
        terms[:, 0, :, 0] = terms[:, 1, :, 1] = strides
        terms[:, 2, :, :2] = -strides[..., None] / 2
        terms[:, 2, :, 2:4] = 2 * strides[..., None]
        terms[:, 2, :, 4:] = self.anchors.cpu().numpy() * MAX_GROWTH / 2
        return terms

    def decode(self, logits: Tensor, priors: Tensor) -> tuple[Tensor, Tensor]:
        offset, growth, objectness, classes = logits.sigmoid().split([2, 2, 1, self.num_classes], dim=-1)
        least_centre, centre_range, greatest_half = priors.split([2, 2, 2], dim=-1)
        centre, half = offset * centre_range + least_centre, growth * growth * greatest_half
        return torch.cat([centre - half, centre + half], dim=-1), classes * objectness

    def targets(self, batch: Sequence[Labels], grid: Grid) -> Targets:
        """The positive predictions with their boxes, classes and priors, and the predictions to ignore."""
        labels, offsets, ignored = flatten_batch(batch, grid)
        objects, local, distance = _matches(labels.boxes, grid)
        # Among packed objects several claim one prediction. The nearest gets it, lest it learn a box between them.
        nearest_first = np.argsort(distance, kind="stable")
        indices, first = np.unique((offsets[objects] + local)[nearest_first], return_index=True)
        objects = objects[nearest_first[first]]
        ignored[indices] = False
        arrays = indices, labels.boxes[objects], labels.class_ids[objects].astype(np.int64), ignored
        return *map(torch.from_numpy, arrays), grid.priors[indices % len(grid)]

    def loss(self, logits: Tensor, targets: Targets, box_loss: BoxLoss) -> Tensor:
        indices, boxes, class_ids, ignored, priors = targets
        rows = logits.flatten(0, 1)
        positives = rows.index_select(0, indices)
        pairs = BoxPairs(self.decode(positives, priors)[0], boxes)

        # Objectness learns the box's IoU, so that the best placed of an object's candidates scores highest.
        objectness, counted = rows[:, _OBJECTNESS], (~ignored).float()
        quality = torch.zeros_like(objectness).index_copy_(0, indices, pairs.iou.detach())
        class_logits = positives[:, self.box_terms :]
        one_hot = torch.zeros_like(class_logits).scatter_(1, class_ids[:, None], 1.0)

        terms = [
            _BOX_WEIGHT * box_loss(pairs).sum(),
            _OBJECTNESS_WEIGHT * F.binary_cross_entropy_with_logits(objectness, quality, counted, reduction="sum"),
            _CLASS_WEIGHT * F.binary_cross_entropy_with_logits(class_logits, one_hot, reduction="sum"),
        ]
        return torch.stack(terms) / max(len(positives), _MIN_POSITIVES_PER_IMAGE * len(logits))


def _matches(boxes: Boxes, grid: Grid) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """An object claims each anchor of about its size, in its own cell and in the two nearest to its centre.

    Returns the object, the prediction and the squared distance in cells of each claim.
    """
    # The anchors come from the priors, since a loader's worker cannot read the model on a GPU.
    first_cells, _ = grid.index(np.arange(len(grid.strides)), np.zeros(2, np.int64))
    anchor_sizes = grid.priors.numpy()[first_cells[:, None] + np.arange(grid.slots), 4:] * 2 / MAX_GROWTH
    ratios = size_ratios(boxes[:, 2:] - boxes[:, :2], anchor_sizes)
    objects, anchors = np.nonzero((ratios < MAX_GROWTH) | (ratios == ratios.min(axis=1, keepdims=True)))
    level, slot = np.divmod(anchors, grid.slots)
    centres = (boxes[objects, :2] + boxes[objects, 2:]) / (2 * grid.strides[level, None])
    own = np.floor(centres).astype(np.int64)
    towards = np.where(centres - own < 0.5, -1, 1)
    cells = np.stack([own, own + towards * (1, 0), own + towards * (0, 1)])
    first_slots, exists = grid.index(level, cells)
    distance = np.square(cells + 0.5 - centres).sum(axis=2)
    return np.broadcast_to(objects, exists.shape)[exists], (first_slots + slot)[exists], distance[exists]
