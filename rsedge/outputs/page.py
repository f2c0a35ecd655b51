"""A web page with the live picture, the counts, the frame rate and the state of the link."""

import ipaddress
import logging
import socket
import socketserver
import threading
import time
from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import orjson

from rsedge.errors import InputError
from rsedge.outputs.drawing import annotated_image, class_colour
from rsedge.outputs.pictures import encode_image
from rsedge.outputs.result import Result
from rsedge.sources import Source

logger = logging.getLogger(__name__)

_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 8080
_MAX_SIDE, _JPEG_QUALITY = 1920, 80
_RATE_WINDOW_S = 2.0
_LONG_POLL_S = 1.0
_POLICY = "default-src 'self'; img-src blob: data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


class Page:
    """`write` only keeps the result. A picture is drawn when a viewer asks, so a slow one just sees fewer."""

    def __init__(self, address: str, source: Source) -> None:
        self._source = source
        self._changed = threading.Condition()
        self._result: Result | None = None
        self._arrivals: deque[float] = deque(maxlen=1024)
        self._encoding = threading.Lock()
        self._jpeg = -1, b""
        try:
            self._server = _Server(_host_and_port(address), self)
        except OSError as error:
            raise InputError(
                f"Cannot serve on {address}: {error.strerror}. Choose another, as in --serve 8081"
            ) from None
        threading.Thread(target=self._server.serve_forever, args=(0.1,), name="rsedge-page", daemon=True).start()
        host, port = self._server.socket.getsockname()[:2]
        self.url = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        audience = "" if self._server.is_private else ", with no login, to everyone who can reach that address"
        logger.info("Serving the live picture at %s%s", self.url, audience)

    def write(self, result: Result) -> None:
        with self._changed:
            self._result = result
            self._arrivals.append(time.monotonic())
            self._changed.notify_all()

    def close(self) -> None:
        self._server.is_closed = True
        self._server.shutdown()
        self._server.server_close()

    def status(self) -> dict[str, Any]:
        with self._changed:
            result, now = self._result, time.monotonic()
            recent = [arrival for arrival in self._arrivals if now - arrival < _RATE_WINDOW_S]
        counts = np.bincount(result.detections.class_ids) if result else np.empty(0, int)
        return {
            "source": self._source.name,
            "link": self._source.link,
            "frame": result and result.frame.index,
            "fps": round((len(recent) - 1) / (now - recent[0]), 1) if len(recent) > 1 else 0.0,
            "dropped": self._source.dropped,
            "truncated": bool(result and result.detections.truncated),
            "counts": [
                {"class": result.class_names[class_id], "count": int(counts[class_id]), "rgb": class_colour(class_id)}
                for class_id in np.flatnonzero(counts).tolist()
                if result
            ],
        }

    def picture(self, seen: str) -> tuple[int, bytes] | None:
        """The number and JPEG of a frame other than number `seen`, if one comes soon."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._result and str(self._result.frame.index) != seen, _LONG_POLL_S):
                return None
        with self._encoding:
            if (result := self._result) and result.frame.index != self._jpeg[0]:
                image = annotated_image(result, _MAX_SIDE)
                self._jpeg = result.frame.index, encode_image(image, ".jpg", _JPEG_QUALITY)
            return self._jpeg


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    is_closed = False

    def __init__(self, address: tuple[str, int], page: Page) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, _Handler)
        self.page = page
        self.is_private = ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback

    def handle_error(self, request: Any, client_address: Any) -> None:
        logger.debug("A viewer's request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    timeout = 10
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.server.is_closed:  # a browser's open connection outlives the listening socket
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
        # A web site can point its own name at 127.0.0.1, and would then be allowed to read the pictures.
        if self.server.is_private and not _names_loopback(self.headers.get("Host", "")):
            return self.send_error(HTTPStatus.FORBIDDEN, "Open this page as localhost or 127.0.0.1")
        path, _, query = self.path.partition("?")
        routes: dict[str, Callable[[], None]] = {
            "/": lambda: self._send("text/html; charset=utf-8", _asset("page.html")),
            "/page.js": lambda: self._send("text/javascript", _asset("page.js")),
            "/status.json": lambda: self._send("application/json", orjson.dumps(self.server.page.status())),
            "/frame.jpg": lambda: self._send_picture(query.removeprefix("seen=")),
        }
        routes.get(path, lambda: self.send_error(HTTPStatus.NOT_FOUND))()

    def log_message(self, format: str, *args: Any) -> None:
        """A line for every frame would bury the messages that matter."""

    def _send_picture(self, seen: str) -> None:
        if picture := self.server.page.picture(seen):
            self._send("image/jpeg", picture[1], {"X-Frame": str(picture[0])})
        else:
            self.send_response(HTTPStatus.NO_CONTENT)
            self.end_headers()

    def _send(self, content_type: str, content: bytes, extra: dict[str, str] | None = None) -> None:
        self.send_response(HTTPStatus.OK)
        headers = {
            "Content-Type": content_type,
            "Content-Length": str(len(content)),
            "Cache-Control": "no-store",
            "Content-Security-Policy": _POLICY,
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }
        for name, value in (headers | (extra or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


def _asset(name: str) -> bytes:
    return files("rsedge.outputs").joinpath(name).read_bytes()


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit("//" + (f":{address}" if address.isdecimal() else address.removeprefix("http://")))
        return parts.hostname or _DEFAULT_HOST, _DEFAULT_PORT if parts.port is None else parts.port
    except ValueError:
        raise InputError(f"--serve {address} is not an address. Give a port, or HOST:PORT as in 0.0.0.0:8080") from None


def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit("//" + host).hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
