"""Cutting a large picture into tiles, so that small objects keep their pixels.

A tile answers only for boxes that stay clear of its cut edges, so a fragment is never reported. Tiles overlap, so an
object smaller than the overlap is whole in one of them. Anything larger is left to a coarser layer of tiles, and in
the end to one view of the whole picture.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

from rsedge.structures.layout import Layout, View, whole_layout, whole_view

MAX_SHRINK = 3  # a still that the network would see smaller than this many times is tiled by default
_OVERLAP = 0.2  # the least share of a tile that its neighbour sees too
_MARGIN = 0.0125  # a box that comes within this share of a tile's side of a cut may be a fragment
_HANDOVER = 0.8  # two layers measure an object differently, so the coarser starts below the size where the finer stops
_LAYER_STEP = 4  # how many times coarser each layer is than the last
_SCALED_LAYER_STEP = 2  # at a chosen scale, so that the large objects stay at sizes that the model knows
_LAST_STEP = 6  # the whole view may be this much coarser, which saves a layer that is hardly finer than itself


@dataclass(frozen=True)
class _Span:
    """A tile's extent along one axis, and the part of it that is clear of cuts."""

    start: int
    length: int
    low: float
    high: float


def should_tile(source_hw: tuple[int, int], imgsz: int) -> bool:
    """Whether a still is so far above the model's size that shrinking it would lose small objects."""
    return max(source_hw) > MAX_SHRINK * imgsz


def training_scale(source_hw: tuple[int, int], imgsz: int) -> float:
    """A scene that is too large to be seen whole keeps its own resolution."""
    return 1.0 if should_tile(source_hw, imgsz) else imgsz / max(source_hw)


@lru_cache(maxsize=4)
def tiled_layout(source_hw: tuple[int, int], input_hw: tuple[int, int]) -> Layout:
    """Tiles at native resolution, row by row, then the coarser layers, then the whole view."""
    whole_shrink = max(source_hw[0] / input_hw[0], source_hw[1] / input_hw[1])
    if whole_shrink <= 1:
        return whole_layout(source_hw, input_hw)
    shrinks = [1]
    while whole_shrink > shrinks[-1] * _LAST_STEP:
        shrinks.append(shrinks[-1] * _LAYER_STEP)

    views: list[View] = []
    min_side = 0.0
    for shrink in shrinks:
        layer, overlap = _layer(source_hw, input_hw, shrink, min_side)
        views, min_side = views + layer, _HANDOVER * overlap
    return Layout(source_hw, input_hw, (*views, replace(whole_view(source_hw, input_hw), min_side=min_side)))


@lru_cache(maxsize=16)
def scaled_tiles(source_hw: tuple[int, int], input_hw: tuple[int, int], shrink: float, longest: float) -> Layout:
    """Tiles at a chosen scale, with coarser layers only if objects of `longest` input pixels outgrow their overlap."""
    views, overlap = _layer(source_hw, input_hw, shrink, 0.0)
    reach = _HANDOVER * longest * shrink
    while overlap < reach:
        shrink *= _SCALED_LAYER_STEP
        layer, overlap = _layer(source_hw, input_hw, shrink, _HANDOVER * overlap)
        views += layer
    return Layout(source_hw, input_hw, tuple(views))


def _layer(
    source_hw: tuple[int, int], input_hw: tuple[int, int], shrink: float, min_side: float
) -> tuple[list[View], float]:
    """Its tiles, and the length up to which any object is whole in one of them."""
    rows, columns = (_spans(side, int(tile * shrink)) for side, tile in zip(source_hw, input_hw, strict=True))
    overlap = min((a.high - b.low for spans in (rows, columns) for a, b in pairwise(spans)), default=math.inf)
    return [_tile(row, column, shrink, min_side) for row in rows for column in columns], overlap


def _spans(side: int, tile: int) -> list[_Span]:
    """The fewest tiles that cover `side` with enough overlap, evenly spread."""
    if side <= tile:
        return [_Span(0, side, -math.inf, math.inf)]
    cuts = math.ceil((side - tile) / (tile - round(tile * _OVERLAP)))
    margin = tile * _MARGIN
    starts = (round(index * (side - tile) / cuts) for index in range(cuts + 1))
    return [
        _Span(
            start,
            tile,
            low=start + margin if start > 0 else -math.inf,
            high=start + tile - margin if start + tile < side else math.inf,
        )
        for start in starts
    ]


def _tile(row: _Span, column: _Span, shrink: float, min_side: float) -> View:
    # A quotient that should be whole can come out a hair above, and would then overrun the input.
    width, height = (math.ceil(span.length / shrink - 1e-6) for span in (column, row))
    return View(
        source=(column.start, row.start, column.length, row.length),
        target=(0, 0, width, height),
        bounds=(column.low, row.low, column.high, row.high),
        min_side=min_side,
    )
