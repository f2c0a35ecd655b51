"""The objects of a training window, and how they follow its pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.structures.boxes import areas

Boxes = NDArray[np.float32]  # (N, 4) xyxy
Sizes = NDArray[np.float32]  # (..., 2): widths and heights in pixels
Rect = tuple[int, int, int, int]  # xyxy

_MIN_VISIBLE = 0.4  # of its area, for a cut object to stay an object
MIN_BOX_SIDE = 2.0  # pixels


class Labels(NamedTuple):
    boxes: Boxes
    class_ids: NDArray[np.int32]
    ignored: Boxes

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def where(self, kept: NDArray[np.bool_]) -> "Labels":
        return Labels(self.boxes[kept], self.class_ids[kept], self.ignored)

    def moved(self, affine: NDArray[np.float64]) -> "Labels":
        """Under a (2, 3) transform. A turned object gets the box of the ellipse that its old box held."""
        linear = affine[:, :2]
        return Labels(
            _about(self.boxes, affine, np.sqrt(np.square(_half_sizes(self.boxes)) @ np.square(linear).T)),
            self.class_ids,
            _about(self.ignored, affine, _half_sizes(self.ignored) @ np.abs(linear).T),
        )

    def cut_to(self, rect: Rect) -> "Labels":
        """What is left of an object that is mostly outside, or is a speck, is neither an object nor background."""
        boxes = _clipped(self.boxes, rect)
        kept = (areas(boxes) >= _MIN_VISIBLE * areas(self.boxes)) & (_half_sizes(boxes).min(axis=1) * 2 >= MIN_BOX_SIDE)
        ignored = np.concatenate([_clipped(self.ignored, rect), boxes[~kept]])
        return Labels(boxes[kept], self.class_ids[kept], ignored[areas(ignored) > 0])

    def covered_by(self, rect: Rect) -> NDArray[np.float32]:
        """The share of each object that lies in `rect`."""
        return areas(_clipped(self.boxes, rect)) / areas(self.boxes)

    def painted_over(self, rect: Rect) -> "Labels":
        return self.where(self.covered_by(rect) <= 1 - _MIN_VISIBLE)


def _half_sizes(boxes: Boxes) -> NDArray[np.float32]:
    return (boxes[:, 2:] - boxes[:, :2]) / 2


def _clipped(boxes: Boxes, rect: Rect) -> Boxes:
    return np.minimum(np.maximum(boxes, rect[:2] * 2), rect[2:] * 2).astype(np.float32)


def _about(boxes: Boxes, affine: NDArray[np.float64], half_sizes: NDArray[np.floating]) -> Boxes:
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ affine[:, :2].T + affine[:, 2]
    return np.concatenate([centres - half_sizes, centres + half_sizes], axis=1, dtype=np.float32)
