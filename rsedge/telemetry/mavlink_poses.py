"""An autopilot as a pose source, live or from its log."""

import time
from contextlib import suppress
from pathlib import Path

from rsedge.errors import InputError
from rsedge.geo.pose import Camera
from rsedge.geo.pose_source import NoPoseError
from rsedge.imaging.frames import Frame
from rsedge.telemetry.aircraft import NotYetError
from rsedge.telemetry.fleet import Fleet
from rsedge.telemetry.link import Link
from rsedge.telemetry.tlog import read_tlog
from rsedge.telemetry.video_start import video_start
from rsedge.util.times import utc_text

_MAX_WAIT_S = 0.5  # after a frame's capture: the latency budget
_LENIENCY = 4.0  # at the end of that wait


class LivePoses:
    def __init__(self, name: str, camera: Camera) -> None:
        self.description = f"The messages from {name}"
        self._camera = camera
        self._link = Link.acquire(name)
        self._is_open = True
        if camera.aircraft is not None:
            self._link.system = camera.aircraft

    def fields_at(self, frame: Frame) -> dict[str, float]:
        """It waits for the next messages only in a manoeuvre, when a straight line through the last would be wrong."""
        if frame.captured_at is None:
            raise InputError(f"{self.description} are live, so each frame needs its time of capture.")
        # The system's date can jump, as when a board without a battery first hears the time.
        captured = time.monotonic() - (time.time() - frame.captured_at)
        deadline = min(captured, time.monotonic()) + _MAX_WAIT_S
        with self._link.changed:
            while self._link.is_up and (left_s := deadline - time.monotonic()) > 0:
                with suppress(NotYetError):
                    return self._fields(captured, 1.0)
                self._link.changed.wait(left_s)
            return self._fields(captured, _LENIENCY)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._link.release()

    def _fields(self, captured: float, leniency: float) -> dict[str, float]:
        aircraft, exposed = self._link.fleet.chosen(self._camera)[-1], captured - (self._camera.delay or 0)
        return aircraft.fields_at(exposed - aircraft.clock.offset_at(exposed), self._camera, leniency)


class LoggedPoses:
    """The log's times are the satellites', where the autopilot passed them on, and otherwise the ground station's."""

    def __init__(self, path: Path, camera: Camera) -> None:
        self.description = f"The messages in {path}"
        self._camera, fleet = camera, Fleet()
        for message, arrival in read_tlog(path):
            fleet.take(message, arrival)
        try:
            boots = [each for each in fleet.chosen(camera) if each.positions.times]
        except NoPoseError as error:
            raise InputError(f"{path}: {error}") from None
        self._boots = [(each, each.utc_clock if each.utc_clock.span[1] > 0 else each.clock) for each in boots]
        first, last = min(clock.span[0] for _, clock in self._boots), max(clock.span[1] for _, clock in self._boots)
        self._covers = f"{path} runs from {utc_text(first)} to {utc_text(last)}."
        self._start = video_start(camera, path, first, last) - (camera.delay or 0)
        if not any(each.gimbals for each in boots) and camera.mount is None and camera.pitch is None:
            raise InputError(f"{path} has no gimbal's attitude. Supply --mount, or --pitch with --yaw aircraft.")
        if camera.fov is None and not any(zoom.has_fov for each in boots for zoom in each.zooms.values()):
            raise InputError(f"{self.description} give no field of view. Supply --fov.")

    def fields_at(self, frame: Frame) -> dict[str, float]:
        utc, failure = self._start + frame.time, NoPoseError(self._covers)
        for aircraft, clock in self._boots:
            moment, times = utc - clock.offset_at(utc), aircraft.positions.times
            if times[0] - 1 < moment < times[-1] + 1:
                try:
                    return aircraft.fields_at(moment, self._camera)
                except NoPoseError as error:
                    failure = NoPoseError(str(error))
        raise failure

    def close(self) -> None:
        pass
