"""The one rule that turns 16-bit, panchromatic and multi-band data into the 8-bit colour that a network sees.

Bands: those that the caller names; else those that the file marks red, green and blue; else the first three; else the
first, as grey. Values: a finished picture keeps its levels, in whatever type it was saved. A sensor's data is stretched
band by band between two percentiles, and since it counts light linearly, which looks dark, a gamma between 1 and 0.5
then lifts the median to a photograph's. Transparent pixels and nodata take no part, and become black.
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
Mask: TypeAlias = NDArray[np.bool_] | None  # the pixels that count; None if all do

_PERCENTILES = (0.5, 50, 99.5)  # the customary 2 and 98 would flatten the small bright objects that are sought
_PHOTO_MEDIAN = 0.4  # of white
_SAMPLE_SIDE = 2048
_COLOURS = ("red", "green", "blue")
# The value of white in 8-bit pictures that were saved in a wider type: as they were, scaled, or shifted.
_WIDENED_WHITES = (255.0, 1.0, 65535.0, 255.0 * 256, 2.0**32 - 1)
_MIN_PICTURE_SPAN = 0.4  # of the type's range. Sensors leave most of it unused
_FILL_GAP = 4  # in spans of the other values


def choose_bands(names: Sequence[str], bands: Bands | None, source: str) -> list[int]:
    """The numbers of the bands to show as blue, green and red, given what the file calls each of its bands."""
    if bands is None:
        if all(colour in names for colour in _COLOURS):
            bands = [names.index(colour) + 1 for colour in _COLOURS]
        else:
            shown = [band for band, name in enumerate(names, 1) if name != "alpha"] or [1]
            bands = shown[:3] if len(shown) >= 3 else shown[:1]
    if len(bands) not in (1, 3) or not all(1 <= band <= len(names) for band in bands):
        raise InputError(
            f"--bands {','.join(map(str, bands))} does not suit {source}, which has {len(names)} band(s). "
            f"Name one band, or three as red,green,blue, each from 1 to {len(names)}."
        )
    return list(reversed(bands)) * (3 // len(bands))


def has_data(planes: NDArray[Any], nodata: Sequence[float | None]) -> Mask:
    """Where any of the (bands, h, w) planes is finite, and differs from its own nodata value."""
    if planes.dtype.kind != "f" and None in nodata:
        return None
    with np.errstate(over="ignore"):  # files give float32's lowest value with too few digits, or too many
        values = [np.nan if value is None else value for value in nodata]
        empty = np.array(values, planes.dtype if planes.dtype.kind == "f" else np.float64)
    return ((planes != empty[:, None, None]) & np.isfinite(planes)).any(axis=0)


def both(first: Mask, second: Mask) -> Mask:
    return second if first is None else first if second is None else first & second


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
    def measure(cls, planes: NDArray[Any], valid: Mask = None) -> "Stretch":
        """From (3, h, w) samples, of which only the finite ones that `valid` marks are counted."""
        samples = [_finite(plane if valid is None else plane[valid]) for plane in planes]
        if white := _white_of_widened_picture(samples):
            return cls(((0.0, white),) * 3, 1.0)
        summaries = [_low_median_high(_without_fill(values)) for values in samples]
        if white := _white_of_deep_picture(summaries, planes.dtype):
            return cls(((0.0, white),) * 3, 1.0)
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


def to_image(array: NDArray[Any], bands: Bands | None = None, source: str = "the image", valid: Mask = None) -> Image:
    """Apply the rule to an (H, W) or (H, W, bands) array, whose bands are in the file's order: red first."""
    array = np.atleast_3d(array)
    image = array[..., [band - 1 for band in choose_bands([""] * array.shape[2], bands, source)]]
    if image.dtype != np.uint8:
        planes, hw = image.transpose(2, 0, 1), (array.shape[0], array.shape[1])
        grid = np.ix_(
            *(((np.arange(n) + 0.5) * side / n).astype(int) for side, n in zip(hw, sample_size(hw), strict=True))
        )
        image = Stretch.measure(planes[:, grid[0], grid[1]], None if valid is None else valid[grid]).apply(planes)
    if valid is not None:
        image[~valid] = 0
    return np.ascontiguousarray(image)


def _finite(samples: NDArray[Any]) -> NDArray[np.float64]:
    return samples[np.isfinite(samples)].astype(np.float64)


def _white_of_widened_picture(samples: list[NDArray[np.float64]]) -> float | None:
    """Such a picture has only 256 levels, evenly spaced. Small whole numbers may also be a dim sensor's counts."""
    values = np.concatenate(samples)
    if values.size == 0 or values.min() < 0:
        return None
    top, some = values.max(), values[:: 1 + values.size // 100_000]
    for white in _WIDENED_WHITES:
        levels = some * (255 / white)
        if white / (2 if white == 255 else 16) < top <= white and np.abs(levels - levels.round()).max() < 1e-3:
            return white
    return None


def _white_of_deep_picture(summaries: list[tuple[float, float, float]], dtype: np.dtype[Any]) -> float | None:
    """A photo editor's 16-bit or float export fills its range, and is as bright as a photograph."""
    lows, medians, highs = np.array(summaries).T
    for white in (65535.0,) if dtype == np.uint16 else (1.0, 255.0) if dtype.kind == "f" else ():
        fills_range = lows.min() >= 0 and highs.max() <= white and (highs - lows).mean() >= _MIN_PICTURE_SPAN * white
        if fills_range and medians.mean() >= _PHOTO_MEDIAN**2 * white:
            return white
    return None


def _without_fill(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Leave out a border that the file does not declare, such as -9999: one value, far from all the others."""
    for extreme in (values.min(), values.max()) if values.size else ():
        others = values[values != extreme]
        if 0.02 * values.size < others.size < (1 - _PERCENTILES[0] / 100) * values.size:
            low, high = np.percentile(others, _PERCENTILES[::2])
            if low < high and max(low - extreme, extreme - high) > _FILL_GAP * (high - low):
                values = others
    return values


def _low_median_high(values: NDArray[np.float64]) -> tuple[float, float, float]:
    if values.size == 0:
        return 0.0, 0.0, 1.0
    low, median, high = np.percentile(values, _PERCENTILES).tolist()
    if low == high:  # a few objects on an even ground
        low, high = float(values.min()), float(values.max())
    return low, median, high if high > low else low + max(1.0, abs(low))
