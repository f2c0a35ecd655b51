"""Deciding how the network sees a picture: at what size, whole or in tiles, and how often."""

import logging
import math
from numbers import Integral
from typing import Any, Literal, NamedTuple, TypeAlias

from rsedge.errors import InputError
from rsedge.model import MAX_SIDE, ModelInfo
from rsedge.ops.fitting import fitted_layout, stretched_input
from rsedge.ops.scaling import nearest_size
from rsedge.ops.tiling import scaled_tiles, should_tile, tiled_layout
from rsedge.structures.layout import Layout, fit_input, round_up, whole_layout

logger = logging.getLogger(__name__)

Imgsz: TypeAlias = int | tuple[int, int] | Literal["auto"] | None

# These four are multiples of the model's own size.
_MIN_SIZE = 0.25
_FIRST_SIZES = (1, 1.5)
_MAX_WHOLE, _TILE = 3, 1.5
_MAX_ENLARGEMENT = 2
_NOTABLE_SHRINK = 2
# Test-time augmentation: the further passes, as multiples of the chosen size, and whether each is mirrored.
_TTA = ((0.5, False), (0.8, True), (1.27, True))
_MAX_TTA_PIXELS = 8192 * 8192  # by default, which takes in any camera's photo, and leaves mosaics their speed


class Pass(NamedTuple):
    layout: Layout
    mirrored: bool = False


class Framing:
    """`imgsz` is the input's longer side or its exact size. `tile=None` then tiles only stills far above that size.

    Under "auto", a model that knows its `object_sizes` is given a size for each picture, through `layout_at`.
    `tta=None` then gives stills several `passes`. `max_side` is the longest input that its runner takes.
    """

    def __init__(
        self,
        info: ModelInfo,
        imgsz: Imgsz = None,
        tile: bool | None = None,
        tta: bool | None = None,
        max_side: int = MAX_SIDE,
    ) -> None:
        asked = None if imgsz is None or (isinstance(imgsz, str) and imgsz == "auto") else _checked_sides(info, imgsz)
        sides = asked or info.input_hw or (info.imgsz,)
        self.object_sizes = None if asked or info.input_hw or tile else info.object_sizes
        self.info, self.tta = info, tta
        self._fixed_hw = info.input_hw or ((sides[0], sides[1]) if len(sides) == 2 else None)
        self._long_side = max(sides)
        self._max_whole = min(max_side, _MAX_WHOLE * info.imgsz)
        self._tile = tile
        self._says_when_shrunk = asked is None and self.object_sizes is None and tile is None
        self._latest: dict[tuple[tuple[int, int], bool], Layout] = {}

    def first_size(self, source_hw: tuple[int, int]) -> int:
        """The size to try first: the picture's own, if that is near the model's."""
        least, greatest = (factor * self.info.imgsz for factor in _FIRST_SIZES)
        return self.allowed_size(source_hw, min(max(max(source_hw), least), greatest, self._max_whole))

    def allowed_size(self, source_hw: tuple[int, int], size: float) -> int:
        """The nearest that `auto` may use."""
        greatest = max(_MAX_ENLARGEMENT * max(source_hw), _FIRST_SIZES[1] * self.info.imgsz)
        nearest = nearest_size(min(max(size, _MIN_SIZE * self.info.imgsz), greatest), self.info.imgsz)
        return min(nearest, self._max_whole) if self._tile is False else nearest

    def layout_at(self, source_hw: tuple[int, int], size: int) -> Layout:
        """The picture with its longer side `size` pixels long: whole where it can be, since tiles overlap."""
        if size <= self._max_whole:
            return whole_layout(source_hw, fit_input(source_hw, size, self.info.stride))
        shrink, tile = max(source_hw) / size, min(round(_TILE * self.info.imgsz), self._max_whole)
        height, width = (min(tile, math.ceil(side / shrink)) for side in source_hw)
        longest = self.object_sizes.longest if self.object_sizes else 0
        return scaled_tiles(source_hw, fit_input((height, width), tile, self.info.stride), shrink, longest)

    def layout(self, source_hw: tuple[int, int], *, still: bool) -> Layout:
        """At the fixed size, which under "auto" is the model's own."""
        if (layout := self._latest.get((source_hw, still))) is None:
            layout = self._new_layout(source_hw, still)
            self._latest = {(source_hw, still): layout}
        return layout

    def augments(self, source_hw: tuple[int, int], *, still: bool) -> bool:
        if self.tta is not None:
            return self.tta
        return still and self.object_sizes is not None and math.prod(source_hw) <= _MAX_TTA_PIXELS

    def passes(self, layout: Layout, *, still: bool) -> list[Pass]:
        """A small network's errors depend on where objects fall on its grid, so other passes make different ones."""
        hw, own = layout.source_hw, Pass(layout)
        if not self.augments(hw, still=still):
            return [own]
        if self.object_sizes is None:
            return [own, Pass(layout, mirrored=True)]
        longest = math.inf if layout.tiles else self._max_whole
        sizes = ((self.allowed_size(hw, min(factor * layout.imgsz, longest)), mirror) for factor, mirror in _TTA)
        return list(dict.fromkeys([own, *(Pass(self.layout_at(hw, size), mirror) for size, mirror in sizes)]))

    def _new_layout(self, source_hw: tuple[int, int], still: bool) -> Layout:
        tile = (still and should_tile(source_hw, self._long_side)) if self._tile is None else self._tile
        if tile:
            height, width = (min(side, self._long_side) for side in source_hw)
            layout = tiled_layout(source_hw, self._input_for((height, width)))
            if len(layout.views) > 1:
                return layout
        elif self._says_when_shrunk and max(source_hw) >= _NOTABLE_SHRINK * self._long_side:
            self._says_when_shrunk = False
            logger.info(
                "Pictures of %dx%d are shrunk %.0f times to fit the model. For smaller objects, use --tile (tile=True)",
                *source_hw[::-1],
                max(source_hw) / self._long_side,
            )
        return fitted_layout(self.info, source_hw, self._input_for(source_hw))

    def _input_for(self, hw: tuple[int, int]) -> tuple[int, int]:
        if self.info.fit == "stretch":
            return self._fixed_hw or stretched_input(self.info, hw, self._long_side)
        return self._fixed_hw or fit_input(hw, self._long_side, self.info.stride)


def _checked_sides(info: ModelInfo, imgsz: Any) -> tuple[int, ...]:
    asked = tuple(imgsz) if isinstance(imgsz, tuple | list) else (imgsz,)
    if len(asked) not in (1, 2) or not all(isinstance(n, Integral) and 0 < int(n) <= MAX_SIDE for n in asked):
        raise InputError(
            f"imgsz is {imgsz!r}. Give auto, the input's longer side, or its height and width, "
            f"from 1 to {MAX_SIDE}; tiling keeps the resolution of larger pictures"
        )
    sides = tuple(round_up(int(side), info.stride) for side in asked)
    if info.input_hw and sides not in (info.input_hw, (max(info.input_hw),)):
        raise InputError(
            f"This model's input is fixed at {_as_text(info.input_hw)}, so imgsz cannot be {_as_text(asked)}. "
            "Leave imgsz out, or export the model at that size"
        )
    if sides != asked:
        logger.info("Using imgsz %s, since this model takes multiples of %d", _as_text(sides), info.stride)
    return sides


def _as_text(sides: tuple[int, ...]) -> str:
    return "x".join(map(str, sides))
