"""Each object once: what maps and messages are made of."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rsedge.errors import InputError
from rsedge.outputs.records import detection_records, frame_flags, frame_record
from rsedge.outputs.result import Result
from rsedge.structures.boxes import SAME_OBJECT_IOU, overlaps

Record: TypeAlias = dict[str, Any]  # a detection's fields, with those of its frame

_RECORDS_AT_ONCE = 10_000  # one raster can hold a million objects
_PATH_STEP_S, _MAX_PLACES = 0.5, 200


@dataclass(eq=False)
class Find:
    """A confirmed track, or one detection of an untracked picture."""

    number: int  # the track's id, or else its place among the finds, from 1
    best: Record
    latest: Record
    first_seen: float
    sightings: int = 0
    last_update: int = 0
    is_withdrawn: bool = False
    _speeds: tuple[int, float, float] = (0, 0.0, 0.0)  # how many, their sum and the highest
    _dwell_s: float | None = None
    _heading: float | None = None
    _places: list[tuple[float, float]] = field(default_factory=list)  # in photos, or along its way in a video
    _is_in_photos: bool = False
    _place_at: float = 0.0
    _path_step_s: float = _PATH_STEP_S

    def see(self, record: Record, *, still: bool) -> None:
        if self.sightings and merit(record) > merit(self.best):
            self.best = record
        if "dwell_s" in record:
            self._dwell_s = max(record["dwell_s"], self._dwell_s or 0)
        if (speed := record.get("speed")) is not None:
            self._speeds = self._speeds[0] + 1, self._speeds[1] + speed, max(self._speeds[2], speed)
            self._heading = record.get("heading", self._heading)
        self._is_in_photos = still and (self._is_in_photos or not self.sightings)
        if "lat" in record and (merit(record)[1] if self._is_in_photos else self._is_step_due(record)):
            self._add_place(record)
        self.latest, self.sightings, self.is_withdrawn = record, self.sightings + 1, False

    def record(self) -> Record:
        """The best sighting, with what the whole track has shown."""
        if "track" not in self.best:
            return self.best
        record = self.best | {name: self.latest[name] for name in ("class", "class_id")}
        record |= {"first_seen": self.first_seen, "last_seen": self.latest["time"], "sightings": self.sightings}
        if count := self._speeds[0]:
            record |= {"speed": round(self._speeds[1] / count, 2), "top_speed": self._speeds[2]}
        record |= {
            name: value for name, value in (("heading", self._heading), ("dwell_s", self._dwell_s)) if value is not None
        }
        if self._is_in_photos and self._places and "lat" in record:  # each photo's pose has an error of its own
            east = sum(math.remainder(lon - record["lon"], 360) for lon, _ in self._places) / len(self._places)
            record["lon"] = round(math.remainder(record["lon"] + east, 360), 8)
            record["lat"] = round(sum(lat for _, lat in self._places) / len(self._places), 8)
        return record

    def path(self) -> list[tuple[float, float]]:
        """Longitudes and latitudes, if it moved."""
        if self._is_in_photos or len(self._places) < 2:
            return []
        return self._places + ([(self.latest["lon"], self.latest["lat"])] if "lat" in self.latest else [])

    def _is_step_due(self, record: Record) -> bool:
        return not self._places or (
            record.get("speed", 0) > 0 and abs(record["time"] - self._place_at) >= self._path_step_s
        )

    def _add_place(self, record: Record) -> None:
        self._places.append((record["lon"], record["lat"]))
        self._place_at = record["time"]
        if len(self._places) > _MAX_PLACES:
            self._places, self._path_step_s = self._places[::2], 2 * self._path_step_s


class Finds:
    """Gathers one stream's sightings by track. It holds those that the tracker waits for, and `spare` more.

    A track that is seen again after it was let go, as on a survey's later leg, starts again under its old number.
    """

    def __init__(self, spare: int = 0) -> None:
        self._tracks: OrderedDict[int, Find] = OrderedDict()  # the longest unseen first
        self._spare = spare
        self._updates = self._untracked = 0

    def update(self, result: Result) -> Iterator[list[Find]]:
        """The objects of this result, some thousands at a time. A new one has one sighting."""
        self._updates += 1
        result = without_second_boxes(result)
        for track in filter(self._tracks.__contains__, result.withdrawn):
            self._tracks[track].is_withdrawn = True
        frame, still = frame_record(result.frame) | frame_flags(result), result.frame.still
        for start in range(0, len(result.detections), _RECORDS_AT_ONCE):
            records = detection_records(replace(result, detections=result.detections[start : start + _RECORDS_AT_ONCE]))
            yield [self._see(record | frame, still) for record in records if record.get("track", 0) is not None]

    def take_ended(self, *, everything: bool = False) -> list[Find]:
        """The tracks that are let go."""
        from rsedge.tracking.tracker import MEMORY_FRAMES

        before, spare, ended = (
            (self._updates + 1, 0, []) if everything else (self._updates - MEMORY_FRAMES, self._spare, [])
        )
        while len(self._tracks) > spare and next(iter(self._tracks.values())).last_update < before:
            ended.append(self._tracks.popitem(last=False)[1])
        return ended

    def _see(self, record: Record, still: bool) -> Find:
        if (track := record.get("track")) is None:
            self._untracked += 1
            return Find(self._untracked, record, record, record["time"], sightings=1)
        if (find := self._tracks.get(track)) is None:
            find = self._tracks[track] = Find(track, record, record, record["time"])
        self._tracks.move_to_end(track)
        find.see(record, still=still)
        find.last_update = self._updates
        return find


class Catalogue:
    """Every find of a stream, for the outputs that are written whole."""

    def __init__(self) -> None:
        self._finds = Finds()
        self.by_number: dict[int, Find] = {}

    def update(self, result: Result) -> list[Find]:
        seen = [find for finds in self._finds.update(result) for find in finds]
        self.by_number.update((find.number, find) for find in seen if find.sightings == 1)
        return seen

    def counted(self) -> list[Find]:
        return [find for find in self.by_number.values() if not find.is_withdrawn]


def without_second_boxes(result: Result) -> Result:
    """NMS goes by class, so it can leave a car's box and a van's on one vehicle. A tracker sees to that itself."""
    found = result.detections
    if found.track_ids is not None or not len(found):
        return result
    rarer = np.flatnonzero(found.class_ids != np.bincount(found.class_ids).argmax())  # each pair has one of these
    first, second, _ = overlaps(found.boxes[rarer], found.boxes, SAME_OBJECT_IOU)
    first, keep = rarer[first], np.ones(len(found), np.bool_)
    keep[np.maximum(first, second)[found.class_ids[first] != found.class_ids[second]]] = False
    return replace(result, detections=found.select(keep))


def check_tracked(result: Result, path: Path | str) -> None:
    if not result.frame.still and result.detections.track_ids is None:
        raise InputError(f"{path} would hold each object of a video once a frame. Add --track.")


def check_mappable(first: Result, path: Path) -> None:
    """A video's first frame shows whether there will be a map. Among photos, a later one may have a position."""
    if not first.frame.still and first.detections.lat_lon is None:
        raise no_positions(path)
    check_tracked(first, path)


def no_positions(path: Path) -> InputError:
    return InputError(
        f"{path} was not written, because the source gave no positions. They come from a GeoTIFF's own "
        "transform, a DJI photo's tags or a video's --telemetry, with --height, --yaw, --pitch and --fov for "
        "what those lack."
    )


def merit(sighting: Record) -> tuple[bool, bool, float]:
    """A box that the picture's edge cuts is not centred on its object."""
    x1, y1, x2, y2 = sighting["box"]
    is_whole = min(x1, y1, sighting["width"] - x2, sighting["height"] - y2) > 2
    return "lat" in sighting, is_whole, sighting["score"]
