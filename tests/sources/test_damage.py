"""Video with holes in it, from files and over a link."""

import socket
import threading
from contextlib import closing
from itertools import islice

import av
import numpy as np
import pytest

from fixtures.clips import stamp_of, stamped, write_video
from fixtures.servers import Camera, free_port, wait_until
from rsedge.sources import open_source, receiving

GOP, FRAMES = 10, 60
OPTIONS = {"g": str(GOP), "preset": "ultrafast", "tune": "zerolatency", "sc_threshold": "0"}
H265 = {"codec": "libx265", "options": OPTIONS | {"x265-params": "log-level=none:pools=none:open-gop=0"}}
H264 = {"options": OPTIONS}
FILES = {
    **{"a.ts": H264, "a.m2ts": H264, "a.mp4": H264, "a.mkv": H264, "a.flv": H264},
    **{"b.ts": H265, "b.mp4": H265, "b.mkv": H265, "a.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"}},
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    noise = np.random.default_rng(0).integers(0, 255, (FRAMES, 64, 160, 3), np.uint8)
    images = [np.vstack([stamped(number, (64, 160)), noise[number]]) for number in range(FRAMES)]
    return {name: write_video(folder / name, images, **settings) for name, settings in FILES.items()}


def with_hole(path, folder, first, last):
    """A copy that is zeroed from the middle of one frame to the middle of another."""
    with av.open(str(path)) as container:
        middles = [packet.pos + packet.size // 2 for packet in container.demux() if packet.size]
    start, end = middles[first], max(middles[last], middles[first] + 512)
    content = path.read_bytes()
    (folder / path.name).write_bytes(content[:start] + bytes(end - start) + content[end:])
    return folder / path.name


@pytest.mark.parametrize("name", FILES)
def test_a_whole_file_has_no_damage(whole, name):
    source = open_source(whole[name])

    assert [frame.damaged for frame in source] == [False] * FRAMES and source.problems == []


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("first", "last"), [(13, 44), (13, 13), (0, 4)], ids=["long", "sector", "at the start"])
def test_all_behind_a_hole_is_read_at_its_own_time_and_the_file_is_named(whole, tmp_path, name, first, last):
    source = open_source(with_hole(whole[name], tmp_path, first, last))

    good = [(stamp_of(frame.image), round(frame.time * 25)) for frame in source if not frame.damaged]

    numbers = [number for number, _ in good]
    assert {*range(first - 1), *range(last // GOP * GOP + GOP, FRAMES)} <= set(numbers)
    assert good == [(number, number) for number in numbers]
    assert not {*range(first + (first < last), last + 1 + (name != "a.avi"))} & set(numbers)
    [problem] = source.problems
    assert f"{name} is damaged" in problem


def test_damage_is_reported_although_the_run_ends_early(whole, tmp_path):
    source = open_source(with_hole(whole["a.mp4"], tmp_path, 3, 3))

    with closing(iter(source)) as frames:
        assert [frame.damaged for frame in islice(frames, 12)] == [False] * 3 + [True] * 7 + [False] * 2

    assert "is damaged" in source.problems[0]


class Relay:
    """Passes datagrams on to `port`, except those that `drops` picks."""

    def __init__(self, port, drops):
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.address = f"udp://127.0.0.1:{self._socket.getsockname()[1]}?pkt_size=1316"
        self._thread = threading.Thread(target=self._pass_on, args=(port, drops))
        self._thread.start()

    def _pass_on(self, port, drops):
        with self._socket:
            while packet := self._socket.recv(2000):
                if not drops(packet):
                    self._socket.sendto(packet, ("127.0.0.1", port))

    def close(self):
        self._socket.sendto(b"", self._socket.getsockname())
        self._thread.join()


@pytest.mark.parametrize(("muxer", "codec"), [("rtp", "libx264"), ("rtp", "libx265"), ("mpegts", "libx264")])
def test_live_frames_that_are_built_on_lost_packets_are_flagged_until_a_key_frame(muxer, codec):
    port, losing = free_port(socket.SOCK_DGRAM), threading.Event()
    chance = np.random.default_rng(0)
    with (
        open_source(f"udp://127.0.0.1:{port}") as source,
        closing(Relay(port, lambda packet: losing.is_set() and chance.random() < 0.2)) as relay,
        Camera(relay.address, muxer, codec=codec),
    ):
        frames = iter(source)
        assert not any(frame.damaged for frame in islice(frames, 5))
        losing.set()
        assert any(frame.damaged for frame in islice(frames, 100))
        losing.clear()
        assert not all(frame.damaged for frame in islice(frames, 100))


def test_rtp_without_parameter_sets_gets_a_message_that_names_them(caplog, monkeypatch):
    monkeypatch.setattr(receiving, "_EXPLAIN_AFTER_S", 0.1)
    port = free_port(socket.SOCK_DGRAM)
    with (
        open_source(f"rtp://127.0.0.1:{port}"),
        closing(Relay(port, lambda packet: packet[12] & 0x1F in (7, 8, 24))) as relay,
        Camera(relay.address, "rtp"),
    ):
        wait_until(lambda: "not the parameter sets (SPS and PPS)" in caplog.text)
