"""Counting the objects that cross lines."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from rsedge.survey.plan import Line
from rsedge.tracking.step import Step

_FORGET_FRAMES = 30


def segments_of(shape: Any) -> NDArray[np.float64]:
    """The (N, 2, 2) straight pieces of a line, or of a polygon's outline."""
    lines = shapely.get_parts(shape.boundary if shape.area else shape)
    points, line = shapely.get_coordinates(lines, return_index=True)
    return np.stack([points[:-1], points[1:]], axis=1)[line[:-1] == line[1:]]


class LineCounter:
    """A path advances only by strides, so a parked car crosses nothing, however its box or the line jitters."""

    def __init__(self, lines: Sequence[Line], classes: int) -> None:
        pieces = [segments_of(line.shape) for line in lines]
        self._starts, self._ends = np.concatenate(pieces).transpose(1, 0, 2)
        self._first_pieces = np.cumsum([0, *map(len, pieces[:-1])])
        self._left = 1 if lines[0].on_map else -1  # in a picture, y points down
        self.counts = np.zeros((len(lines), 2, classes), np.int64)  # forward, then backward. Replaced, never changed
        self._places: dict[int, list[float]] = {}  # by id, after its last stride
        self._crossings: dict[int, tuple[int, NDArray[np.int64]]] = {}  # by id: its class, and (lines, 2) counts
        self._frames = 0

    def update(self, step: Step, points: NDArray[np.float64], to_plane: Callable[[Any], NDArray[np.float64]]) -> None:
        if len(rows := np.flatnonzero(step.strode & np.isfinite(points[:, 0]))):
            ids, ends = step.ids[rows].tolist(), points[rows]
            if new := [at for at, each in enumerate(ids) if each not in self._places]:
                self._places.update(
                    zip([ids[at] for at in new], to_plane(step.waypoints[rows[new]]).tolist(), strict=True)
                )
            turns = self._net_crossings(np.array([self._places[each] for each in ids]), ends)
            self._places.update(zip(ids, ends.tolist(), strict=True))
            crossed = np.count_nonzero(turns, axis=1).tolist()
            for at, (each, class_id) in enumerate(zip(ids, step.class_ids[rows].tolist(), strict=True)):
                if crossed[at] or (each in self._crossings and self._crossings[each][0] != class_id):
                    self._count(each, class_id, np.column_stack([turns[at] > 0, turns[at] < 0]).astype(np.int64))
        self._frames += 1
        if self._frames % _FORGET_FRAMES == 0:
            for each in self._places.keys() - step.remembered.tolist():
                del self._places[each]
                self._crossings.pop(each, None)

    def _net_crossings(self, starts: NDArray[np.float64], ends: NDArray[np.float64]) -> NDArray[np.int64]:
        """(strides, lines): above 0 where a stride went over a line to its left."""
        starts, ends = starts[:, None], ends[:, None]
        was_left, is_left = (self._is_left(self._starts, self._ends, each) for each in (starts, ends))
        passes_between = self._is_left(starts, ends, self._starts) != self._is_left(starts, ends, self._ends)
        return np.add.reduceat((is_left.astype(np.int64) - was_left) * passes_between, self._first_pieces, axis=1)

    def _is_left(self, start: NDArray[Any], end: NDArray[Any], point: NDArray[Any]) -> NDArray[np.bool_]:
        along, away = end - start, point - start
        return self._left * (along[..., 0] * away[..., 1] - along[..., 1] * away[..., 0]) > 0

    def _count(self, track_id: int, class_id: int, crossings: NDArray[np.int64]) -> None:
        """An object's earlier crossings move with it to the class that it now has."""
        old_class, earlier = self._crossings.get(track_id, (class_id, 0 * crossings))
        self.counts = self.counts.copy()
        self.counts[..., old_class] -= earlier
        self.counts[..., class_id] += earlier + crossings
        self._crossings[track_id] = class_id, earlier + crossings
