"""pymavlink as an autopilot that flies `flight` in real time, over UDP or a pseudo-terminal."""

import os
import socket
import threading
import time
import tty
from contextlib import suppress

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from tests.sources.servers import free_port
from tests.telemetry.flight import messages_at


class Autopilot:
    """It sends `burst` twentieths of a second at a time, and keeps what it `received`."""

    def __init__(self, kind="udp", burst=1, lead_s=0, **options):
        if kind == "udp":
            self._socket, port = socket.socket(socket.AF_INET, socket.SOCK_DGRAM), free_port(socket.SOCK_DGRAM)
            self._socket.bind(("127.0.0.1", 0))
            self._socket.connect(("127.0.0.1", port))
            self._descriptors, self.address = [self._socket.detach()], f"udpin:127.0.0.1:{port}"
        else:
            self._descriptors = os.openpty()
            tty.setraw(self._descriptors[1])
            self.address = os.ttyname(self._descriptors[1])
        os.set_blocking(self._descriptors[0], False)
        self.received, self.is_silent = [], False
        self.started_at, self._first_tick = time.time() + lead_s, -20 * lead_s
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._fly, args=(burst, options), daemon=True)
        self._thread.start()

    def of_type(self, kind):
        return [message for message in self.received if message.get_type() == kind]

    def _fly(self, burst, options):
        reader, tick = mavlink.MAVLink(None), self._first_tick
        while True:
            packets = b"".join(b"".join(messages_at(each, **options)) for each in range(tick, tick + burst))
            tick += burst
            if self._stopping.wait(max(0, self.started_at + (tick - 1) / 20 - time.time())):
                return
            with suppress(OSError):  # nobody listens yet
                if not self.is_silent:
                    os.write(self._descriptors[0], packets)
                while True:
                    self.received += reader.parse_buffer(os.read(self._descriptors[0], 4096)) or []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._thread.join()
        for descriptor in self._descriptors:
            os.close(descriptor)
