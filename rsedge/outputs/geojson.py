"""A GeoJSON file with one point for each object."""

import logging
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from rsedge.outputs.finds import Find, Finds, check_mappable, no_positions
from rsedge.outputs.json_lists import JsonLists, Slot
from rsedge.outputs.records import flattened, to_json
from rsedge.outputs.result import Result
from rsedge.util.files import atomic_path, writing

logger = logging.getLogger(__name__)

_HEAD = b'{"type":"FeatureCollection","features":['
_SLACK = 96  # bytes by which a later sighting's record may be longer, and stay in its place
_REFRESH_S = 0.5
_SPARE_FINDS = 20_000  # that are held after they leave the view, for when their ground is seen again


class GeoJsonOutput:
    """The file is always valid. An object joins it at once, and its point then follows its best sighting."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: JsonLists | None = None
        self._finds = Finds(_SPARE_FINDS)
        self._slots: dict[int, Slot] = {}  # by track
        self._changed: set[Find] = set()
        self._refresh_at = 0.0
        self._has_results = False
        self._unplaced = 0

    def write(self, result: Result) -> None:
        if self._file is None:
            check_mappable(result, self._path)
            if result.detections.lat_lon is not None:
                self._file = JsonLists(self._path, [_HEAD])
        self._has_results = True
        for track in filter(self._slots.__contains__, result.withdrawn):
            self._remove(track)
        for finds in self._finds.update(result):
            self._add(finds, tracked=result.detections.track_ids is not None)
        if time.monotonic() >= self._refresh_at:
            self._refresh(self._finds.take_ended())

    def close(self) -> None:
        had_results, self._has_results = self._has_results, False
        if not had_results:
            return
        if self._file is None:
            raise no_positions(self._path)
        with closing(self._file):
            self._refresh(self._finds.take_ended(everything=True))
        if self._unplaced:
            logger.warning("%s leaves out %d object(s) whose position is unknown.", self._path, self._unplaced)

    def _add(self, finds: list[Find], *, tracked: bool) -> None:
        new = [find for find in finds if "lat" in find.best and find.number not in self._slots]
        self._changed.update(find for find in finds if find.number in self._slots)
        slots = self._file.append(0, map(point_feature, new), _SLACK if tracked else 0) if self._file else []
        if tracked:
            self._slots.update(zip((find.number for find in new), slots, strict=True))
        else:
            self._unplaced += len(finds) - len(new)

    def _remove(self, track: int) -> None:
        assert self._file is not None
        slot = self._slots.pop(track)
        if self._file.is_first(slot) and self._slots:
            heir = next(reversed(self._slots))
            self._slots[heir] = self._file.move(self._slots[heir], slot)
        else:
            self._file.remove(slot)

    def _refresh(self, ended: list[Find]) -> None:
        self._refresh_at = time.monotonic() + _REFRESH_S
        while self._changed and self._file:
            if (find := self._changed.pop()).number in self._slots and "lat" in find.best:
                self._slots[find.number] = self._file.replace(self._slots[find.number], point_feature(find), _SLACK)
        self._unplaced += sum(not find.is_withdrawn and find.number not in self._slots for find in ended)


def write_features(path: Path, features: Iterable[bytes]) -> None:
    """A whole map at once."""
    with writing(path), atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(_HEAD)
        file.writelines((b",\n" if index else b"\n") + feature for index, feature in enumerate(features))
        file.write(b"\n]}\n")


def point_feature(find: Find) -> bytes:
    properties = flattened(find.record())
    del properties["width"], properties["height"]
    point = {"type": "Point", "coordinates": [properties.pop("lon"), properties.pop("lat")]}
    return to_json({"type": "Feature", "geometry": point, "properties": properties})
