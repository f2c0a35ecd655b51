"""The aircraft on one MAVLink network, of which there is nearly always one."""

import math
from typing import Any

from rsedge.geo.pose import Camera
from rsedge.geo.pose_source import NoPoseError
from rsedge.telemetry.aircraft import MESSAGES, Aircraft


class Fleet:
    """With `keep_s`, it forgets what is older, and all that came before a reboot."""

    def __init__(self, keep_s: float = math.inf) -> None:
        self._keep_s = keep_s
        self.boots: dict[int, list[Aircraft]] = {}  # by system id

    def take(self, message: Any, arrival: float) -> None:
        if message.get_type() not in MESSAGES:
            return
        boots = self.boots.setdefault(message.get_srcSystem(), [])
        if not boots or boots[-1].has_rebooted(message):
            if math.isfinite(self._keep_s):
                boots.clear()
            boots.append(Aircraft(self._keep_s))
        boots[-1].take(message, arrival)

    def chosen(self, camera: Camera) -> list[Aircraft]:
        """The camera's aircraft, once for each time that it has booted."""
        flying = {system: boots for system, boots in self.boots.items() if any(each.positions.times for each in boots)}
        if camera.aircraft in flying or (camera.aircraft is None and len(flying) == 1):
            return flying[camera.aircraft] if camera.aircraft is not None else flying.popitem()[1]
        if not flying:
            raise NoPoseError("No position has come from the autopilot. Check the link, and that it has a fix.")
        raise NoPoseError(f"Positions come from system {' and '.join(map(str, flying))}. Choose one with --aircraft.")
