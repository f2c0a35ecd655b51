"""Each object once: what maps and messages are made of."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from rsedge.errors import InputError
from rsedge.outputs.records import detection_records, frame_flags, frame_record
from rsedge.outputs.result import Result

Record: TypeAlias = dict[str, Any]  # a detection's fields, with those of its frame

_RECORDS_AT_ONCE = 10_000  # one raster can hold a million objects


@dataclass(eq=False)
class Find:
    """A confirmed track, or one detection of an untracked picture."""

    best: Record
    latest: Record
    first_seen: float
    sightings: int = 1
    last_update: int = 0

    def record(self) -> Record:
        """The best sighting, with the class that the track has had most."""
        if "track" not in self.best:
            return self.best
        voted = {name: self.latest[name] for name in ("class", "class_id")}
        seen = {"first_seen": self.first_seen, "last_seen": self.latest["time"], "sightings": self.sightings}
        return self.best | voted | seen


class Finds:
    """Gathers one stream's sightings by track, and holds a track for as long as the tracker may."""

    def __init__(self) -> None:
        self._tracks: OrderedDict[int, Find] = OrderedDict()  # the longest unseen first
        self._updates = 0

    def update(self, result: Result) -> Iterator[list[Find]]:
        """The objects of this result, some thousands at a time. A new one has one sighting."""
        self._updates += 1
        frame = frame_record(result.frame) | frame_flags(result)
        for start in range(0, len(result.detections), _RECORDS_AT_ONCE):
            some = replace(result, detections=result.detections[start : start + _RECORDS_AT_ONCE])
            yield [
                self._see(record | frame) for record in detection_records(some) if record.get("track", 0) is not None
            ]

    def take_ended(self, *, everything: bool = False) -> list[Find]:
        """The tracks that will not change again, which are then forgotten."""
        from rsedge.tracking.tracker import MEMORY_FRAMES

        before, ended = self._updates + 1 if everything else self._updates - MEMORY_FRAMES, []
        while self._tracks and next(iter(self._tracks.values())).last_update < before:
            ended.append(self._tracks.popitem(last=False)[1])
        return ended

    def _see(self, record: Record) -> Find:
        if "track" not in record:
            return Find(record, record, record["time"])
        find = self._tracks.pop(record["track"], None) or Find(record, record, record["time"], sightings=0)
        if _merit(record) > _merit(find.best):
            find.best = record
        find.latest, find.last_update, find.sightings = record, self._updates, find.sightings + 1
        self._tracks[record["track"]] = find
        return find


def check_mappable(first: Result, path: Path) -> None:
    """A video's first frame shows whether there will be a map. Among photos, a later one may have a position."""
    if first.frame.still:
        return
    if first.detections.lat_lon is None:
        raise no_positions(path)
    if first.detections.track_ids is None:
        raise InputError(f"{path} would hold each object of a video once a frame. Add --track.")


def no_positions(path: Path) -> InputError:
    return InputError(
        f"{path} was not written, because the source gave no positions. They come from a GeoTIFF's own "
        "transform, a DJI photo's tags or a video's --telemetry, with --height, --yaw, --pitch and --fov for "
        "what those lack."
    )


def _merit(sighting: Record) -> tuple[bool, bool, float]:
    """A box that the picture's edge cuts is not centred on its object."""
    x1, y1, x2, y2 = sighting["box"]
    is_whole = min(x1, y1, sighting["width"] - x2, sighting["height"] - y2) > 2
    return "lat" in sighting, is_whole, sighting["score"]
