"""Each object at the moment when it is worth telling somebody of it."""

from dataclasses import replace

import numpy as np

from rsedge.outputs.finds import without_second_boxes
from rsedge.outputs.result import Result

_WAIT_FOR_POSITION_S = 1.0


class NewFinds:
    """A track counts once it is confirmed. If it has no position then, it waits a moment for one."""

    def __init__(self) -> None:
        self._told: set[int] = set()
        self._unplaced: dict[int, tuple[float, Result]] = {}  # since when, and its first sighting

    def update(self, result: Result) -> list[Result]:
        """Results that hold only new objects. In an untracked picture, all are new."""
        found, now = result.detections, result.frame.time
        if found.track_ids is None:
            return [without_second_boxes(result)] if len(found) else []
        ready = []
        for index, track in enumerate(found.track_ids.tolist()):
            if track < 0 or track in self._told:
                continue
            if found.lat_lon is None or result.frame.still or np.isfinite(found.lat_lon[index, 0]):
                ready.append(index)
                self._told.add(track)
                self._unplaced.pop(track, None)
            elif track not in self._unplaced:
                self._unplaced[track] = now, replace(result, detections=found[[index]])
        return self.take_unplaced(now) + ([replace(result, detections=found[ready])] if ready else [])

    def take_unplaced(self, now: float | None = None) -> list[Result]:
        """Those that have waited long enough, or all."""
        due = [
            t for t, (since, _) in self._unplaced.items() if now is None or not 0 <= now - since < _WAIT_FOR_POSITION_S
        ]
        self._told.update(due)
        return [self._unplaced.pop(track)[1] for track in due]
