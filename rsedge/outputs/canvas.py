"""Pictures to draw on. Video is drawn on in YUV, as it was decoded and as it will be encoded."""

from functools import lru_cache
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.outputs.lettering import text_mask
from rsedge.structures.pixels import Image

Rgb: TypeAlias = tuple[int, int, int]
Plane: TypeAlias = NDArray[np.uint8]


class YuvMatrix(NamedTuple):
    bt709: bool = False
    full_range: bool = False

    def of(self, colour: Rgb) -> tuple[float, float, float]:
        red, green, blue = colour
        red_weight, blue_weight = (0.2126, 0.0722) if self.bt709 else (0.299, 0.114)
        luma = red_weight * red + (1 - red_weight - blue_weight) * green + blue_weight * blue
        u, v = (blue - luma) / (2 - 2 * blue_weight), (red - luma) / (2 - 2 * red_weight)
        if self.full_range:
            return luma, 128 + u, 128 + v
        return 16 + luma * 219 / 255, 128 + u * 224 / 255, 128 + v * 224 / 255


class Canvas:
    """One BGR image, or the Y, U and V planes of a 4:2:0 frame with their `matrix`. Drawing changes them in place."""

    def __init__(self, planes: list[Plane], matrix: YuvMatrix | None = None) -> None:
        self._planes, self._matrix = planes, matrix
        self.height, self.width = planes[0].shape[:2]
        # Chroma has a sample for every two pixels, and a line that straddles two samples comes out pale.
        self.grid = 1 if matrix is None else 2

    def outline(self, boxes_xyxy: NDArray[np.int32], colour: Rgb, thickness: int) -> None:
        """Lines just outside the boxes, so that small objects stay visible. Boxes and thickness lie on the grid."""
        for plane, ink, shrink in zip(self._planes, _inks(colour, self._matrix), (1, 2, 2), strict=False):
            # Many thin rings in one call are several times quicker than OpenCV's thick lines.
            steps = [(-1 - step, -1 - step, step, step) for step in range(thickness // shrink)]
            rings = (boxes_xyxy[:, None] // shrink + steps).reshape(-1, 4)
            height, width = plane.shape[:2]
            rings = rings.clip(0, (width - 1, height - 1) * 2).astype(np.int32)
            corners = rings[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
            cv2.polylines(plane, np.ascontiguousarray(corners), True, ink, 1, cv2.LINE_4)  # type: ignore[call-overload]

    def segments(self, ends_xy: NDArray[np.float64], colour: Rgb, thickness: int) -> None:
        """(N, 2, 2) straight lines, edged in black so that they show on any ground."""
        for shade, width in ((0, 0, 0), thickness + 2), (colour, thickness):
            for plane, ink, shrink in zip(self._planes, _inks(shade, self._matrix), (1, 2, 2), strict=False):
                points = np.rint(ends_xy / shrink).astype(np.int32, order="C")
                cv2.polylines(plane, list(points), False, ink, max(1, width // shrink), cv2.LINE_AA)

    def label_width(self, text: str, colour: Rgb, height: int) -> int:
        return _label(text, colour, height, self._matrix)[0].shape[1]

    def label(self, text: str, colour: Rgb, height: int, x: int, y: int) -> None:
        """Black text on a patch of colour, with its top left corner at a point of the grid."""
        patches = _label(text, colour, height, self._matrix)
        for plane, patch, shrink in zip(self._planes, patches, (1, 2, 2), strict=False):
            top, left = y // shrink, x // shrink
            target = plane[top : top + patch.shape[0], left : left + patch.shape[1]]
            target[:] = patch[: target.shape[0], : target.shape[1]]


def _inks(colour: Rgb, matrix: YuvMatrix | None) -> list[tuple[float, ...]]:
    return [colour[::-1]] if matrix is None else [(value,) for value in matrix.of(colour)]


@lru_cache(maxsize=1024)
def _label(text: str, colour: Rgb, height: int, matrix: YuvMatrix | None) -> list[Image]:
    paper = 1 - text_mask(text, height).astype(np.float32) / 255
    if matrix is None:
        return [(paper[..., None] * colour[::-1]).astype(np.uint8)]
    (y, u, v), black = matrix.of(colour), matrix.of((0, 0, 0))[0]
    chroma = [np.full(paper[::2, ::2].shape, min(value, 255), np.uint8) for value in (u, v)]
    return [(black + paper * (y - black)).astype(np.uint8), *chroma]
