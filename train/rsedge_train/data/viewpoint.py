"""Telling views from straight above, which may be turned to any angle, from oblique ones, which have an up.

Only the labels are used. Under perspective, the objects of a class grow towards the bottom of the picture.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.datasets.dataset import Sample

_MAX_SLOPE = 0.5  # of log size against height in the picture, at the top of its confidence interval
_MAX_SET_SLOPE = 0.35  # satellite sets show up to 0.3, and sets of oblique drone views over 1.5
_UPRIGHT = 0.3  # log(height / width); people seen from the side have about 0.7
_MIN_DEGREES_OF_FREEDOM = 3


class _Regression(NamedTuple):
    """Sums for log size against height, both measured from the mean of their class in their picture."""

    xx: float
    xy: float
    yy: float
    degrees_of_freedom: int

    def slope(self) -> tuple[float, float]:
        """Its magnitude and its standard error, which is infinite where too few objects show it."""
        if self.xx < 1e-3 or self.degrees_of_freedom <= _MIN_DEGREES_OF_FREEDOM:
            return 0.0, np.inf
        slope = self.xy / self.xx
        return abs(slope), (max(self.yy - slope * self.xy, 0) / (self.degrees_of_freedom - 1) / self.xx) ** 0.5


def overhead_views(samples: Sequence[Sample]) -> list[bool]:
    """All of them where the set as a whole shows no up; otherwise those that have the objects to prove it."""
    regressions = [_regression(sample) for sample in samples]
    slope, error = _Regression(*map(sum, zip(*regressions, strict=True))).slope()
    tallness = [_tallness(sample) for sample in samples]
    upright = _upright_classes(tallness)
    if slope - 2 * error < _MAX_SET_SLOPE and not upright:
        return [True] * len(samples)
    return [
        bool(slope + 2 * error < _MAX_SLOPE) and all(tall.get(class_id, 0) < _UPRIGHT for class_id in upright)
        for (slope, error), tall in zip(map(_Regression.slope, regressions), tallness, strict=True)
    ]


def _tallness(sample: Sample) -> dict[int, float]:
    """By class, the mean log(height / width)."""
    log_ratios = np.diff(_log_sides(sample))[:, 0]
    return {each: log_ratios[sample.class_ids == each].mean() for each in np.unique(sample.class_ids).tolist()}


def _upright_classes(tallness: Sequence[dict[int, float]]) -> set[int]:
    """Those that are taller than wide in picture after picture, as people are even through a long lens."""
    by_class = defaultdict(list)
    for picture in tallness:
        for class_id, value in picture.items():
            by_class[class_id].append(value)
    return {
        class_id
        for class_id, values in by_class.items()
        if len(values) > max(2, len(tallness) / 10)
        and np.mean(values) - 2 * np.std(values) / len(values) ** 0.5 > _UPRIGHT
    }


def _log_sides(sample: Sample) -> NDArray[np.float64]:
    return np.log(np.maximum(sample.boxes[:, 2:] - sample.boxes[:, :2], 1), dtype=np.float64)


def _regression(sample: Sample) -> _Regression:
    classes, members, counts = np.unique(sample.class_ids, return_inverse=True, return_counts=True)
    x, y = (
        values - (np.bincount(members, values, len(classes)) / counts)[members]
        for values in (sample.boxes[:, 1::2].mean(axis=1) / sample.height, _log_sides(sample).mean(axis=1))
    )
    return _Regression(x @ x, x @ y, y @ y, len(x) - len(classes))
