"""Which frames would teach a model most: those on which it is unsure, and that are unlike each other."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.structures.boxes import areas
from rsedge.structures.detections import Detections
from rsedge.structures.pixels import Image

_THUMBNAIL, _GRID = 64, 8
_SIZE_EDGES = 2.0 ** np.arange(-8, -1)  # of a box's side, as a share of the picture's
_MIN_WORTH = 0.1  # of a typical frame's. A frame in which the model sees nothing may be one where it misses everything
_PAIRS_SAMPLED = 4096


class Appraisal(NamedTuple):
    looks: NDArray[np.float32]  # a thumbnail of its colours, and of its amount of detail
    contents: NDArray[np.float32]  # how much of each class, and of each size, the model sees
    doubt: NDArray[np.float32]  # for each class


def appraise(image: Image, hw: tuple[int, int], found: Detections, conf: float, classes: int) -> Appraisal:
    """`found` reaches well under the threshold `conf`. A detection is most doubtful where it scores just that."""
    step = max(1, min(image.shape[:2]) // (4 * _THUMBNAIL))
    small = cv2.resize(image[::step, ::step], (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA)
    colours = cv2.cvtColor(small, cv2.COLOR_BGR2LAB).astype(np.float32)
    layers = np.dstack([colours, np.abs(cv2.Laplacian(colours[..., 0], -1))])
    looks = cv2.resize(layers, (_GRID,) * 2, interpolation=cv2.INTER_AREA).ravel()

    sizes = np.searchsorted(_SIZE_EDGES, np.sqrt(areas(found.boxes) / (hw[0] * hw[1])))
    amounts = (
        np.bincount(found.class_ids, found.scores, classes),
        np.bincount(sizes, found.scores, len(_SIZE_EDGES) + 1),
    )
    doubt = np.minimum(found.scores / conf, (1 - found.scores) / max(1 - conf, 1e-6))
    by_class = np.bincount(found.class_ids, doubt, classes)
    return Appraisal(*(each.astype(np.float32) for each in (looks, np.log1p(np.concatenate(amounts)), by_class)))


def choose(appraisals: Sequence[Appraisal], count: int, labelled: int = 0) -> list[int]:
    """The indices of `count` frames, best first. The first `labelled` are never chosen, and their like is avoided.

    Each turn takes the frame with the highest product of its worth and its distance from those taken so far.
    """
    looks, contents, doubts = map(np.stack, zip(*appraisals, strict=True))
    points = np.hstack([_in_typical_distances(looks), _in_typical_distances(contents)]) / np.float32(2**0.5)
    lengths = np.square(points).sum(axis=1)
    # Doubt about a rare class counts for more, and the hundredth doubtful box in a frame for less than the first.
    worth = np.sqrt(doubts @ (1 / np.sqrt(1 + doubts.sum(axis=0))))
    worth = worth + (_MIN_WORTH * worth.mean() or 1)
    # Distances stop at the typical one, or the blurred and the black frames would win by being like nothing else.
    distances, chosen = np.ones(len(points), np.float32), list[int]()
    is_free = np.arange(len(points)) >= labelled
    for turn in range(min(labelled + count, len(points))):
        index = turn if turn < labelled else int(np.argmax(np.where(is_free, worth * distances, -1)))
        squares = lengths + lengths[index] - 2 * (points @ points[index])
        distances, is_free[index] = np.minimum(distances, np.sqrt(np.maximum(squares, 0))), False
        chosen.append(index)
    return chosen[labelled:]


def _in_typical_distances(points: NDArray[np.float32]) -> NDArray[np.float32]:
    first, second = np.random.default_rng(0).integers(len(points), size=(2, _PAIRS_SAMPLED))
    typical = np.linalg.norm(points[first] - points[second], axis=1).mean()
    return (points - points.mean(axis=0)) / (typical or np.float32(1))
