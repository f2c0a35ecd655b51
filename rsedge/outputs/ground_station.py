"""Each new object as a status text over MAVLink, which the pilot's ground station shows."""

import math

from rsedge.outputs.new_finds import NewFinds
from rsedge.outputs.result import Result
from rsedge.telemetry.link import Link
from rsedge.telemetry.status_texts import Sighting


class StatusTextOutput:
    def __init__(self, address: str) -> None:
        self._link: Link | None = Link.acquire(address)
        self._new = NewFinds()

    def write(self, result: Result) -> None:
        if result.detections.track_ids is not None:
            self._announce(self._new.update(result))

    def close(self) -> None:
        self._announce(self._new.take_unplaced())
        link, self._link = self._link, None
        if link:
            link.release()

    def _announce(self, results: list[Result]) -> None:
        for result in results if self._link else ():
            for found in result.detections:
                place = found.lat_lon if found.lat_lon and math.isfinite(found.lat_lon[0]) else None
                assert self._link is not None
                self._link.announce(Sighting(result.class_names[found.class_id], found.track_id, place))
