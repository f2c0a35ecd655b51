"""The live page's web server."""

import ipaddress
import logging
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from typing import Any, Protocol
from urllib.parse import parse_qsl, urlsplit

import orjson

from rsedge.errors import InputError

logger = logging.getLogger(__name__)

_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 8080
_POLICY = "default-src 'self'; img-src blob: data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


class Content(Protocol):
    def status(self) -> dict[str, Any]: ...

    def finds(self) -> list[dict[str, Any]]: ...

    def picture(self, seen: str, side: str) -> tuple[bytes, dict[str, str]] | None: ...

    def set_paused(self, paused: bool) -> None: ...


class PageServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    is_closed = False

    def __init__(self, address: str, page: Content) -> None:
        host_and_port = _host_and_port(address)
        self.address_family = socket.AF_INET6 if ":" in host_and_port[0] else socket.AF_INET
        try:
            super().__init__(host_and_port, _Handler)
        except OSError as error:
            raise InputError(
                f"Cannot serve on {address}: {error.strerror}. Choose another, as in --serve 8081"
            ) from None
        self.page = page
        self.asked_at: float | None = None  # when a viewer last asked for something that it lacked
        host, port = self.socket.getsockname()[:2]
        self.is_private = ipaddress.ip_address(host).is_loopback
        self.url = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        threading.Thread(target=self.serve_forever, args=(0.1,), name="rsedge-page", daemon=True).start()

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self.shutdown()
            self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        logger.debug("A viewer's request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    protocol_version = "HTTP/1.1"
    timeout = 10
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        page, query = self.server.page, dict(parse_qsl(self.path.partition("?")[2]))
        if "idle" not in query:
            self.server.asked_at = time.monotonic()
        self._route(
            {
                "/": lambda: self._send("text/html; charset=utf-8", _asset("page.html")),
                "/page.js": lambda: self._send("text/javascript", _asset("page.js")),
                "/status.json": lambda: self._send("application/json", orjson.dumps(page.status())),
                "/finds.json": lambda: self._send("application/json", orjson.dumps(page.finds())),
                "/frame.jpg": lambda: self._send_picture(query.get("seen", ""), query.get("side", "")),
            }
        )

    def do_POST(self) -> None:
        self.close_connection = True  # a body is never read
        if "X-Rsedge" not in self.headers:  # another site's page cannot send this header
            return self.send_error(HTTPStatus.FORBIDDEN)
        self._route({"/pause": lambda: self._set_paused(True), "/play": lambda: self._set_paused(False)})

    def _route(self, routes: dict[str, Callable[[], None]]) -> None:
        if self.server.is_closed:  # a browser's open connection outlives the listening socket
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
        # A web site can point its own name at 127.0.0.1, and would then be allowed to read the pictures.
        if self.server.is_private and not _names_loopback(self.headers.get("Host", "")):
            return self.send_error(HTTPStatus.FORBIDDEN, "Open this page as localhost or 127.0.0.1")
        routes.get(self.path.partition("?")[0], lambda: self.send_error(HTTPStatus.NOT_FOUND))()

    def _set_paused(self, paused: bool) -> None:
        self.server.page.set_paused(paused)
        self._send("application/json", b"{}", {"Connection": "close"})

    def log_message(self, format: str, *args: Any) -> None:
        """A line for every frame would bury the messages that matter."""

    def _send_picture(self, seen: str, side: str) -> None:
        if picture := self.server.page.picture(seen, side):
            self._send("image/jpeg", *picture)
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
