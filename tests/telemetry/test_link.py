"""A live autopilot."""

import socket
import time

import numpy as np
import pytest

from fixtures import flight, servers
from fixtures.autopilot import Autopilot
from fixtures.servers import free_port, wait_until
from rsedge import Stream
from rsedge.errors import InputError
from rsedge.geo.pose import Camera
from rsedge.telemetry import link
from rsedge.telemetry.status_texts import Sighting, StatusTexts
from tests.outputs.runs import lay_out, parsed, run


def positions_now(stream, autopilot, delay=0.0, mount=None):
    now = time.time()
    picture = flight.picture(now - delay - autopilot.started_at, mount=mount)
    return stream.process(picture, captured_at=now).detections.lat_lon


def is_placed(positions):
    return np.isfinite(positions).all()


@pytest.mark.parametrize(
    ("kind", "camera"), [("udp", Camera(delay=0.15)), ("serial", Camera(mount=(0, -90, 0)))], ids=["udp", "serial"]
)
def test_frames_are_placed_from_messages_that_come_in_bursts(blobs, kind, camera):
    with Autopilot(kind, burst=4) as autopilot, Stream(blobs, telemetry=autopilot.address, camera=camera) as stream:
        placed = []

        def has_enough():
            placed.extend(filter(is_placed, [positions_now(stream, autopilot, camera.delay or 0, camera.mount)]))
            return len(placed) >= 15

        wait_until(has_enough)

    assert np.median([flight.errors_m(positions).max() for positions in placed[5:]]) < 1


def test_a_silent_autopilot_gives_no_positions_until_it_is_back(blobs):
    with Autopilot() as autopilot, Stream(blobs, telemetry=autopilot.address) as stream:
        wait_until(lambda: is_placed(positions_now(stream, autopilot)))
        autopilot.is_silent = True
        time.sleep(0.5)
        assert np.isnan(positions_now(stream, autopilot)).all()

        autopilot.is_silent = False
        wait_until(lambda: is_placed(positions_now(stream, autopilot)))


def test_two_cameras_share_an_address_which_is_free_when_both_have_closed(blobs):
    port = free_port(socket.SOCK_DGRAM)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as other:
        with Stream(blobs, telemetry=f"udpin:127.0.0.1:{port}"):
            Stream(blobs, telemetry=f"udpin:127.0.0.1:{port}").close()
            with pytest.raises(OSError, match="in use"):
                other.bind(("127.0.0.1", port))

        other.bind(("127.0.0.1", port))
        with pytest.raises(InputError, match=r"Cannot open udpin.*in use"):
            Stream(blobs, telemetry=f"udpin:127.0.0.1:{port}")


def test_a_run_tells_the_pilot_of_finds_and_sends_nothing_else_but_requests_for_rates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(servers, "stamped", lambda number, hw: flight.picture(0, hw))
    monkeypatch.setattr(link, "_RATES_HZ", {"ATTITUDE": 1000, "GLOBAL_POSITION_INT": 0.001})
    lay_out(tmp_path)
    video = f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}"

    with Autopilot() as autopilot, servers.Camera(f"{video}?pkt_size=1316", "mpegts", (64, 96)):
        result = run("--source", video, "--telemetry", autopilot.address, "--max-frames=45", "--conf=0.05")
        wait_until(lambda: autopilot.of_type("STATUSTEXT"))

    assert any("lat" in found for record in parsed(result.stdout) for found in record["detections"])
    assert any("red" in message.text for message in autopilot.of_type("STATUSTEXT"))
    assert {message.get_type() for message in autopilot.received} == {"HEARTBEAT", "COMMAND_LONG", "STATUSTEXT"}
    commands = {(each.command, each.param1, each.param2) for each in autopilot.of_type("COMMAND_LONG")}
    assert commands == {(511, 30, 1000)}  # SET_MESSAGE_INTERVAL, for the one that is too rare
    assert {(each.get_srcSystem(), each.type) for each in autopilot.of_type("HEARTBEAT")} == {(1, 18)}  # no GCS


def test_the_zoom_level_is_asked_for():
    with Autopilot() as autopilot:
        opened = link.Link.acquire(autopilot.address)
        try:
            wait_until(lambda: 260 in [each.param1 for each in autopilot.of_type("COMMAND_LONG")])  # CAMERA_SETTINGS
        finally:
            opened.release()


def test_texts_wait_while_the_link_is_down_and_then_go_at_a_radios_pace(monkeypatch):
    monkeypatch.setattr(link, "_TEXT_INTERVAL_S", 0.2)
    with Autopilot() as autopilot:
        autopilot.is_silent, opened = True, link.Link.acquire(autopilot.address)
        for track in range(3):
            opened.announce(Sighting("person", track, None))
        began, autopilot.is_silent = time.monotonic(), False
        wait_until(lambda: len(autopilot.of_type("STATUSTEXT")) == 3)
        opened.release()

    assert time.monotonic() - began >= 0.4
    assert [each.text for each in autopilot.of_type("STATUSTEXT")] == ["person #0", "person #1", "person #2"]


def test_a_crowd_goes_in_one_text_and_no_text_is_too_long():
    texts, place = StatusTexts(), (-47.1234567, -108.5)
    for track in range(40):
        texts.add(Sighting("car", track, place))
    texts.add(Sighting("person", 41, place))
    texts.add(Sighting("é" * 40, 42, place))

    assert [texts.take().decode() for _ in range(3)] == [
        "40 x car, last -47.123457,-108.500000",
        "person #41 -47.123457,-108.500000",
        "é" * 11 + " #42 -47.123457,-108.500000",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--telemetry=udpin:127.0.0.1:0"], "clip.mp4 is a recording"),
        (["--telemetry=udpin:14550"], "not an autopilot's address"),
        (["--telemetry=/dev/ttyNONE9"], "Cannot open /dev/ttyNONE9"),
        (["--mount=0,-90,0"], "--mount needs an autopilot"),
        (["--mount=0,-90"], "a yaw, a pitch and a roll"),
        (["--video-start=2026-09-21T14:13:20"], "with its zone"),
    ],
)
def test_mistakes_get_one_error(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path)

    result = run("--source=clip.mp4", *words)

    assert result.exit_code and message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(("scheme", "kind"), [("udpout", socket.SOCK_DGRAM), ("tcp", socket.SOCK_STREAM)])
def test_an_autopilot_that_listens_is_greeted_and_then_heard(scheme, kind):
    with socket.socket(socket.AF_INET, kind) as server:
        server.settimeout(30)
        server.bind(("127.0.0.1", 0))
        opened = link.Link.acquire(f"{scheme}:127.0.0.1:{server.getsockname()[1]}")
        if scheme == "tcp":
            server.listen()  # only now, so that the first attempt has failed
        else:
            server.connect(server.recvfrom(300)[1])
        with server.accept()[0] if scheme == "tcp" else server.dup() as connection:
            connection.send(b"".join(flight.messages_at(0)))
            wait_until(lambda: opened.system == 1)
            opened.release()
