"""What one aircraft has said over MAVLink since it booted, on its autopilot's clock."""

import math
from collections import deque
from typing import Any, NamedTuple

from rsedge.geo.pose import Camera
from rsedge.geo.pose_source import NoPoseError
from rsedge.telemetry.boot_clock import BootClock
from rsedge.telemetry.dialect import mavlink
from rsedge.telemetry.rotations import Quaternion, camera_angles, from_angles, then, to_angles
from rsedge.telemetry.series import Attitudes, Positions, Series, Values, is_fix, position_fields
from rsedge.telemetry.zoom import Zoom

GIMBAL_MESSAGES = ("GIMBAL_DEVICE_ATTITUDE_STATUS", "MOUNT_ORIENTATION", "MOUNT_STATUS")  # the most exact first
_AUTOPILOT_MESSAGES = ("GLOBAL_POSITION_INT", "ATTITUDE", "SYSTEM_TIME")
_CAMERA_MESSAGES = ("CAMERA_FOV_STATUS", "CAMERA_SETTINGS")
MESSAGES = ("HEARTBEAT", *_AUTOPILOT_MESSAGES, *GIMBAL_MESSAGES, *_CAMERA_MESSAGES)

_REBOOT_S = 3.0  # a clock that goes back by more has started again
_EARLIEST_UTC = 1.3e9  # an autopilot without a satellite counts from 1970
# The numbers that ground stations give to gimbals and cameras with components of their own.
_NUMBERS = {154: 1, **{171 + n: 2 + n for n in range(5)}, **{100 + n: 1 + n for n in range(6)}}


class NotYetError(NoPoseError):
    """The next message may settle it."""


class _Gimbal(NamedTuple):
    attitudes: Attitudes  # from north
    waiting: deque[tuple[float, Quaternion, bool]]  # time, attitude, and whether the nose's heading is still to add


class Aircraft:
    def __init__(self, keep_s: float = math.inf) -> None:
        self.clock, self.utc_clock = BootClock(keep_s), BootClock(keep_s)
        self.positions, self.attitudes = Positions(keep_s), Attitudes(keep_s)
        self.gimbals: dict[tuple[int, int, int], _Gimbal] = {}  # by number, kind of message and component
        self.zooms: dict[int, Zoom] = {}
        self._keep_s, self._last_offset = keep_s, math.inf
        self._autopilots = {0, mavlink.MAV_COMP_ID_AUTOPILOT1}  # gimbals send ATTITUDE too
        self._own_clocks: dict[int, BootClock] = {}

    def has_rebooted(self, message: Any) -> bool:
        is_autopilots = message.get_type() in _AUTOPILOT_MESSAGES and message.get_srcComponent() in self._autopilots
        return is_autopilots and message.time_boot_ms / 1000 < self.clock.last_boot_s - _REBOOT_S

    def take(self, message: Any, arrival: float) -> None:
        kind, component = message.get_type(), message.get_srcComponent()
        if kind == "HEARTBEAT":
            if is_autopilot(message) and component not in _NUMBERS:
                self._autopilots.add(component)
        elif kind in _AUTOPILOT_MESSAGES:
            if component in self._autopilots:
                self._take_autopilots(kind, message, arrival)
        elif math.isfinite(time := self._time_of(message, arrival)):
            device = getattr(message, "gimbal_device_id", 0) or getattr(message, "camera_device_id", 0) or component
            number = _NUMBERS.get(device, device if 1 <= device <= 6 else 1)
            if kind in _CAMERA_MESSAGES:
                zoom = self.zooms.get(number) or self.zooms.setdefault(number, Zoom(self._keep_s))
                if kind == "CAMERA_FOV_STATUS":
                    zoom.add_fov(time, message.hfov)
                else:
                    zoom.add_level(time, message.zoomLevel)
            elif reading := _gimbal_reading(kind, message):
                key = number, GIMBAL_MESSAGES.index(kind), component
                if key not in self.gimbals:
                    self.gimbals[key] = _Gimbal(Attitudes(self._keep_s), deque(maxlen=100))
                self.gimbals[key].waiting.append((time, *reading))
                self._settle(self.gimbals[key])

    def fields_at(self, time: float, camera: Camera, leniency: float = 1.0) -> dict[str, float]:
        fields = position_fields(_sample(self.positions, time, leniency, "position"))
        if camera.mount is not None:
            body = _sample(self.attitudes, time, leniency, "attitude")
            fields |= camera_angles(then(body, from_angles(*camera.mount)))
        elif camera.pitch is None or (self.gimbals and camera.yaw is None and not camera.yaw_from_aircraft):
            fields |= camera_angles(_sample(self._gimbal_for(camera, time), time, leniency, "gimbal's attitude"))
        if camera.yaw is None and (camera.yaw_from_aircraft or "yaw" not in fields):
            if not camera.yaw_from_aircraft:
                raise NoPoseError("No gimbal reports its yaw. Supply --yaw aircraft, or --mount for a fixed camera.")
            fields["yaw"] = to_angles(_sample(self.attitudes, time, leniency, "attitude"))[0]
        fields["fov"] = self._zoom_for(camera).fov_at(time, camera)
        return fields

    def _take_autopilots(self, kind: str, message: Any, arrival: float) -> None:
        time = message.time_boot_ms / 1000
        self.clock.add(time, arrival)
        self._last_offset = arrival - time
        if kind == "SYSTEM_TIME":
            if message.time_unix_usec / 1e6 > _EARLIEST_UTC:
                self.utc_clock.add(time, message.time_unix_usec / 1e6)
        elif kind == "GLOBAL_POSITION_INT":
            if is_fix(lat := message.lat / 1e7, lon := message.lon / 1e7):
                self.positions.add(time, (lat, lon, message.relative_alt / 1000, message.alt / 1000))
        elif math.isfinite(message.yaw + message.pitch + message.roll):
            self.attitudes.add(time, from_angles(*map(math.degrees, (message.yaw, message.pitch, message.roll))))
            for gimbal in self.gimbals.values():
                self._settle(gimbal)

    def _time_of(self, message: Any, arrival: float) -> float:
        """On the autopilot's clock. A gimbal or a camera may have booted at another moment, or stamp nothing."""
        component, stamp = message.get_srcComponent(), getattr(message, "time_boot_ms", 0) / 1000
        if not stamp:  # it was as late as the last message with a time, and in a burst was sent just after that
            return arrival - self._last_offset
        if component in self._autopilots:
            return stamp
        if component not in self._own_clocks or stamp < self._own_clocks[component].last_boot_s - _REBOOT_S:
            self._own_clocks[component] = BootClock(0)
        (own := self._own_clocks[component]).add(stamp, arrival)
        return stamp + own.offset_at(arrival) - self.clock.offset_at(arrival)

    def _settle(self, gimbal: _Gimbal) -> None:
        """A yaw from the nose needs the heading at that very moment, which the next ATTITUDE gives."""
        while gimbal.waiting:
            time, attitude, is_from_nose = gimbal.waiting[0]
            if is_from_nose and not (self.attitudes.times and self.attitudes.times[-1] >= time - 0.005):
                return
            gimbal.waiting.popleft()
            if not is_from_nose:
                gimbal.attitudes.add(time, attitude)
            elif body := self.attitudes.at(time):
                gimbal.attitudes.add(time, then(from_angles(to_angles(body)[0], 0, 0), attitude))

    def _gimbal_for(self, camera: Camera, time: float) -> Attitudes:
        keys = sorted(key for key in self.gimbals if camera.gimbal in (None, key[0]))
        if not keys:
            raise NoPoseError(
                f"No gimbal{f' {camera.gimbal}' if camera.gimbal else ''} reports its attitude. Supply --mount for a "
                "fixed camera, or --pitch with --yaw aircraft for one that is held level."
            )
        if keys[0][0] != keys[-1][0]:
            raise NoPoseError(f"Gimbals {keys[0][0]} and {keys[-1][0]} both report. Choose one with --gimbal.")
        each = [self.gimbals[key].attitudes for key in keys]
        return next((one for one in each if one.times and one.times[-1] > time - one.max_gap_s), each[0])

    def _zoom_for(self, camera: Camera) -> Zoom:
        if camera.gimbal is not None:
            return self.zooms.get(camera.gimbal) or Zoom()
        if len(self.zooms) > 1 and camera.fov is None:
            raise NoPoseError("Several cameras report their zoom. Choose one with --gimbal, or supply --fov.")
        return next(iter(self.zooms.values())) if len(self.zooms) == 1 else Zoom()


def is_autopilot(heartbeat: Any) -> bool:
    return bool(heartbeat.autopilot != mavlink.MAV_AUTOPILOT_INVALID and heartbeat.type != mavlink.MAV_TYPE_GCS)


def _sample(series: Series, time: float, leniency: float, what: str) -> Values:
    if (values := series.predicted(time, leniency)) is not None:
        return values
    is_due = bool(series.times) and 0 < time - series.times[-1] <= series.max_gap_s
    raise (NotYetError if is_due else NoPoseError)(f"The aircraft gave no {what} for that moment.")


def _gimbal_reading(kind: str, message: Any) -> tuple[Quaternion, bool] | None:
    """The attitude, and whether its yaw is from the nose. Pitch and roll are always from the horizon."""
    if kind == "MOUNT_STATUS":
        return from_angles(message.pointing_c / 100, message.pointing_a / 100, message.pointing_b / 100), True
    if kind == "MOUNT_ORIENTATION":
        # An extension that the sender lacks reads as 0.
        has_north = math.isfinite(message.yaw_absolute) and (message.yaw_absolute != 0 or math.isnan(message.yaw))
        is_from_nose = not has_north
        yaw = message.yaw if is_from_nose else message.yaw_absolute
        is_known = math.isfinite(yaw + message.pitch + message.roll)
        return (from_angles(yaw, message.pitch, message.roll), is_from_nose) if is_known else None
    if not 0.9 < (length := math.hypot(*message.q)) < 1.1:
        return None
    frame = message.flags & (
        mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME
    )
    # Before those two flags were defined, a locked yaw was from north.
    is_from_north = frame == mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME or (
        not frame and message.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK
    )
    return tuple(part / length for part in message.q), not is_from_north
