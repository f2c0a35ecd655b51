"""What was found in one picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from types import SimpleNamespace
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray


class Column(NamedTuple):
    """An optional value for each box, and how it is written. NaN, or a negative whole number, stands for unknown."""

    item: str  # its name in a `Detection`
    key: str | None  # its name in JSON, where an (N, K) column is a list. Without one, `parts` stand by themselves
    parts: tuple[str, ...]  # the names of an (N, K) column's values, for tables
    decimals: int | None  # None for whole numbers

    @property
    def headings(self) -> tuple[str, ...]:
        return self.parts or (self.key or self.item,)


def column(item: str, *, key: str | None = None, parts: tuple[str, ...] = (), decimals: int | None = None) -> Any:
    """Declare a field of `Detections`. Indexing, iteration and every output then carry it."""
    return field(default=None, metadata={"column": Column(item, key, parts, decimals)})


class Detection(SimpleNamespace):
    """One object, in plain Python values. It has each optional column too, as None where that was not computed."""

    box: list[float]  # x1, y1, x2, y2
    score: float
    class_id: int


@dataclass(frozen=True, eq=False)
class Detections:
    """Objects, best first, in pixels of the upright source. The arrays belong to the caller."""

    boxes: NDArray[np.float32]  # (N, 4): x1, y1, x2, y2
    scores: NDArray[np.float32]  # (N,)
    class_ids: NDArray[np.int32]  # (N,)
    truncated: bool = False  # a limit cut the lowest scores off the list
    # (N,), under tracking; -1 where no track is confirmed yet
    track_ids: NDArray[np.int64] | None = column("track_id", key="track")
    # (N, 2) WGS 84 degrees; NaN where the position is unknown
    lat_lon: NDArray[np.float64] | None = column("lat_lon", parts=("lat", "lon"), decimals=8)
    # (N, 2) metres, where the scale is known: the box's longer side, then its shorter
    size_m: NDArray[np.float32] | None = column("size_m", key="size_m", parts=("length_m", "width_m"), decimals=2)
    # (N,) of a track: metres a second over the ground, and degrees clockwise from north while it moves
    speed: NDArray[np.float32] | None = column("speed", key="speed", decimals=2)
    heading: NDArray[np.float32] | None = column("heading", key="heading", decimals=1)
    # (N,) seconds that it has spent in the zone that it is in
    dwell_s: NDArray[np.float32] | None = column("dwell_s", key="dwell_s", decimals=2)

    @classmethod
    def empty(cls) -> "Detections":
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        """Their boxes, scores and classes, one part after another."""
        boxes, scores, class_ids = zip(*((part.boxes, part.scores, part.class_ids) for part in parts), strict=True)
        return cls(np.concatenate(boxes), np.concatenate(scores), np.concatenate(class_ids))

    def __len__(self) -> int:
        return len(self.scores)

    @overload
    def __getitem__(self, which: int) -> Detection: ...

    @overload
    def __getitem__(self, which: NDArray[Any] | Sequence[int] | slice) -> "Detections": ...

    def __getitem__(self, which: Any) -> "Detection | Detections":
        return next(iter(self.select([int(which)]))) if isinstance(which, Integral) else self.select(which)

    def __iter__(self) -> Iterator[Detection]:
        arrays = {"box": self.boxes, "score": self.scores, "class_id": self.class_ids}
        arrays |= {spec.item: getattr(self, name) for name, spec in COLUMNS.items()}
        lists = ([None] * len(self) if values is None else values.tolist() for values in arrays.values())
        for row in zip(*lists, strict=True):
            yield Detection(**dict(zip(arrays, row, strict=True)))

    def select(self, which: NDArray[Any] | Sequence[int] | slice) -> "Detections":
        """The detections that a mask, an index array or a slice picks."""
        arrays = ((name, getattr(self, name)) for name in ("boxes", "scores", "class_ids", *COLUMNS))
        return replace(self, **{name: values[which] for name, values in arrays if values is not None})


COLUMNS: dict[str, Column] = {each.name: each.metadata["column"] for each in fields(Detections) if each.metadata}
