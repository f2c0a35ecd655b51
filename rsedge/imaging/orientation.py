"""EXIF's eight orientations: how stored pixels become the upright picture."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Orientation(NamedTuple):
    """What is done to the stored pixels, in this order."""

    transposed: bool = False
    mirrored_x: bool = False
    mirrored_y: bool = False

    @classmethod
    def from_exif(cls, tag: object) -> "Orientation":
        return _BY_TAG.get(tag, cls())

    @property
    def quarter_turns(self) -> int | None:
        """How far the stored picture is turned, clockwise. None if it is mirrored."""
        return {_BY_TAG[tag]: turns for turns, tag in enumerate((1, 6, 3, 8))}.get(self)

    def swapped(self, hw: tuple[int, int]) -> tuple[int, int]:
        """The upright size from the stored one, and the reverse."""
        return (hw[1], hw[0]) if self.transposed else hw

    def upright(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """A view of an array whose last two axes are rows and columns."""
        turned = pixels.swapaxes(-1, -2) if self.transposed else pixels
        return turned[..., :: -1 if self.mirrored_y else 1, :: -1 if self.mirrored_x else 1]

    def stored_points(self, points_xy: NDArray[Any], upright_hw: tuple[int, int]) -> NDArray[Any]:
        unmirrored = np.where((self.mirrored_x, self.mirrored_y), upright_hw[::-1] - points_xy, points_xy)
        return unmirrored[:, ::-1] if self.transposed else unmirrored


_BY_TAG: dict[object, Orientation] = {
    1: Orientation(False, False, False),
    2: Orientation(False, True, False),
    3: Orientation(False, True, True),
    4: Orientation(False, False, True),
    5: Orientation(True, False, False),
    6: Orientation(True, True, False),
    7: Orientation(True, True, True),
    8: Orientation(True, False, True),
}
