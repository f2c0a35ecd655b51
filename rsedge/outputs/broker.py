"""Messages to an MQTT broker, which wait in memory for as long as it cannot be reached."""

import logging
import math
import socket
import ssl
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from rsedge.errors import InputError
from rsedge.sources.names import normalized, public_name

logger = logging.getLogger(__name__)

MAX_WAITING_BYTES = 64 * 2**20
_DEFAULT_TOPIC = "rsedge/finds"
_IN_FLIGHT = 16
_KEEP_ALIVE_S = 10
_NAME_MISMATCHES = (62, 64)  # OpenSSL's codes for a certificate of another host name, or another IP address
_SETTLE_S = 3.0  # a broker that has restarted drops what is sent before its subscribers are back


class BrokerAddress(NamedTuple):
    host: str
    port: int
    topic: str
    tls: bool
    login: tuple[str, str | None] | None
    kbit_s: float | None

    @classmethod
    def parse(cls, address: str) -> "BrokerAddress":
        parts = urlsplit(normalized(address))
        topic, tls, query = (
            unquote(parts.path[1:]) or _DEFAULT_TOPIC,
            parts.scheme == "mqtts",
            dict(parse_qsl(parts.query)),
        )
        rate = query.pop("kbps", None)
        is_rate = rate is None or (rate.isdecimal() and int(rate) > 0)
        is_topic = topic.isprintable() and not set("+#") & set(topic) and "#" not in address.rpartition("@")[2]
        if not parts.hostname or not _is_host(parts.hostname) or query or not is_rate or not is_topic:
            raise InputError(
                f"Cannot publish to {public_name(address)}. Write mqtt://host/topic, with no + or # in the topic, "
                "and at most ?kbps=N after it"
            )
        login = (unquote(parts.username), parts.password and unquote(parts.password)) if parts.username else None
        return cls(
            parts.hostname, parts.port or (8883 if tls else 1883), topic, tls, login, int(rate) if rate else None
        )


class Publisher:
    """Each message arrives at least once (QoS 1), in order. `send` never waits."""

    def __init__(self, address: str, default_kbit_s: float = math.inf) -> None:
        self.name = public_name(address)
        self._address = place = BrokerAddress.parse(address)
        self._bytes_per_s = (place.kbit_s or default_kbit_s) * 125
        self._changed = threading.Condition()
        self._waiting: deque[bytes] = deque()
        self._waiting_bytes = self._unconfirmed = self._confirmed = self._dropped = 0
        self._send_at = 0.0
        self._is_up: bool | None = None
        self.has_connected = self._closed = False
        self.failures: list[str] = []  # the distinct causes of the latest outage
        self.refusal: str | None = None  # the latest reason that the broker gave for dropping a message
        self._in_flight = _IN_FLIGHT
        self._connect(MQTTProtocolVersion.MQTTv5)  # earlier versions confirm a message that the broker drops
        threading.Thread(target=self._publish_waiting, name="rsedge-mqtt", daemon=True).start()

    def send(self, message: bytes) -> None:
        with self._changed:
            self._waiting.append(message)
            self._waiting_bytes += len(message)
            while self._waiting_bytes > MAX_WAITING_BYTES:
                self._waiting_bytes -= len(self._waiting.popleft())
                self._dropped += 1
            self._changed.notify_all()

    def wait_for_room(self) -> None:
        """For a source that can wait, while the broker is taking messages."""
        with self._changed:
            self._changed.wait_for(lambda: not self._is_up or self._waiting_bytes < MAX_WAITING_BYTES / 2)

    def close(self, patience_s: Callable[[], float]) -> int:
        """Send the rest, until none has been confirmed for `patience_s()`. Gives the number that did not arrive."""
        with self._changed:
            confirmed, since = self._confirmed, max(time.monotonic(), self._send_at)
            while self._waiting or self._unconfirmed:
                if confirmed != self._confirmed:
                    confirmed, since = self._confirmed, max(time.monotonic(), self._send_at)
                # Only one reconnection earns more time: a broker may take the login and hang up, over and over.
                if time.monotonic() - max(since, min(self._send_at, since + _SETTLE_S)) > patience_s():
                    break
                self._changed.wait(0.1)
            self._closed = True
            self._changed.notify_all()
            lost = len(self._waiting) + self._unconfirmed + self._dropped
        self._client.disconnect()  # its thread then ends, though an attempt to connect may take seconds to fail
        return lost

    def _connect(self, protocol: MQTTProtocolVersion) -> None:
        place = self._address
        self._client = client = Client(CallbackAPIVersion.VERSION2, f"rsedge{uuid.uuid4().hex[:16]}", protocol=protocol)
        if place.login:
            client.username_pw_set(*place.login)
        if place.tls:
            client.tls_set()
        client.on_connect, client.on_publish = self._on_connect, self._on_publish
        client.on_disconnect = self._on_disconnect
        # paho passes no error, but calls this from the block that caught it.
        client.on_connect_fail = lambda *details: self._on_down(_cause_of(sys.exc_info()[1], place.tls))
        client.reconnect_delay_set(1, 2)
        client.connect_async(place.host, place.port, _KEEP_ALIVE_S)
        client.loop_start()

    def _publish_waiting(self) -> None:
        while (message := self._next_due()) is not None:
            self._client.publish(self._address.topic, message, qos=1)  # paho sends it again after a reconnection

    def _next_due(self) -> bytes | None:
        with self._changed:
            while not self._closed:
                is_ready = self._is_up and self._waiting and self._unconfirmed < self._in_flight
                if is_ready and (now := time.monotonic()) >= self._send_at:
                    message = self._waiting.popleft()
                    self._waiting_bytes -= len(message)
                    self._unconfirmed += 1
                    self._send_at = now + len(message) / self._bytes_per_s
                    return message
                self._changed.wait(self._send_at - time.monotonic() if is_ready else None)
        return None

    def _on_connect(self, client: Client, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        is_older = reason == "Unsupported protocol version" and client.protocol == MQTTProtocolVersion.MQTTv5
        with self._changed:
            if is_older and not (self.has_connected or self._closed):
                client.on_disconnect = None
                client.disconnect()
                return self._connect(MQTTProtocolVersion.MQTTv311)
        if reason.is_failure:
            return self._on_down(f"it refuses: {reason}")
        logger.info("Publishing finds to %s", self.name)
        with self._changed:
            self._in_flight = min(_IN_FLIGHT, getattr(properties, "ReceiveMaximum", _IN_FLIGHT))  # paho ignores it
            if self._is_up is False:
                self._send_at = time.monotonic() + _SETTLE_S
            self._is_up = self.has_connected = True
            self._changed.notify_all()

    def _on_disconnect(self, *details: Any) -> None:
        if self._is_up is not False:  # a refusal, which says more, is followed by this
            self._on_down("the connection ended")

    def _on_down(self, reason: str) -> None:
        with self._changed:
            if self._closed:
                return
            known = [] if self._is_up else self.failures
            self._is_up, self.failures = False, [*(each for each in known if each != reason), reason]
            self._changed.notify_all()
        if reason not in known:
            logger.warning("Cannot publish to %s (%s). Finds wait, and the attempts go on", self.name, reason)

    def _on_publish(self, client: Client, data: Any, message_id: int, reason: Any, properties: Any) -> None:
        if reason.is_failure and self.refusal != str(reason):
            self.refusal = str(reason)
            logger.warning("%s drops finds (%s). Check its access list for this topic", self.name, reason)
        with self._changed:
            self._dropped += reason.is_failure
            self._unconfirmed -= 1
            self._confirmed += 1
            self.failures = []
            self._changed.notify_all()


def _is_host(name: str) -> bool:
    try:
        return bool(name.encode("idna"))
    except UnicodeError:  # raised by a look-up in paho's thread, it would end the attempts
        return False


def _cause_of(error: BaseException | None, tls: bool) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        fix = "Check the clock, or give the CA's certificate as SSL_CERT_FILE"
        if error.verify_code in _NAME_MISMATCHES:
            fix = "Use a name that the certificate lists"
        return f"its certificate is refused: {error.verify_message.rstrip('.')}. {fix}"
    if isinstance(error, ssl.SSLError) or (tls and isinstance(error, ConnectionResetError)):
        return "the TLS handshake failed. A port without TLS needs mqtt://"
    return "its name is not known" if isinstance(error, socket.gaierror) else "it does not answer"
