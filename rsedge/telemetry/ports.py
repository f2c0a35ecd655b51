"""The wires and sockets over which an autopilot is reached."""

import re
import select
import socket
from contextlib import suppress
from typing import Protocol

from rsedge.errors import InputError, needs_extra

WAIT_S = 0.1
_BAUD_RATES = (57600, 921600, 115200, 460800, 230400, 500000, 1500000)  # the commonest first
_MAX_PEERS = 4
_ADDRESS = re.compile(r"(?P<kind>udp|udpin|udpout|tcp):(?://)?(?P<host>[^:]*):(?P<port>\d{1,5})", re.IGNORECASE)
_DEVICE = re.compile(r"(?P<path>.+?)(?:[:,](?P<baud>\d{4,7}))?")


class Port(Protocol):
    """A failure is an `OSError`."""

    speaks_first: bool  # the other end does not know of this one until it hears from it

    def read(self) -> bytes:
        """What comes within `WAIT_S`."""

    def write(self, packet: bytes) -> None:
        """It never waits."""

    def note_understood(self) -> None:
        """The last read held MAVLink."""

    def note_silence(self) -> None:
        """Nothing has been understood for a while."""

    def close(self) -> None: ...


def open_port(name: str) -> Port:
    if (address := _ADDRESS.fullmatch(name)) and int(address["port"]) < 2**16:
        kind, place = address["kind"].lower(), (address["host"] or "0.0.0.0", int(address["port"]))
        return _Tcp(place) if kind == "tcp" else _Udp(place, listens=kind != "udpout")
    if re.match(r"[a-zA-Z]+:", name) or not (device := _DEVICE.fullmatch(name)):
        raise InputError(
            f"{name} is not an autopilot's address. Write it as udpin:0.0.0.0:14550 or /dev/ttyTHS1:921600"
        )
    return _Serial(device["path"], (int(device["baud"]),) if device["baud"] else _BAUD_RATES)


class _Udp:
    """A listener answers those that have sent it MAVLink, and nobody else."""

    def __init__(self, place: tuple[str, int], *, listens: bool) -> None:
        self.speaks_first = not listens
        self._peers = [] if listens else [(socket.gethostbyname(place[0]), place[1])]
        self._sender: tuple[str, int] | None = None
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
            self._socket.settimeout(WAIT_S)
            if listens:
                self._socket.bind(place)
        except OSError:
            self._socket.close()
            raise

    def read(self) -> bytes:
        with suppress(TimeoutError):
            content, self._sender = self._socket.recvfrom(1 << 16)
            return content
        return b""

    def write(self, packet: bytes) -> None:
        for peer in self._peers:
            with suppress(OSError):  # the radio's route comes and goes
                self._socket.sendto(packet, peer)

    def note_understood(self) -> None:
        if self._sender and not self.speaks_first and self._sender not in self._peers:
            self._peers = [*self._peers[1 - _MAX_PEERS :], self._sender]

    def note_silence(self) -> None:
        pass

    def close(self) -> None:
        self._socket.close()


class _Tcp:
    speaks_first = True

    def __init__(self, place: tuple[str, int]) -> None:
        self._socket = socket.create_connection(place, timeout=2)
        self._socket.settimeout(WAIT_S)

    def read(self) -> bytes:
        try:
            content = self._socket.recv(1 << 16)
        except TimeoutError:
            return b""
        if not content:
            raise ConnectionError("the connection ended")
        return content

    def write(self, packet: bytes) -> None:
        self._socket.sendall(packet)

    def note_understood(self) -> None:
        pass

    def note_silence(self) -> None:
        pass

    def close(self) -> None:
        self._socket.close()


class _Serial:
    """It tries each of `rates` until one gives MAVLink, and sends nothing before that."""

    speaks_first = False

    def __init__(self, path: str, rates: tuple[int, ...]) -> None:
        with needs_extra("mavlink", "Reading a serial port"):
            import serial
        self._rates, self._tried = rates, 0
        self._is_understood = False
        try:
            self._port = serial.Serial(path, rates[0], timeout=0, write_timeout=0, exclusive=True)
        except ValueError as error:
            raise InputError(f"{path} cannot be set to that speed: {error}") from None

    def read(self) -> bytes:
        return bytes(self._port.read(1 << 12)) if select.select([self._port], [], [], WAIT_S)[0] else b""

    def write(self, packet: bytes) -> None:
        if select.select([], [self._port], [], 0)[1]:
            self._port.write(packet)

    def note_understood(self) -> None:
        self._is_understood = True

    def note_silence(self) -> None:
        if not self._is_understood:
            self._tried += 1
            with suppress(ValueError):  # not every port has every speed
                self._port.baudrate = self._rates[self._tried % len(self._rates)]

    def close(self) -> None:
        self._port.close()
