"""A live MAVLink connection. It listens, asks for message rates and sends status texts, and does nothing else."""

import logging
import math
import threading
import time
from collections import Counter
from contextlib import closing
from typing import Any, ClassVar

from rsedge.errors import InputError
from rsedge.telemetry.aircraft import is_autopilot
from rsedge.telemetry.dialect import mavlink
from rsedge.telemetry.fleet import Fleet
from rsedge.telemetry.ports import Port, open_port
from rsedge.telemetry.status_texts import Sighting, StatusTexts

logger = logging.getLogger(__name__)

_KEEP_S = 30.0
_LOST_S = 2.5  # two heartbeats have not come
_TEXT_INTERVAL_S = 1.0  # about 60 bytes a second, of a telemetry radio's few thousand
_LAST_TEXTS = 5
# The last of the onboard computers, which others rarely take. A ground station's id would hold off its failsafe.
_COMPONENT = mavlink.MAV_COMP_ID_ONBOARD_COMPUTER4
_RATES_HZ = {
    "ATTITUDE": 20,
    "GLOBAL_POSITION_INT": 10,
    "GIMBAL_DEVICE_ATTITUDE_STATUS": 10,
    "CAMERA_FOV_STATUS": 2,
    "CAMERA_SETTINGS": 2,  # ArduPilot's only sign of a zoom, which it sends only when asked
}
_ASK_EVERY_S, _MAX_ASKS = 2.0, 3


class Link:
    """One for each address, shared by all the cameras on it. `changed` guards `fleet`, and tells of each message."""

    _open: ClassVar[dict[str, "Link"]] = {}
    _opening: ClassVar = threading.Lock()

    @classmethod
    def acquire(cls, name: str) -> "Link":
        """Call `release` once for each."""
        with cls._opening:
            link = cls._open.get(name) or cls._open.setdefault(name, cls(name))
            link._users += 1
            return link

    def __init__(self, name: str) -> None:
        self.name = name
        self.changed = threading.Condition()
        self.fleet = Fleet(_KEEP_S)
        self.system: int | None = None  # the aircraft to talk to: the first that is heard, unless one is chosen
        self._users = 0
        self._closing = threading.Event()
        self._texts = StatusTexts()
        self._writer = mavlink.MAVLink(None, 1, _COMPONENT)
        self._heard_at = self._text_at = -math.inf
        self._autopilot: int | None = None
        self._counts: Counter[str] = Counter()
        self._asks, self._ask_at = 0, 0.0
        try:
            port = open_port(name)
        except (ConnectionError, TimeoutError):
            port = None  # a server may start later
        except OSError as error:
            raise InputError(
                f"Cannot open {name}: {error.strerror or error}. Check the name, that no other program has it, and "
                "for a serial port, that you are in the dialout group"
            ) from None
        self._thread = threading.Thread(target=self._run, args=(port,), name="rsedge-mavlink", daemon=True)
        self._thread.start()

    @property
    def is_up(self) -> bool:
        return time.monotonic() - self._heard_at < _LOST_S

    def announce(self, sighting: Sighting) -> None:
        with self.changed:
            self._texts.add(sighting)

    def release(self) -> None:
        with self._opening:
            self._users -= 1
            if not self._users:
                del self._open[self.name]
                self._closing.set()
                self._thread.join()

    def _run(self, port: Port | None) -> None:
        said = ""
        while True:
            try:
                with closing(port or open_port(self.name)) as opened:
                    port = None
                    return self._serve(opened)
            except OSError as error:
                if said != (said := str(error.strerror or error)):
                    logger.warning("Cannot reach the autopilot at %s (%s). The attempts go on", self.name, said)
            if self._closing.wait(0.5):
                return

    def _serve(self, port: Port) -> None:
        reader = mavlink.MAVLink(None)
        reader.robust_parsing = True
        started, beat_at, was_up = time.monotonic(), 0.0, False
        while not self._closing.is_set():
            content, now = port.read(), time.monotonic()
            if self._take(reader.parse_buffer(content) or [], now):
                port.note_understood()
            if was_up != (was_up := self.is_up):
                self._asks, self._ask_at = 0, now + 1
                self._counts.clear()
                logger.log(
                    logging.INFO if was_up else logging.WARNING,
                    "%s the autopilot at %s",
                    "Hearing" if was_up else "Lost",
                    self.name,
                )
            if now >= beat_at:
                beat_at = now + 1
                if was_up or port.speaks_first:
                    self._send(port, self._heartbeat())
                if not was_up and now > started + 1:
                    port.note_silence()
            if was_up and now >= self._ask_at:
                self._ask_for_rates(port, now)
            if was_up and now >= self._text_at:
                self._send_text(port, now)
        for _ in range(_LAST_TEXTS * self.is_up):
            self._send_text(port, 0)

    def _take(self, messages: list[Any], now: float) -> bool:
        # Only a known message has a checksum that can be checked, so noise can pass for any other.
        known = [message for message in messages if message.get_msgId() in mavlink.mavlink_map]
        with self.changed:
            for message in known:
                kind, system = message.get_type(), message.get_srcSystem()
                self.fleet.take(message, now)
                if kind == "GLOBAL_POSITION_INT" or (kind == "HEARTBEAT" and is_autopilot(message)):
                    self.system = system if self.system is None else self.system
                    if system == self.system:
                        self._heard_at, self._autopilot = now, message.get_srcComponent()
                self._counts[kind] += system == self.system
            self.changed.notify_all()
        return bool(known)

    def _ask_for_rates(self, port: Port, now: float) -> None:
        """Only for what comes too rarely, so that no other program's stream is slowed."""
        seconds = _ASK_EVERY_S if self._asks else 1
        for kind, rate in _RATES_HZ.items() if self._asks < _MAX_ASKS else ():
            if self._counts[kind] < 0.7 * rate * seconds:
                wanted = getattr(mavlink, f"MAVLINK_MSG_ID_{kind}"), 1e6 / rate, 0, 0, 0, 0, 0
                command = self.system, self._autopilot, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, 0
                self._send(port, mavlink.MAVLink_command_long_message(*command, *wanted))
        self._counts.clear()
        self._asks, self._ask_at = self._asks + 1, now + _ASK_EVERY_S

    def _send_text(self, port: Port, now: float) -> None:
        with self.changed:
            text = self._texts.take() if self._texts else None
        if text:
            self._text_at = now + _TEXT_INTERVAL_S
            self._send(port, mavlink.MAVLink_statustext_message(mavlink.MAV_SEVERITY_NOTICE, text))

    def _heartbeat(self) -> Any:
        kind = mavlink.MAV_TYPE_ONBOARD_CONTROLLER
        return mavlink.MAVLink_heartbeat_message(kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE, 3)

    def _send(self, port: Port, message: Any) -> None:
        """As a part of the aircraft, since a ground station shows only its own vehicle's texts."""
        self._writer.srcSystem = self.system or 1
        port.write(message.pack(self._writer))
        self._writer.seq = (self._writer.seq + 1) % 256
