"""The live page's states, in a real browser."""

import json
import socket
import threading
import time
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit
from urllib.request import urlopen

import cv2
import numpy as np
import pytest

from fixtures.servers import free_port, wait_until
from rsedge import Runtime
from rsedge.app.job import Job
from rsedge.errors import InputError
from rsedge.geo.pose import Camera
from rsedge.outputs.page import Page
from rsedge.sources import open_source
from rsedge.survey import Line, Survey, Zone
from tests.outputs.browser import as_phone, is_wider_than_the_phone, text_of
from tests.outputs.results import result_with
from tests.outputs.test_viewers import HW, IdleSource, fed
from tests.survey.strip import FPS, FRAMES, MODEL, NAME, Strip, runtime_of


def wait_for_state(browser, state):
    wait_until(lambda: text_of(browser, "link") == state)


def picture_width(browser):
    return browser.execute_script("return document.images[0].naturalWidth")


def test_a_browser_shows_the_picture_counts_rate_and_link(browser):
    name = "<b id=injected>车</b>"
    source = IdleSource("rtsp://pilot:hunter2@camera/<i id=injected>")
    page = Page("0", source)
    with fed(page, names=(name,)):
        browser.get(page.url)
        wait_until(lambda: browser.execute_script("return document.images[0].naturalWidth") == HW[1])
        first = browser.execute_script("return document.images[0].src")
        wait_until(lambda: browser.execute_script("return document.images[0].src") != first)
        wait_until(lambda: float(text_of(browser, "fps")) > 0)
        wait_for_state(browser, "live")
        assert text_of(browser, "counts") == f"{name}: 1"
        assert text_of(browser, "source") == "rtsp://***@camera/<i id=injected>"
        assert browser.execute_script("return document.getElementById('injected')") is None

        source.link, source.dropped = "reconnecting", 12
        wait_until(lambda: (text_of(browser, "link"), text_of(browser, "dropped")) == ("reconnecting", "12"))
    wait_until(lambda: text_of(browser, "link") == "rsedge is not answering")


def test_the_page_is_for_this_machine_only_and_outlasts_a_viewer_that_never_reads():
    def status_of(path, host, method="GET"):
        with closing(HTTPConnection(address.hostname, address.port)) as connection:
            connection.request(method, path, headers={"Host": host})
            return connection.getresponse().status

    page = Page("0", IdleSource("camera"))
    address = urlsplit(page.url)
    with fed(page), socket.create_connection((address.hostname, address.port)) as asleep:
        asleep.sendall(b"GET /frame.jpg HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2000)

        assert address.hostname == "127.0.0.1"
        assert status_of("/frame.jpg", address.netloc) == 200
        assert status_of("/frame.jpg", "elsewhere.example") == 403
        assert status_of("/pause", "localhost", "POST") == 403
        assert status_of("/page.py", "localhost") == 404
        with pytest.raises(InputError, match="in use"):
            Page(address.netloc, IdleSource("camera"))


def test_a_frozen_picture_is_not_live_and_another_run_does_not_show_it(browser):
    port = str(free_port())
    with closing(Page(port, IdleSource("first"))) as page:
        browser.get(page.url)
        wait_for_state(browser, "starting")
        page.write(result_with(hw=HW))
        wait_until(lambda: picture_width(browser) == HW[1])
        wait_for_state(browser, "stalled")

    with closing(Page(port, IdleSource("second"))) as page:
        wait_for_state(browser, "starting")
        assert (text_of(browser, "source"), picture_width(browser)) == ("second", 0)
        page.write(result_with(hw=(100, 200)))  # its frame has the same number
        wait_until(lambda: picture_width(browser) == 200)


def test_a_weak_link_gets_smaller_pictures_and_one_that_carries_none_is_not_live(browser):
    grain = cv2.resize(np.random.default_rng(0).integers(0, 256, (90, 160, 3), np.uint8), (1280, 720))
    with closing(Page("0", IdleSource("camera"))) as page:
        write = page.write
        page.write = lambda result: write(
            replace(result, frame=replace(result.frame, width=1280, height=720, pixels=grain))
        )
        with fed(page):
            browser.get(page.url)
            wait_until(lambda: picture_width(browser) >= 640)

            browser.set_network_conditions(latency=50, throughput=300_000 // 8)
            wait_until(lambda: 0 < picture_width(browser) <= 480)
            wait_for_state(browser, "live")

            browser.execute_cdp_cmd("Network.enable", {})
            browser.execute_cdp_cmd("Network.setBlockedURLs", {"urls": ["*frame.jpg*"]})
            wait_for_state(browser, "weak link")


def test_a_clip_plays_at_its_own_speed_pauses_and_keeps_its_totals(browser, tmp_path):
    def status():
        with urlopen(f"http://127.0.0.1:{port}/status.json") as answer:
            return json.load(answer)

    def play():
        job.run(runtime, camera=Camera(fov=90), survey=Survey(zones=[zone, Line("gate", [(150, 0), (150, 120)])]))
        job.linger(until_stopped=True)

    zone, port = Zone("<i>west</i>", [(0, -200), (160, -200), (160, 240), (0, 240)]), free_port()
    as_phone(browser)
    with runtime_of(Runtime, MODEL) as runtime, open_source(Strip(tmp_path).video) as source:
        job = Job(source, [], serve=str(port))
        (player := threading.Thread(target=play)).start()
        try:
            wait_until(lambda: job._page)
            job._page.set_paused(True)  # so that a slow browser misses nothing
            browser.get(job._page.url)
            wait_for_state(browser, "paused")
            held = status()["frame"]
            time.sleep(0.4)
            assert status()["frame"] in (held, 0) and text_of(browser, "pause") == "Play"
            resumed = time.monotonic()
            browser.find_element("id", "pause").click()
            wait_for_state(browser, "finished")
            assert time.monotonic() - resumed > 0.8 * (FRAMES - (held or 0)) / FPS - 0.2
            wait_until(lambda: f"{NAME} #6" in text_of(browser, "finds"))
            assert status()["state"] == "finished"
        finally:
            job.stop()
            player.join()

    time.sleep(1)
    shown = [text_of(browser, each) for each in ("link", "seen", "zones", "lines")]
    assert shown == ["finished", f"{NAME}: 6", "<i>west</i>14", "gate10"]
    assert picture_width(browser) == 320 and not is_wider_than_the_phone(browser)


def test_a_finished_page_that_nobody_opens_lets_the_run_end(monkeypatch):
    monkeypatch.setattr("rsedge.outputs.page._LINGER_UNSEEN_S", 0.2)
    with closing(Page("0", IdleSource("clip"))) as page:
        page.finish()
        began = time.monotonic()
        page.linger(lambda: False, until_stopped=False)

    assert 0.1 < time.monotonic() - began < 25
