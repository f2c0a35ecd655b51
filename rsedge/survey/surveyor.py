"""All that follows detection in one stream: measuring, tracking and counting."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError
from rsedge.geo.earth import LocalPlane
from rsedge.geo.pose import Pose
from rsedge.geo.view import CameraView, GroundView, UnknownView
from rsedge.imaging.frames import Frame
from rsedge.structures.boxes import centres
from rsedge.structures.detections import Detections
from rsedge.survey.plan import Survey
from rsedge.survey.tally import Tally

if TYPE_CHECKING:
    from rsedge.survey.counting import Counters
    from rsedge.tracking import Tracker
    from rsedge.tracking.atlas import Ground
    from rsedge.tracking.step import Step


class Surveyed(NamedTuple):
    """Fields of a `Result`."""

    detections: Detections
    tally: Tally | None = None
    withdrawn: tuple[int, ...] = ()


class Surveyor:
    def __init__(self, survey: Survey, tracker: "Tracker | None", class_names: Sequence[str]) -> None:
        self._survey, self._tracker, self._class_names = survey, tracker, class_names
        self._counters: list[Counters] = []
        if survey.zones:
            from rsedge.survey import counting

            planes = ([mark for mark in survey.zones if mark.on_map == on_map] for on_map in (False, True))
            self._counters = [counting.Counters(marks, len(class_names)) for marks in planes if marks]
        self._plane: LocalPlane | None = None
        self._has_begun = False
        self._frames_without_zones = 0

    def follow(
        self, frame: Frame, found: Detections, view: GroundView | None, class_ids: Sequence[int] | None = None
    ) -> Surveyed:
        if not self._has_begun:
            self._check_possible(frame, view)
            self._has_begun = True
        if view is not None:
            found = self._measured(found, view)
        if self._tracker is None:
            return Surveyed(found)
        found, step = self._tracker.advance(frame, found, self._ground(view), class_ids)
        return self.count(frame, found, step, view)

    def count(self, frame: Frame, found: Detections, step: "Step", view: GroundView | None) -> Surveyed:
        """What follows from the tracks."""
        assert self._tracker is not None
        columns = {} if view is None or frame.still else _velocities(step, view)
        stays = [stay for each in self._counters if (stay := each.update(frame, step, view)) is not None]
        if stays and not frame.still:
            columns["dwell_s"] = np.fmax(stays[0], stays[-1])
        self._frames_without_zones += any(each.is_lost for each in self._counters)
        tally = Tally(
            {self._class_names[class_id]: count for class_id, count in self._tracker.counts.items()},
            self._class_names,
            step.now,
            step.from_first,
            self._tracker.unregistered,
            self._frames_without_zones,
            [(each.zones, each.zone_counter.counts(step.now)) for each in self._counters if each.zone_counter],
            [(each.lines, each.line_counter.counts) for each in self._counters if each.line_counter],
        )
        spread: dict[str, Any] = {name: np.full(len(found), np.nan, np.float32) for name in columns}
        for name, values in columns.items():
            spread[name][step.which] = values
        return Surveyed(replace(found, **spread), tally, tuple(step.withdrawn.tolist()))

    def _measured(self, found: Detections, view: GroundView) -> Detections:
        found = measured(found, view)
        if not self._survey.filters_by_size or found.size_m is None:
            return found
        length = found.size_m[:, 0]
        return found.select(~((length < self._survey.min_size_m) | (length > self._survey.max_size_m)))

    def _ground(self, view: GroundView | None) -> "Ground | None":
        from rsedge.tracking.atlas import Ground

        if view is None or view.plane is None:
            return None
        self._plane = self._plane or view.plane
        return Ground(partial(view.homography, self._plane), is_exact=view.pose is None)

    def _check_possible(self, frame: Frame, view: GroundView | None) -> None:
        if self._survey.filters_by_size and view is None:
            raise InputError(
                f"The scale of {frame.source} is not known, so nothing can be filtered by size. "
                "It comes with positions, or from --height, --pitch and --fov."
            )
        if any(each.on_map for each in self._counters) and (view is None or not _is_placed(view)):
            raise InputError(
                f"{frame.source} has no positions, so the zones of a map cannot be placed in it. "
                "Give what its positions need, or use --zone and --line, which are in pixels."
            )


def place(found: Detections, pose: Pose, hw: tuple[int, int]) -> Detections:
    return measured(found, CameraView(pose, hw))


def measured(found: Detections, view: GroundView) -> Detections:
    """The same detections with their sizes, longer side first, and their positions if the source has any."""
    width, height = view.sizes(found.boxes).T
    size_m = np.array([np.maximum(width, height), np.minimum(width, height)], np.float32).T
    return replace(found, size_m=size_m, lat_lon=view.lat_lon(centres(found.boxes)) if _is_placed(view) else None)


def _is_placed(view: GroundView) -> bool:
    return view.plane is not None or isinstance(view, UnknownView)


def _velocities(step: "Step", view: GroundView) -> dict[str, NDArray[np.float64]]:
    """Both ends of a way are placed by this frame's pose, so that the noise of the poses is not taken for motion."""
    ways = view.metres(step.ways.reshape(-1, 2))
    east, north = (ways[1::2] - ways[::2]).T
    speed = np.hypot(east, north) / step.way_seconds
    if not _is_placed(view):
        return {"speed": speed}
    return {"speed": speed, "heading": np.where(speed > 0, np.degrees(np.arctan2(-east, -north)) + 180, np.nan)}
