"""Fitting anchor sizes to the training boxes."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans
from scipy.optimize import differential_evolution

from rsedge_train.data.labels import Sizes
from rsedge_train.recipes import AnchorMethod

ANCHORS_PER_HEAD = 3
MAX_GROWTH = 4.0  # a box's side is at most this many times its anchor's

_SAMPLE_SIZE = 2000  # boxes; more would not move the anchors
_POPULATION = 40
_GENERATIONS = 300


def anchor_iou_loss(sizes: Sizes, anchors: Sizes) -> NDArray[np.float32]:
    """The mean of 1 - best IoU between (N, 2) boxes and (..., K, 2) anchors, with their centres aligned."""
    width, height = anchors[..., 0, None], anchors[..., 1, None]
    shared = np.minimum(width, sizes[:, 0]) * np.minimum(height, sizes[:, 1])
    return 1 - (shared / (width * height + sizes.prod(axis=1) - shared)).max(axis=-2).mean(axis=-1)


def size_ratios(sizes: Sizes, anchors: Sizes) -> NDArray[np.float32]:
    """(N, K): by what factor each box's worse side differs from each anchor's."""
    ratios = sizes[:, None] / anchors.reshape(1, -1, 2)
    return np.maximum(ratios, 1 / ratios).max(axis=2)


def coverage(sizes: Sizes, anchors: Sizes) -> float:
    """The share of boxes that some anchor can predict."""
    return float((size_ratios(sizes, anchors).min(axis=1) < MAX_GROWTH).mean())


def _by_kmeans(sizes: Sizes, count: int, rng: np.random.Generator) -> Sizes:
    start = sizes[rng.choice(len(sizes), count, replace=False)]
    centres, _ = kmeans(sizes, start)
    # k-means drops a cluster that ends up empty.
    return np.concatenate([centres, start[len(centres) :]])


def _by_differential_evolution(sizes: Sizes, start: Sizes, rng: np.random.Generator) -> Sizes:
    """Searches logarithms, so that a step means as much to a small anchor as to a large one."""
    low, high = np.log(sizes.min()) - 0.1, np.log(sizes.max()) + 0.1
    population = np.log(start).ravel() + rng.normal(0, 0.25, (_POPULATION, start.size))
    population[0] = np.log(start).ravel()
    found = differential_evolution(
        lambda members: anchor_iou_loss(sizes, np.exp(members.T, dtype=np.float32).reshape(-1, *start.shape)),
        bounds=[(low, high)] * start.size,
        init=population,
        maxiter=_GENERATIONS,
        tol=1e-4,
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=rng,
    )
    return np.exp(found.x).reshape(start.shape)


def fit_anchors(sizes: Sizes, heads: int, method: AnchorMethod, seed: int) -> Sizes:
    """(heads, 3, 2), from the smallest area to the largest."""
    rng = np.random.default_rng(seed)
    # The jitter gives distinct anchors even for a data set with a handful of boxes, or with boxes all alike.
    sample = (sizes[rng.choice(len(sizes), _SAMPLE_SIZE)] * rng.uniform(0.9, 1.1, (_SAMPLE_SIZE, 2))).astype(np.float32)
    anchors = _by_kmeans(sample, heads * ANCHORS_PER_HEAD, rng)
    if method == "de":
        anchors = _by_differential_evolution(sample, anchors, rng)
    return anchors[np.argsort(anchors.prod(axis=1))].reshape(heads, ANCHORS_PER_HEAD, 2).astype(np.float32)
