"""The report, in a real browser that has no network."""

from dataclasses import replace

import numpy as np
import pytest

from rsedge import Pose, Runtime
from rsedge.app.job import Job
from rsedge.geo.pose import Camera
from rsedge.geo.view import CameraView
from rsedge.outputs.coverage import Coverage, mosaic
from rsedge.outputs.report import ReportOutput
from rsedge.sources import open_source
from rsedge.survey import Line, Survey, Zone
from tests.outputs.browser import as_phone, is_wider_than_the_phone, text_of
from tests.outputs.results import result_with, write_all
from tests.survey.strip import MODEL, NAME, Strip, runtime_of

HOSTILE = "</script><img id=injected src=x>"


def cells(browser, table):
    return [
        [cell.text for cell in row.find_elements("tag name", "td")]
        for row in browser.find_elements("css selector", f"#{table} tr")
    ][1:]


def cards(browser):
    return browser.find_elements("css selector", "#finds figure")


def test_a_flights_report_on_a_phone(browser, tmp_path):
    zones = [Zone(HOSTILE, [(0, -200), (160, -200), (160, 240), (0, 240)]), Line("gate", [(150, 0), (150, 120)])]
    with runtime_of(Runtime, MODEL) as runtime, open_source(Strip(tmp_path).video) as source:
        Job(source, [f"{tmp_path}/a.html"]).run(runtime, camera=Camera(fov=90), survey=Survey(zones=zones))
    as_phone(browser)

    browser.get((tmp_path / "a.html").as_uri())

    # 160 m across, by 120 m and the 78 m flown
    assert text_of(browser, "figures") == "6objects found3.17 hacovered78 mflown3.9 sof video"
    assert cells(browser, "classes") == [[NAME, "", "6", "100%"]]
    assert (cells(browser, "zones")[0][:2], cells(browser, "lines")) == ([HOSTILE, "4"], [["gate", "1", "0"]])
    assert len(browser.find_elements("css selector", "#charts > div")) == 4
    assert browser.execute_script("return [...document.images].filter((crop) => crop.naturalWidth).length") == 6
    assert not browser.find_elements("id", "injected") and not is_wider_than_the_phone(browser)
    assert str(tmp_path) not in (tmp_path / "a.html").read_text()

    [driving] = [card for card in cards(browser) if "km/h" in card.text]
    driving.click()
    browser.find_element("id", "map").click()  # its middle, where that find now is
    assert browser.find_element("id", "chosen").text == driving.text
    assert not browser.get_log("browser")


@pytest.mark.parametrize("objects", [0, 3000])
def test_a_picture_without_positions(browser, tmp_path, objects):
    corners = np.random.default_rng(0).uniform(0, 80, (objects, 2))
    write_all(ReportOutput(tmp_path / "a.html"), [result_with(np.hstack([corners, corners + 8]), still=True)])

    browser.get((tmp_path / "a.html").as_uri())

    assert text_of(browser, "figures") == f"{objects:,}objects found1picture"
    assert "no positions" in text_of(browser, "map-note") and "could not be placed" not in text_of(browser, "map-note")
    if objects:
        browser.find_element("id", "more").click()
        assert (len(cards(browser)), text_of(browser, "more")) == (84, "Show more (2,916 left)")
    assert not browser.get_log("browser")


def test_the_mosaic_has_north_at_the_top_whichever_way_the_camera_points():
    picture, coverage = np.zeros((100, 200, 3), np.uint8), Coverage()
    picture[:50, :100] = 255  # ahead and to the left, which is north-east
    view = CameraView(Pose(lat=50, lon=8, height=100, yaw=90, pitch=-90, fov=90), (100, 200))
    coverage.add(replace(result_with(pixels=picture, hw=(100, 200)), view=view))

    laid = mosaic(coverage.pieces, lambda image: image)

    assert laid["bounds"] == pytest.approx([-50, -100, 100, 200], abs=0.2)
    assert (laid["image"][[600, 1800]][:, [300, 900], 0] > 128).tolist() == [[False, True], [False, False]]
