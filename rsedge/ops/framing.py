"""Deciding how the network sees a picture: at what size, and whole or in tiles."""

import logging
from numbers import Integral

from rsedge.errors import InputError
from rsedge.model import MAX_SIDE, ModelInfo
from rsedge.ops.fitting import fitted_layout, stretched_input
from rsedge.ops.tiling import should_tile, tiled_layout
from rsedge.structures.layout import Layout, fit_input, round_up

logger = logging.getLogger(__name__)


class Framing:
    """`imgsz` is the input's longer side or its exact size. `tile=None` tiles only stills far above that size."""

    def __init__(self, info: ModelInfo, imgsz: int | tuple[int, int] | None = None, tile: bool | None = None) -> None:
        sides = _checked_sides(info, imgsz) if imgsz is not None else (info.input_hw or (info.imgsz,))
        self._fixed_hw = info.input_hw or ((sides[0], sides[1]) if len(sides) == 2 else None)
        self._long_side = max(sides)
        self._info = info
        self._tile = tile
        self._said_shrunk = False
        self._latest: dict[tuple[tuple[int, int], bool], Layout] = {}

    def layout(self, source_hw: tuple[int, int], *, still: bool) -> Layout:
        if (layout := self._latest.get((source_hw, still))) is None:
            layout = self._new_layout(source_hw, still)
            self._latest = {(source_hw, still): layout}
        return layout

    def _new_layout(self, source_hw: tuple[int, int], still: bool) -> Layout:
        tile = (still and should_tile(source_hw, self._long_side)) if self._tile is None else self._tile
        if tile:
            height, width = (min(side, self._long_side) for side in source_hw)
            layout = tiled_layout(source_hw, self._input_for((height, width)))
            if len(layout.views) > 1:
                return layout
        elif self._tile is None and not self._said_shrunk and should_tile(source_hw, self._long_side):
            self._said_shrunk = True
            logger.info(
                "Frames of %dx%d are shrunk %.0f times to fit the model. For smaller objects, use --tile (tile=True)",
                *source_hw[::-1],
                max(source_hw) / self._long_side,
            )
        return fitted_layout(self._info, source_hw, self._input_for(source_hw))

    def _input_for(self, hw: tuple[int, int]) -> tuple[int, int]:
        if self._info.fit == "stretch":
            return self._fixed_hw or stretched_input(self._info, hw, self._long_side)
        return self._fixed_hw or fit_input(hw, self._long_side, self._info.stride)


def _checked_sides(info: ModelInfo, imgsz: int | tuple[int, int]) -> tuple[int, ...]:
    asked = tuple(imgsz) if isinstance(imgsz, tuple | list) else (imgsz,)
    if len(asked) not in (1, 2) or not all(isinstance(n, Integral) and 0 < n <= MAX_SIDE for n in asked):
        raise InputError(
            f"imgsz is {imgsz!r}. Give the input's longer side, or its height and width, from 1 to {MAX_SIDE}; "
            "tiling keeps the resolution of larger pictures"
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
