"""The downlink and the window, each against the real thing."""

import logging
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from itertools import count

import numpy as np
import pytest

from fixtures.servers import RtspServer, free_port, program, wait_until
from rsedge.errors import InputError
from rsedge.outputs.downlink import Downlink
from rsedge.outputs.drawing import class_colour
from rsedge.outputs.window import Window
from rsedge.sources import Source, open_source
from tests.outputs.results import result_with

BOX = 100, 100, 200, 160
HW = 240, 320


class IdleSource(Source):
    link = "up"

    def __iter__(self):
        return iter(())


@contextmanager
def fed(output, **fields):
    """Write 30 results a second in the background. Yields the times at which the writes returned."""
    stopping, times = threading.Event(), []

    def feed():
        for index in count():
            output.write(result_with([BOX], index=index, hw=HW, **fields))
            times.append(time.monotonic())
            if stopping.wait(1 / 30):
                return

    with closing(output):
        feeder = threading.Thread(target=feed)
        feeder.start()
        try:
            yield times
        finally:
            stopping.set()
            feeder.join()


def assert_annotated(image):
    assert image.shape == (*HW, 3)
    assert np.abs(image[130, 200].astype(int) - class_colour(1)[::-1]).max() < 64


@pytest.mark.parametrize("scheme", ["udp", "rtp"])
def test_a_ground_station_that_joins_late_gets_the_annotated_picture(scheme, caplog):
    caplog.set_level(logging.INFO)
    address = f"{scheme}://127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    with fed(Downlink(address)):
        wait_until(lambda: "Sending video" in caplog.text)
        with open_source(address) as station:
            assert_annotated(next(iter(station)).image)


def test_an_rtsp_downlink_waits_for_its_server_and_comes_back_after_it_dies(tmp_path, caplog, capfd):
    caplog.set_level(logging.INFO)
    program("mediamtx")
    server = RtspServer(tmp_path)
    with fed(Downlink(server.url)):
        for attempt in 1, 2:
            wait_until(lambda n=attempt: caplog.text.count("Cannot send") == n)
            with server:
                wait_until(lambda n=attempt: caplog.text.count("Sending video") == n)
                with open_source(server.url) as station:
                    assert_annotated(next(iter(station)).image)

    assert "hunter2" not in caplog.text + "".join(capfd.readouterr())


def test_a_server_that_never_answers_holds_nothing_up():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(30)
        with fed(Downlink(f"rtsp://127.0.0.1:{mute.getsockname()[1]}/live")) as times, mute.accept()[0] as caller:
            before = len(times)
            wait_until(lambda: len(times) > before + 10)

            caller.setblocking(False)
            assert caller.recv(4096).startswith(b"OPTIONS")
            with pytest.raises(BlockingIOError):  # it has not hung up, so those writes passed while it was stuck
                caller.recv(1)


@pytest.mark.parametrize("address", ["udp://127.0.0.1", "ftp://127.0.0.1:21/a", "rtsp:///live"])
def test_an_address_that_cannot_be_sent_to_is_refused(address):
    with pytest.raises(InputError, match="Cannot send to"):
        Downlink(address)


def test_the_window_shows_the_picture_until_q_is_pressed(monkeypatch):
    def xdotool(*words):
        return subprocess.run([program("xdotool"), *words], capture_output=True, text=True).stdout

    pytest.importorskip("tkinter")
    screen = subprocess.Popen([program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE)
    try:
        monkeypatch.setenv("DISPLAY", f":{int(screen.stdout.readline())}")
        closed = threading.Event()
        with fed(Window("rsedge: camera", closed.set)):
            wait_until(lambda: "320x240" in xdotool("search", "--name", "rsedge: camera", "getwindowgeometry"))
            xdotool("search", "--name", "rsedge: camera", "windowfocus", "--sync", "key", "--window", "0", "q")
            assert closed.wait(10)
    finally:
        screen.terminate()
        screen.communicate()


def test_without_a_display_the_window_is_refused(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)

    with pytest.raises(InputError, match=r"cannot open a window.*Use --serve"):
        Window("rsedge", lambda: None)
