"""Drawing in metres on an image in pixels."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rsedge.structures.pixels import Image

Points: TypeAlias = NDArray[np.float64]  # (N, 2)
Transform: TypeAlias = NDArray[np.floating[Any]]  # (3, 3): a turn, a scale and a shift
Colour: TypeAlias = tuple[float, float, float]  # BGR

_SUBPIXEL_BITS = 4
_TURN = np.linspace(0, 2 * math.pi, 40, endpoint=False)
CIRCLE: Points = np.column_stack([np.cos(_TURN), np.sin(_TURN)])


def placement(x: float, y: float, angle: float = 0.0, scale: float = 1.0) -> Transform:
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    return np.array([[cos, -sin, x], [sin, cos, y], [0.0, 0.0, 1.0]])


def moved(points: ArrayLike, transform: Transform) -> Points:
    return np.asarray(points) @ transform[:2, :2].T + transform[:2, 2]


def rectangle(x1: float, y1: float, x2: float, y2: float) -> Points:
    return np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])


def mirrored(half: list[tuple[float, float]]) -> Points:
    """The shape that is symmetric about the x axis, from its upper half."""
    return np.array(half + [(x, -y) for x, y in reversed(half)])


def shaded(colour: Colour, light: float) -> Colour:
    blue, green, red = (min(255.0, channel * light) for channel in colour)
    return blue, green, red


@dataclass(frozen=True)
class Pen:
    image: Image
    transform: Transform  # to pixels, whose corners are at whole numbers

    def at(self, transform: Transform) -> "Pen":
        return Pen(self.image, self.transform @ transform)

    def fill(self, points: ArrayLike, colour: Colour) -> None:
        cv2.fillPoly(self.image, [self._fixed_point(points)], colour, cv2.LINE_AA, _SUBPIXEL_BITS)

    def line(self, points: ArrayLike, colour: Colour, *, closed: bool = False) -> None:
        cv2.polylines(self.image, [self._fixed_point(points)], closed, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)

    def _fixed_point(self, points: ArrayLike) -> NDArray[np.int32]:
        return np.rint((moved(points, self.transform) - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
