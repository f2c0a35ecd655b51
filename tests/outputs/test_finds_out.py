"""Finds to a real MQTT broker, and video only around them."""

import base64
import socket
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from fixtures.clips import read_video, stamp_of, stamped
from fixtures.servers import PASSWORD, Broker, certificate, free_port, wait_until
from rsedge.errors import InputError, RsedgeError
from rsedge.outputs import broker as publishing
from rsedge.outputs import mqtt
from rsedge.outputs.mqtt import MqttOutput
from rsedge.outputs.new_finds import NewFinds
from rsedge.outputs.video import VideoOutput
from tests.outputs.results import result_with, write_all
from tests.outputs.runs import run

BOX = (50, 42, 78, 62)


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as broker:
        yield broker


def seeing(*tracks, place=(47.5, 8.5), index=0):
    columns = {"track_ids": np.array(tracks, np.int64), "lat_lon": np.array([place] * len(tracks)).reshape(-1, 2)}
    return result_with([BOX] * len(tracks), index=index, pixels=np.roll(stamped(index), 64, axis=0), **columns)


def test_a_run_publishes_each_object_once_with_its_crop(desk, broker):
    messages = broker.subscribe()

    result = run("--source=clip.mp4", f"--out={broker.url}")

    wait_until(lambda: len(messages) == 12)
    assert sorted(each["track"] for each in messages) == list(range(1, 13))
    assert {"id", "class", "score", "box", "frame", "time", "source"} <= messages[0].keys()
    assert cv2.imdecode(np.frombuffer(base64.b64decode(messages[0]["crop"]), np.uint8), 1).shape == (32, 32, 3)
    assert result.exit_code == 0 and "hunter2" not in result.stderr


def test_finds_wait_while_the_broker_is_down(broker, monkeypatch, caplog):
    monkeypatch.setattr(publishing, "_SETTLE_S", 60)
    before, output = broker.subscribe(), MqttOutput(broker.url, live=True)
    output.write(seeing(1))
    wait_until(lambda: before)
    broker.kill()
    wait_until(lambda: "Finds wait" in caplog.text)

    for track in range(2, 40):
        output.write(seeing(track - 1, track))
    broker.start()
    after = broker.subscribe()
    wait_until(lambda: output._publisher._is_up)
    output._publisher._send_at = 0  # now that the subscriber is certain to be back
    output.write(seeing(40))
    output.close()

    wait_until(lambda: after and after[-1]["track"] == 40)
    assert [each["track"] for each in after if each["track"] > 1] == list(range(2, 41))
    assert (after[-1]["lat"], after[-1]["lon"], after[-1]["class"]) == (47.5, 8.5, "vehicle")


@pytest.mark.parametrize("fault", ["no broker", "wrong password"])
def test_finds_that_never_arrive_are_bounded_and_are_an_error(broker, monkeypatch, caplog, fault):
    monkeypatch.setattr(mqtt, "_PATIENCE_S", 0)
    monkeypatch.setattr(publishing, "MAX_WAITING_BYTES", 5000)
    url = f"mqtt://127.0.0.1:{free_port()}" if fault == "no broker" else broker.url.replace(PASSWORD, "hunter3")
    output = MqttOutput(url, live=True)
    wait_until(lambda: ("does not answer" if fault == "no broker" else "Not authorized") in caplog.text)

    with pytest.raises(RsedgeError, match="20 of 20 finds did not reach") as caught:
        write_all(output, [seeing(*range(20))])

    assert output._publisher._waiting_bytes <= 5000 and "hunter3" not in caplog.text + str(caught.value)


@pytest.fixture
def tls_broker(tmp_path, monkeypatch):
    authority = certificate(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    with Broker(tmp_path, certificate(tmp_path / "broker.pem", "IP:127.0.0.1", authority)) as broker:
        yield broker


def test_finds_go_over_tls_to_a_broker_whose_ca_is_trusted(tls_broker):
    messages = tls_broker.subscribe()

    write_all(MqttOutput(tls_broker.tls_url, live=True), [seeing(1, 2)])

    wait_until(lambda: len(messages) == 2)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("another CA", "SSL_CERT_FILE"), ("another name", "not valid for 'localhost'"), ("a plain port", "TLS")],
)
def test_a_tls_failure_sends_nothing_and_names_its_cause(tls_broker, tmp_path, monkeypatch, caplog, fault, cause):
    monkeypatch.setattr(mqtt, "_PATIENCE_S", 0)
    url = tls_broker.url.replace("mqtt:", "mqtts:") if fault == "a plain port" else tls_broker.tls_url
    if fault == "another CA":
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate(tmp_path / "other.pem")))
    output = MqttOutput(url.replace("127.0.0.1", "localhost") if fault == "another name" else url, live=True)
    wait_until(lambda: "Finds wait" in caplog.text)

    with pytest.raises(RsedgeError, match="1 of 1 finds did not reach") as caught:
        write_all(output, [seeing(1)])

    assert cause in caplog.text and cause in str(caught.value) and "hunter2" not in caplog.text + str(caught.value)


def test_a_broker_that_starts_late_and_refuses_the_login_is_reported_again(broker, caplog):
    broker.kill()
    output = MqttOutput(broker.url.replace(PASSWORD, "hunter3"), live=True)
    wait_until(lambda: "does not answer" in caplog.text)

    broker.start()

    wait_until(lambda: "Not authorized" in caplog.text, timeout_s=10)
    output.close()
    assert caplog.text.count("Finds wait") == 2


def test_a_run_ends_though_the_broker_takes_the_login_and_hangs_up_on_each_find(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "_PATIENCE_S", 1)
    with ThreadPoolExecutor(1) as pool, Broker(tmp_path, settings=["max_packet_size 200"]) as broker:
        ending = pool.submit(write_all, MqttOutput(broker.url, live=True), [seeing(1)])

        with pytest.raises(RsedgeError, match="1 of 1 finds did not reach"):
            ending.result(timeout=20)


def test_finds_that_the_access_list_forbids_are_an_error(tmp_path, caplog):
    (tmp_path / "access").write_text("user pilot\ntopic read drone/finds\n")

    with (
        Broker(tmp_path, settings=[f"acl_file {tmp_path / 'access'}"]) as broker,
        pytest.raises(RsedgeError, match=r"2 of 2 finds did not reach .*\(Not authorized\)"),
    ):
        write_all(MqttOutput(broker.url, live=False), [seeing(1, 2)])

    assert caplog.text.count("Check its access list") == 1


def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1(caplog):
    def serve():
        for level, code in ((5, 1), (4, 0)):  # CONNACK's 1 refuses the version
            connection = server.accept()[0]
            with connection:
                assert connection.recv(1024).partition(b"MQTT")[2][0] == level
                connection.sendall(bytes([0x20, 2, 0, code]))
                if not code:
                    published = connection.recv(1024).partition(b"finds")[2]
                    connection.sendall(b"\x40\x02" + published[:2])
                    connection.recv(1024)
        return published[2:]

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        server.settimeout(10)
        served = pool.submit(serve)
        publisher = publishing.Publisher(f"mqtt://127.0.0.1:{server.getsockname()[1]}")
        publisher.send(b"a car")

        assert (publisher.close(lambda: 10), served.result()) == (0, b"a car")
    assert "Cannot publish" not in caplog.text


@pytest.mark.parametrize(
    "place", ["/a", "127.0.0.1/a/#", "127.0.0.1/+", "127.0.0.1/a?qos=2", "127.0.0.1/a%01", "127.0..1/a"]
)
def test_a_wrong_address_is_refused(place):
    with pytest.raises(InputError, match="Cannot publish"):
        MqttOutput(f"mqtt://{place}", live=True)


def test_a_find_waits_a_moment_for_its_position():
    new, nowhere = NewFinds(), (np.nan, np.nan)
    results = [seeing(1, 2, -1, place=nowhere), seeing(1, index=10), seeing(1, index=20), seeing(1, index=30)]

    told = [[(each.track_id, one.frame.index) for one in new.update(r) for each in one.detections] for r in results]

    assert told == [[], [(1, 10)], [], [(2, 0)]]


def test_video_is_kept_only_around_finds(tmp_path):
    results = (seeing(*[7] * (n in (100, 101, 300)), -1, index=n) for n in range(400))

    write_all(VideoOutput(tmp_path / "a.mp4", 25, around_finds_s=1), results)

    times, images = zip(*read_video(tmp_path / "a.mp4"), strict=True)
    kept = [stamp_of(image[64:]) for image in images]
    assert {*range(75, 126), *range(275, 325)} <= {*kept} <= {*range(25, 127), *range(225, 327)}
    assert times == pytest.approx([n / 25 for n in range(len(kept))])


def test_without_finds_no_video_is_left(desk):
    assert run("--source=clip.mp4", "--conf=1", "--around-finds", "--out=a.mp4").exit_code == 0
    assert not (desk / "a.mp4").exists()
    assert "shortens a video" in run("--source=clip.mp4", "--around-finds=2", "--out=a.csv").stderr
