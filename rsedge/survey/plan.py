"""What the user asks of a survey."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rsedge.errors import InputError

MAX_ZONES = 10_000


@dataclass(frozen=True, eq=False)
class Zone:
    """An area of the ground: corners in pixels of the first frame, or with `on_map`, as longitude and latitude."""

    name: str
    shape: Any  # (x, y) pairs, or a Shapely polygon. It is kept as the latter
    on_map: bool = False

    def __post_init__(self) -> None:
        import shapely

        if not isinstance(self.shape, shapely.Geometry):
            object.__setattr__(self, "shape", shapely.Polygon(_points(self.shape, f"The zone {self.name!r}", 3)))
        if not self.shape.is_valid or not self.shape.area > 0:
            raise InputError(f"The zone {self.name!r} crosses itself, or has no area. Give its corners in order.")


@dataclass(frozen=True, eq=False)
class Line:
    """A line on the ground, given as a `Zone` is. Seen from above, looking along it, forward is from right to left."""

    name: str
    shape: Any
    on_map: bool = False

    def __post_init__(self) -> None:
        import shapely

        if not isinstance(self.shape, shapely.Geometry):
            object.__setattr__(self, "shape", shapely.LineString(_points(self.shape, f"The line {self.name!r}", 2)))
        if not self.shape.length > 0:
            raise InputError(f"The line {self.name!r} has no length. Give two different points.")


@dataclass(frozen=True, kw_only=True)
class Survey:
    zones: Sequence[Zone | Line] = ()
    dem: str | os.PathLike[str] | None = None  # a GeoTIFF of the ground's elevation
    min_size_m: float = 0.0  # of an object's longer side
    max_size_m: float = math.inf

    def __post_init__(self) -> None:
        if not 0 <= self.min_size_m < self.max_size_m:
            raise InputError(
                f"No size is from {self.min_size_m:g} to {self.max_size_m:g} m. See --min-size and --max-size."
            )
        if len(self.zones) > MAX_ZONES:
            raise InputError(f"{len(self.zones):,} zones and lines are over the limit of {MAX_ZONES:,}. Give fewer.")
        for (kind, name), uses in Counter((type(zone), zone.name) for zone in self.zones).items():
            if uses > 1:
                raise InputError(f"Two {kind.__name__.lower()}s are named {name!r}. Give each a name of its own.")

    @property
    def filters_by_size(self) -> bool:
        return self.min_size_m > 0 or self.max_size_m < math.inf


def _points(values: Any, subject: str, fewest: int) -> Any:
    try:
        points = np.array(values, np.float64).reshape(-1, 2)
    except (TypeError, ValueError):
        points = np.empty((0, 2))
    if len(points) < fewest or not (np.abs(points) < 1e9).all():
        raise InputError(f"{subject} needs {fewest} or more points, each an x and a y.")
    return points
