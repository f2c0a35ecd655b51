"""A GeoJSON file with one point for each object."""

import logging
import os
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import orjson

from rsedge.errors import InputError, RsedgeError
from rsedge.outputs.durable import DurableFile
from rsedge.outputs.records import detection_records, flattened, frame_record
from rsedge.outputs.result import Result
from rsedge.tracking.tracker import MEMORY_FRAMES

logger = logging.getLogger(__name__)

Record: TypeAlias = dict[str, Any]

_HEAD = b'{"type":"FeatureCollection","features":['
_TAIL = b"\n]}\n"
_RECORDS_AT_ONCE = 10_000  # one raster can hold a million objects


@dataclass
class _Track:
    best: Record
    latest: Record
    first_seen: float
    last_write: int = 0
    sightings: int = 0

    def record(self) -> Record:
        voted = {name: self.latest[name] for name in ("class", "class_id")}
        seen = {"first_seen": self.first_seen, "last_seen": self.latest["time"], "sightings": self.sightings}
        return self.best | voted | seen


class GeoJsonOutput:
    """The file is valid after every write. A tracked object joins it once the tracker has forgotten it, or at `close`.

    Nothing is written until a frame with positions arrives, so a run without any leaves an earlier file as it was.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: DurableFile | None = None
        self._tracks: OrderedDict[int, _Track] = OrderedDict()  # the longest unseen first
        self._writes = 0
        self._features = 0
        self._unplaced = 0

    def write(self, result: Result) -> None:
        found = result.detections
        if not result.frame.still:
            if found.lat_lon is None and self._file is None:
                raise self._no_positions()
            if found.track_ids is None:
                raise InputError(f"{self._path} would hold each object of a video once a frame. Add --track.")
        if found.lat_lon is not None and self._file is None:
            self._file = DurableFile(self._path)
            self._file.write(_HEAD + _TAIL)
        self._writes += 1
        for records in _records(result):
            if found.track_ids is None:
                self._append(records)
            else:
                self._follow(records)
        self._append(self._take_tracks(last_seen_before=self._writes - MEMORY_FRAMES))

    def close(self) -> None:
        writes, self._writes = self._writes, 0
        if writes == 0:
            return
        if self._file is None:
            raise self._no_positions()
        try:
            self._append(self._take_tracks(last_seen_before=writes + 1))
        finally:
            self._file.close()
        if self._unplaced:
            logger.warning("%s leaves out %d object(s) whose position is unknown.", self._path, self._unplaced)

    def _follow(self, records: list[Record]) -> None:
        for record in records:
            if (track_id := record["track"]) is None:
                continue
            track = self._tracks.pop(track_id, None) or _Track(record, record, first_seen=record["time"])
            if _merit(record) > _merit(track.best):
                track.best = record
            track.latest, track.last_write, track.sightings = record, self._writes, track.sightings + 1
            self._tracks[track_id] = track

    def _take_tracks(self, last_seen_before: int) -> list[Record]:
        gone = []
        while self._tracks and next(iter(self._tracks.values())).last_write < last_seen_before:
            gone.append(self._tracks.popitem(last=False)[1].record())
        return gone

    def _append(self, records: list[Record]) -> None:
        features = [_feature(record) for record in records if "lat" in record]
        self._unplaced += len(records) - len(features)
        if not features or self._file is None:
            return
        self._file.seek(-len(_TAIL), os.SEEK_END)
        try:
            self._file.write((b",\n" if self._features else b"\n") + b",\n".join(features) + _TAIL)
        except RsedgeError:
            self._file.write(_TAIL)  # the disk is full, but has room for what it held a moment ago
            raise
        self._features += len(features)

    def _no_positions(self) -> InputError:
        return InputError(
            f"{self._path} was not written, because the source gave no positions. They come from a GeoTIFF's own "
            "transform, a DJI photo's tags or a video's --telemetry, with --height, --yaw, --pitch and --fov for "
            "what those lack."
        )


def _records(result: Result) -> Iterator[list[Record]]:
    frame = frame_record(result.frame) | {"truncated": bool(result.detections.truncated)}
    for start in range(0, len(result.detections), _RECORDS_AT_ONCE):
        some = result.detections.select(slice(start, start + _RECORDS_AT_ONCE))
        yield [record | frame for record in detection_records(replace(result, detections=some))]


def _merit(sighting: Record) -> tuple[bool, bool, float]:
    """A box that the picture's edge cuts is not centred on its object."""
    x1, y1, x2, y2 = sighting["box"]
    is_whole = min(x1, y1, sighting["width"] - x2, sighting["height"] - y2) > 2
    return "lat" in sighting, is_whole, sighting["score"]


def _feature(record: Record) -> bytes:
    del record["width"], record["height"]
    point = {"type": "Point", "coordinates": [record.pop("lon"), record.pop("lat")]}
    feature = {"type": "Feature", "geometry": point, "properties": flattened(record)}
    return orjson.dumps(feature, option=orjson.OPT_SERIALIZE_NUMPY)
