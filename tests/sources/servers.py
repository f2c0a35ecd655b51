"""Real servers and cameras on loopback."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import av
import pytest
from paho.mqtt import client as mqtt

from tests.sources.clips import BITS, add_video, encode, stamp_of, stamped

PASSWORD = "hunter2@n!ght"
_PROGRAMS = Path(__file__).parents[2] / ".tools" / "servers" / "bin"


def program(name):
    found = shutil.which(name, path=f"{_PROGRAMS}{os.pathsep}{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return found or pytest.skip(f"{name} is not installed; .ci/install-programs installs it")


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_s=30):
    """Return what `condition` gives as soon as that is true."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def age_of(image):
    """Seconds since a `Camera` made this picture."""
    return (_clock_ms() - stamp_of(image)) % (1 << BITS) / 1000


def _clock_ms():
    return round(time.monotonic() * 1000)


class RtspServer:
    """MediaMTX, speaking only RTSP over TCP, and only to a user with the password."""

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"rtsp://pilot:{PASSWORD}@127.0.0.1:{self.port}/live"
        self.escaped_url = self.url.replace("@n", "%40n")
        user = {"user": "pilot", "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [user],
            "paths": {"all_others": {}},
        }
        self._settings = folder / "mediamtx.yml"
        self._settings.write_text(json.dumps(settings))
        self._process = None

    def start(self):
        self._process = subprocess.Popen([program("mediamtx"), self._settings], cwd=self._settings.parent)
        wait_until(lambda: is_listening(self.port))

    def freeze(self):
        """Its sockets stay open and fall silent, as they do when a radio link fades."""
        self._process.send_signal(signal.SIGSTOP)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def camera(self, hw=(96, 160), **settings):
        return Camera(self.escaped_url, "rtsp", hw, {"rtsp_transport": "tcp", "timeout": "2000000"}, **settings)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()


class Camera:
    """Sends 30 frames a second, each stamped with the time at which it was made."""

    def __init__(self, address, muxer, hw=(96, 160), options=None, *, codec="libx264", klv=False):
        self._container = av.open(address, "w", format=muxer, container_options=options or {})
        self._klv = self._container.add_data_stream("klv") if klv else None
        tuning = {"g": "15", "x265-params": "log-level=none:pools=none"}
        tuning |= {"deadline": "realtime"} if codec == "libvpx" else {"tune": "zerolatency", "preset": "ultrafast"}
        self._stream = add_video(self._container, hw, codec=codec, options=tuning, rate=30)
        self._container.start_encoding()
        self._hw = hw
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()

    def _send(self):
        start = _clock_ms()
        with suppress(av.FFmpegError), self._container:
            while not self._stopping.wait(1 / 30):
                now = _clock_ms()
                self._container.mux(encode(self._stream, stamped(now, self._hw), now - start))
                if self._klv:
                    self._container.mux(klv_packet(self._klv, now - start))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._thread.join()


def klv_packet(stream, milliseconds):
    packet = av.Packet(bytes.fromhex("060e2b34020b01010e01030101000000") + b"\x03\x41\x01\x0b")
    packet.stream, packet.time_base = stream, stream.time_base
    packet.pts = packet.dts = round(milliseconds / 1000 / stream.time_base)
    return packet


class Broker:
    """Mosquitto, for a user with the password. `subscribe` gives a list that the messages then join."""

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"mqtt://pilot:{PASSWORD}@127.0.0.1:{self.port}/drone/finds"
        passwords, self._settings = folder / "passwords", folder / "mosquitto.conf"
        subprocess.run([program("mosquitto_passwd"), "-c", "-b", passwords, "pilot", PASSWORD], check=True)
        settings = f"listener {self.port} 127.0.0.1", f"password_file {passwords}", f"user {getpass.getuser()}"
        self._settings.write_text("\n".join([*settings, "log_dest none", ""]))
        self._clients = []

    def start(self):
        self._process = subprocess.Popen([program("mosquitto"), "-c", self._settings])
        wait_until(lambda: is_listening(self.port))

    def kill(self):
        self._process.kill()
        self._process.wait()

    def subscribe(self):
        messages, subscribed = [], threading.Event()
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.username_pw_set("pilot", PASSWORD)
        client.on_connect = lambda *details: client.subscribe("drone/finds", qos=1)
        client.on_subscribe = lambda *details: subscribed.set()
        client.on_message = lambda client, data, message: messages.append(json.loads(message.payload))
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self._clients.append(client)
        wait_until(subscribed.is_set)
        return messages

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        for client in self._clients:
            client.disconnect()
        self.kill()
