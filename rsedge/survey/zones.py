"""Counting the objects in zones, and timing their stay."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from rsedge.survey.plan import Zone
from rsedge.tracking.step import Step

_PRESENT_S = 0.5  # a missed object is still taken to be inside for so long
_RETIRE_FRAMES = 30
_MAX_RETIRED = 200_000
# One object's dealings with one zone. `lead` is its sightings inside less those outside, which settles a parked car
# on the border. Once it moves, it is `sure` of having been inside.
_VISIT = {
    "key": np.int64,
    "class_id": np.int64,
    "lead": np.int64,
    "sure": np.bool_,
    "withdrawn": np.bool_,
    "inside": np.bool_,
    "seen_at": np.float64,
    "dwell_s": np.float64,
}


class ZoneCounts(NamedTuple):
    distinct: NDArray[np.int64]  # (zones, classes)
    inside: NDArray[np.int64]  # (zones, classes), now
    dwell_s: NDArray[np.float64]  # (zones,) summed over the distinct objects
    longest_s: NDArray[np.float64]


class ZoneCounter:
    """The zones stand still in one plane, and the objects are given in that plane."""

    def __init__(self, zones: Sequence[Zone], classes: int) -> None:
        self._shapes = np.array([zone.shape for zone in zones])
        shapely.prepare(self._shapes)
        self._bounds = shapely.bounds(self._shapes).T
        self._size = len(zones), classes
        self._visits: dict[str, NDArray[Any]] = {name: np.empty(0, kind) for name, kind in _VISIT.items()}  # by key
        self._retired: dict[int, tuple[Any, ...]] = {}  # in case their objects return
        self._distinct = np.zeros(self._size, np.int64)  # these three are of the retired visits
        self._dwell_s, self._longest_s = np.zeros(len(zones)), np.zeros(len(zones))
        self._frames = 0

    def update(self, step: Step, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Take in the places of the step's objects. Gives the seconds that each has spent in the zone that it is in."""
        zones, (x, y), (west, south, east, north) = len(self._shapes), points.T[..., None], self._bounds
        which, zone = np.nonzero((x >= west) & (x <= east) & (y >= south) & (y <= north))
        within = shapely.intersects_xy(self._shapes[zone], points[which, 0], points[which, 1])
        which, keys = which[within], (step.ids[which] * zones + zone)[within]
        withdrawn_keys = (step.withdrawn[:, None] * zones + np.arange(zones)).ravel().tolist()
        self._open([key for key in withdrawn_keys if key in self._retired])
        rows, known = _find(self._visits["key"], keys)
        if not known.all():
            self._open(keys[~known].tolist())
            rows = self._visits["key"].searchsorted(keys)
        self._see(step, np.isfinite(points[:, 0]), rows)
        dwell_s = np.full(len(points), np.nan)
        np.fmax.at(dwell_s, which, self._visits["dwell_s"][rows])
        self._frames += 1
        if self._frames % _RETIRE_FRAMES == 0:
            self._retire(~np.isin(self._visits["key"] // zones, step.remembered))
        return dwell_s

    def counts(self, now: float) -> ZoneCounts:
        visits, (zones, classes) = self._visits, self._size
        counted, zone = self._are_counted(), visits["key"] % zones
        cells = zone * classes + visits["class_id"]
        present = counted & visits["inside"] & (visits["seen_at"] > now - _PRESENT_S)
        distinct, inside = (
            np.bincount(cells[rows], minlength=zones * classes).reshape(self._size) for rows in (counted, present)
        )
        dwell_s, longest_s = visits["dwell_s"] * counted, self._longest_s.copy()
        np.maximum.at(longest_s, zone, dwell_s)
        return ZoneCounts(
            self._distinct + distinct, inside, self._dwell_s + np.bincount(zone, dwell_s, zones), longest_s
        )

    def _see(self, step: Step, placed: NDArray[np.bool_], rows_inside: NDArray[np.intp]) -> None:
        visits = self._visits
        ids = visits["key"] // len(self._shapes)
        if len(step.withdrawn):
            visits["withdrawn"] |= np.isin(ids, step.withdrawn)
        order = np.flatnonzero(placed)[step.ids[placed].argsort()]
        at, seen = _find(step.ids[order], ids)
        inside = np.zeros(len(ids), np.bool_)
        inside[rows_inside] = True
        rows = np.flatnonzero(seen)
        which, inside = order[at[rows]], inside[rows]
        visits["sure"][rows] |= step.strode[which] & (inside | (visits["lead"][rows] > 0))
        visits["lead"][rows] += 2 * inside - 1
        visits["dwell_s"][rows] += (step.now - visits["seen_at"][rows]) * (inside & visits["inside"][rows])
        visits["class_id"][rows], visits["inside"][rows] = step.class_ids[which], inside
        visits["seen_at"][rows], visits["withdrawn"][rows] = step.now, False

    def _are_counted(self) -> NDArray[np.bool_]:
        return (self._visits["sure"] | (self._visits["lead"] > 0)) & ~self._visits["withdrawn"]

    def _open(self, keys: list[int]) -> None:
        if not keys:
            return
        rows = []
        for key in keys:
            if (row := self._retired.pop(key, None)) is not None:
                self._distinct[key % len(self._shapes), row[1]] -= 1
                self._dwell_s[key % len(self._shapes)] -= row[-1]
            rows.append(row or (key, *[0] * (len(_VISIT) - 1)))
        columns = zip(_VISIT.items(), zip(*rows, strict=True), strict=True)
        joined = {name: np.concatenate([self._visits[name], np.array(new, kind)]) for (name, kind), new in columns}
        order = joined["key"].argsort()
        self._visits = {name: column[order] for name, column in joined.items()}

    def _retire(self, gone: NDArray[np.bool_]) -> None:
        counted = gone & self._are_counted()
        for row in zip(*(column[counted].tolist() for column in self._visits.values()), strict=True):
            zone = row[0] % len(self._shapes)
            self._retired[row[0]] = row
            self._distinct[zone, row[1]] += 1
            self._dwell_s[zone] += row[-1]
            self._longest_s[zone] = max(self._longest_s[zone], row[-1])
        if len(self._retired) > _MAX_RETIRED:
            self._retired = dict(list(self._retired.items())[-_MAX_RETIRED // 2 :])
        self._visits = {name: column[~gone] for name, column in self._visits.items()}


def _find(ascending: NDArray[np.int64], wanted: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Where each wanted value is, and whether it is there at all."""
    if not len(ascending):
        return np.zeros(len(wanted), np.intp), np.zeros(len(wanted), np.bool_)
    at = np.minimum(ascending.searchsorted(wanted), len(ascending) - 1)
    return at, ascending[at] == wanted
