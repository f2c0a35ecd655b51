"""The one rule that turns 16-bit, panchromatic and multi-band data into the 8-bit colour that a network sees.

Bands: those that the caller names; else those that the file marks red, green and blue; else the first three; else the
first, as grey. Values: 8-bit data stays as it is, and any other is stretched band by band between two percentiles.
Sensors count light linearly, which looks dark, so a gamma between 1 and 0.5 then lifts the median to a photograph's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError
from rsedge.structures.pixels import Image

Bands: TypeAlias = Sequence[int]  # counted from 1: red, green and blue, or one band to be seen as grey

_PERCENTILES = (0.5, 50, 99.5)  # the customary 2 and 98 would flatten the small bright objects that are sought
_PHOTO_MEDIAN = 0.4  # of white
_SAMPLE_SIDE = 2048
_COLOURS = ("red", "green", "blue")


def choose_bands(names: Sequence[str], bands: Bands | None, source: str) -> list[int]:
    """The numbers of the bands to show as blue, green and red, given what the file calls each of its bands."""
    if bands is None:
        if all(colour in names for colour in _COLOURS):
            bands = [names.index(colour) + 1 for colour in _COLOURS]
        else:
            bands = [1, 2, 3] if len(names) >= 3 else [1]
    if len(bands) not in (1, 3) or not all(1 <= band <= len(names) for band in bands):
        raise InputError(
            f"--bands {','.join(map(str, bands))} does not suit {source}, which has {len(names)} band(s). "
            f"Name one band, or three as red,green,blue, each from 1 to {len(names)}."
        )
    return list(reversed(bands)) * (3 // len(bands))


def sample_size(hw: tuple[int, int], max_side: int = _SAMPLE_SIDE) -> tuple[int, int]:
    """The size of an even grid of a picture's pixels: by default, the one on which its stretch is measured."""
    scale = min(1.0, max_side / max(hw))
    return max(1, round(hw[0] * scale)), max(1, round(hw[1] * scale))


@dataclass(frozen=True)
class Stretch:
    """How each band's values become 0 to 255. One stretch serves a whole picture, so that its tiles match."""

    limits: tuple[tuple[float, float], ...]  # the values that become 0 and 255
    gamma: float

    @classmethod
    def measure(cls, planes: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> "Stretch":
        """From (3, h, w) samples, of which only the finite ones that `valid` marks are counted."""
        summaries = [_low_median_high(plane if valid is None else plane[valid]) for plane in planes]
        median = float(np.mean([(middle - low) / (high - low) for low, middle, high in summaries]))
        gamma = math.log(_PHOTO_MEDIAN) / math.log(min(max(median, _PHOTO_MEDIAN**2), _PHOTO_MEDIAN))
        return cls(tuple((low, high) for low, _, high in summaries), gamma)

    def apply(self, planes: NDArray[Any]) -> Image:
        if planes.dtype == np.uint16:
            return np.stack([table.take(plane) for table, plane in zip(self._tables, planes, strict=True)], axis=-1)
        return np.stack([self._levels(plane, *limits) for plane, limits in zip(planes, self.limits, strict=True)], -1)

    @cached_property
    def _tables(self) -> list[NDArray[np.uint8]]:
        return [self._levels(np.arange(2**16), low, high) for low, high in self.limits]

    def _levels(self, values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
        shares = (values.astype(np.float64).clip(low, high) - low) / (high - low)
        return (np.nan_to_num(shares, copy=False).astype(np.float32) ** self.gamma * 255).round().astype(np.uint8)


def to_image(array: NDArray[Any], bands: Bands | None = None, source: str = "the image") -> Image:
    """Apply the rule to an (H, W) or (H, W, bands) array, whose bands are in the file's order: red first."""
    array = np.atleast_3d(array)
    chosen = array[..., [band - 1 for band in choose_bands([""] * array.shape[2], bands, source)]]
    if chosen.dtype == np.uint8:
        return np.ascontiguousarray(chosen)
    planes = chosen.transpose(2, 0, 1)
    hw = array.shape[0], array.shape[1]
    rows, columns = (((np.arange(n) + 0.5) * side / n).astype(int) for side, n in zip(hw, sample_size(hw), strict=True))
    return Stretch.measure(planes[:, rows[:, None], columns]).apply(planes)


def _low_median_high(samples: NDArray[Any]) -> tuple[float, float, float]:
    values = samples[np.isfinite(samples)].astype(np.float64)
    if values.size == 0:
        return 0.0, 0.0, 1.0
    low, median, high = np.percentile(values, _PERCENTILES).tolist()
    if low == high:  # a few objects on an even ground
        low, high = float(values.min()), float(values.max())
    return low, median, high if high > low else low + max(1.0, abs(low))
