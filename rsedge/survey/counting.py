"""Keeping zones and lines on the ground, by carrying the objects into the plane in which those were given."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsedge.geo.view import GroundView
from rsedge.imaging.frames import Frame
from rsedge.survey.lines import LineCounter
from rsedge.survey.plan import Line, Zone
from rsedge.survey.zones import ZoneCounter
from rsedge.tracking.camera_motion import moved
from rsedge.tracking.step import Step

logger = logging.getLogger(__name__)


class Counters:
    """Those of the zones and lines in one plane: the first frame's pixels, or longitude and latitude."""

    def __init__(self, marks: Sequence[Zone | Line], classes: int) -> None:
        self.on_map = marks[0].on_map
        self.zones = [mark for mark in marks if isinstance(mark, Zone)]
        self.lines = [mark for mark in marks if isinstance(mark, Line)]
        self.zone_counter = ZoneCounter(self.zones, classes) if self.zones else None
        self.line_counter = LineCounter(self.lines, classes) if self.lines else None
        self.is_lost = self._was_ever_lost = False

    def update(self, frame: Frame, step: Step, view: GroundView | None) -> NDArray[np.float64] | None:
        """Gives the dwell times of the step's objects, if there are zones."""
        self.is_lost = (view is None or view.plane is None) if self.on_map else step.from_first is None
        if self.is_lost and not self._was_ever_lost:
            self._was_ever_lost = True
            reason = "it has no position" if self.on_map else "it cannot be registered with the first frame"
            where = frame.source if frame.still else f"{frame.source} at {frame.time:.1f} s"
            logger.warning("Zones and lines count nothing in %s, since %s.", where, reason)
        to_plane = partial(self._to_plane, step, view)
        points = to_plane(step.centres)
        if self.line_counter:
            self.line_counter.update(step, points, to_plane)
        return self.zone_counter.update(step, points) if self.zone_counter else None

    def _to_plane(self, step: Step, view: GroundView | None, points_xy: NDArray[Any]) -> NDArray[np.float64]:
        if self.on_map and view is not None:
            return view.lat_lon(points_xy)[:, ::-1]
        if not self.on_map and step.from_first is not None:
            return moved(points_xy, np.linalg.inv(step.from_first))
        return np.full_like(points_xy, np.nan)
