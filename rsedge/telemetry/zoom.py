"""A lens that may zoom."""

import math
from bisect import bisect_right

from rsedge.geo.pose import Camera
from rsedge.geo.pose_source import NoPoseError
from rsedge.telemetry.series import Series

_SAME_FOV, _SAME_LEVEL = 0.01, 0.1  # a share of the angle; percent of the lens's range


class Zoom:
    """Cameras report it only as it changes, so each value holds until the next."""

    def __init__(self, keep_s: float = math.inf) -> None:
        self._fovs, self._levels = Series(keep_s), Series(keep_s)
        self._first_fov = self._first_level = math.nan
        self._fov_varies = False  # ArduPilot reports a parameter, CAM1_HFOV, whatever the zoom

    @property
    def has_fov(self) -> bool:
        return bool(self._fovs.times)

    def add_fov(self, time: float, degrees: float) -> None:
        if 0 < degrees < 180:
            self._first_fov = self._first_fov if self._fovs.times else degrees
            self._fov_varies |= degrees != self._first_fov
            self._fovs.add(time, (degrees,))

    def add_level(self, time: float, percent: float) -> None:
        """A level says that the field of view has changed, but not to what."""
        if math.isfinite(percent):
            self._first_level = self._first_level if self._levels.times else percent
            self._levels.add(time, (percent,))

    def fov_at(self, time: float, camera: Camera) -> float:
        reported_at, fov = _held(self._fovs, time)
        level = _held(self._levels, time)[1]
        level_has_changed = abs(level - self._first_level) > _SAME_LEVEL
        if camera.fov is not None:
            if abs(fov / self._first_fov - 1) > _SAME_FOV or level_has_changed:
                fix = " It reports its own, so leave --fov out." if self._fov_varies else ""
                raise NoPoseError(f"The camera has zoomed, and --fov describes the start.{fix}")
            return camera.fov
        if math.isnan(fov):
            raise NoPoseError("The camera does not report its field of view. Supply --fov.")
        if level_has_changed and not self._fov_varies:
            raise NoPoseError("The camera has zoomed, and the field of view that it reports has not followed.")
        if between := self._fovs.at(time):
            return between[0]
        if abs(level - _held(self._levels, reported_at)[1]) > _SAME_LEVEL:
            raise NoPoseError("The camera has zoomed since it last reported its field of view.")
        return fov


def _held(series: Series, time: float) -> tuple[float, float]:
    if not series.times:
        return math.nan, math.nan
    index = max(0, bisect_right(series.times, time) - 1)
    return series.times[index], series.values[index][0]
