import logging
import socket
import threading
import time
import traceback
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import cv2
import pytest

from fixtures.clips import stamp_of, stamped, write_numbered
from fixtures.servers import PASSWORD, Camera, RtspServer, age_of, free_port, wait_until
from rsedge.errors import InputError
from rsedge.sources import open_source


@pytest.fixture
def server(tmp_path):
    with RtspServer(tmp_path) as server:
        yield server


def test_rtsp_resumes_at_a_new_size_after_its_server_was_killed(server, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    frames = []
    with server.camera((96, 160)), open_source(server.url) as source:
        consumer = threading.Thread(target=lambda: frames.extend(source))
        consumer.start()
        wait_until(lambda: len(frames) > 5)
        server.kill()
        wait_until(lambda: source.link == "reconnecting")
        time.sleep(0.1)
        before_outage = len(frames)
        time.sleep(0.7)
        assert len(frames) == before_outage, "a frame was invented"

        server.start()
        with server.camera((120, 200)):
            wait_until(lambda: len(frames) > before_outage + 5)
            assert (source.link, source.outages) == ("up", 1)
    consumer.join()

    assert {(frame.height, frame.width) for frame in frames[before_outage:]} == {(120, 200)}
    assert [frame.time for frame in frames] == sorted(frame.time for frame in frames)
    assert frames[before_outage].time - frames[before_outage - 1].time > 0.7
    assert "Lost rtsp://***@127.0.0.1" in caplog.text
    assert "is back after" in caplog.text
    assert "hunter2" not in caplog.text + "".join(capfd.readouterr()) + frames[0].source


def test_a_silent_link_is_noticed_and_close_does_not_wait_for_it(server):
    with server.camera(), open_source(server.url) as source:
        frames = iter(source)
        next(frames)
        waiting = threading.Thread(target=lambda: list(frames))
        waiting.start()
        server.freeze()

        wait_until(lambda: source.outages == 1, timeout_s=5)
        time.sleep(0.3)  # into its next attempt, which the server does not answer either
        started = time.monotonic()
        source.close()
        waiting.join()

        assert time.monotonic() - started < 1
        server.kill()


def test_a_slow_consumer_sees_fresh_frames_with_their_capture_time(server):
    with server.camera(), open_source(server.url) as source:
        ages, claimed_ages = [], []
        for frame in islice(source, 6):
            ages.append(age_of(frame.image))
            claimed_ages.append(time.time() - frame.captured_at)
            time.sleep(10 / 30)

    assert max(ages[1:]) < 0.5
    assert claimed_ages[1:] == pytest.approx(ages[1:], abs=0.3)
    assert source.dropped == frame.index - 5 > 15


def test_a_wrong_password_is_an_error_that_does_not_repeat_it(server):
    with server.camera(), pytest.raises(InputError, match="refused the login") as caught:
        next(iter(open_source(server.url.replace(PASSWORD, "hunter3"))))

    assert "hunter3" not in "".join(traceback.format_exception(caught.value.with_traceback(None)))


@pytest.mark.parametrize(
    ("scheme", "muxer", "settings"),
    [
        ("udp", "mpegts", {"klv": True}),
        ("rtp", "rtp_mpegts", {}),
        ("rtp", "rtp", {}),
        ("udp", "rtp", {"codec": "libx265"}),
    ],
)
def test_datagrams_are_recognised_whatever_they_carry(scheme, muxer, settings):
    port = free_port(socket.SOCK_DGRAM)
    sending_to = f"udp://127.0.0.1:{port}?pkt_size=1328" if "rtp" in muxer else f"udp://127.0.0.1:{port}?pkt_size=1316"
    with open_source(f"{scheme}://127.0.0.1:{port}") as source, Camera(sending_to, muxer, **settings):
        frames = list(islice(source, 5))

        assert (frames[-1].height, frames[-1].width) == (96, 160)
        assert age_of(frames[-1].image) < 5
        assert source.held_s > 1 / 35


def test_an_sdp_file_describes_a_stream(tmp_path):
    port = free_port(socket.SOCK_DGRAM)
    description = f"v=0\r\nc=IN IP4 127.0.0.1\r\nm=video {port} RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
    (tmp_path / "DRONE.SDP").write_text(description, encoding="utf-8-sig")

    with open_source(tmp_path / "DRONE.SDP") as source, Camera(f"udp://127.0.0.1:{port}?pkt_size=1200", "rtp"):
        assert age_of(next(iter(source)).image) < 5


def test_a_port_in_use_is_an_error():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"Cannot listen on .* in use"):
            next(iter(open_source(f"udp://127.0.0.1:{other.getsockname()[1]}")))


@pytest.fixture
def web_camera(tmp_path):
    """Serves `tmp_path`, and Motion JPEG at /live."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/live":
                return super().do_GET()
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            jpeg = cv2.imencode(".jpg", stamped(77))[1].tobytes()
            part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
            with suppress(ConnectionError):
                while self.wfile.write(part):
                    time.sleep(0.03)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{web.server_port}"
        web.shutdown()


def test_motion_jpeg_over_http_is_live(web_camera):
    with open_source(f"{web_camera}/live") as source:
        assert [stamp_of(frame.image) for frame in islice(source, 3)] == [77] * 3


def test_a_recording_over_http_is_refused_rather_than_thinned_out(web_camera, tmp_path):
    write_numbered(tmp_path / "a.mkv", 10)

    with pytest.raises(InputError, match="is a recording"):
        next(iter(open_source(f"{web_camera}/a.mkv")))


def test_a_device_that_is_no_camera_is_refused_by_video4linux():
    with pytest.raises(InputError, match="Cannot open /dev/null: Inappropriate ioctl"):
        next(iter(open_source("/dev/null")))
