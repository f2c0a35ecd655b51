"""From files to a map, through the command line and the Python API. Only the network is stood in for."""

import json
import signal
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
from click.testing import CliRunner

import rsedge
from fixtures.geotags import HOVER, WGS84, expected_lat_lon, metres_between, write_photo, write_subtitles
from fixtures.tiffs import write_tiff
from rsedge.backends.devices import Backends
from rsedge.cli import main
from rsedge.imaging.images import read_image
from rsedge.model import Model, ModelInfo
from tests.ops.painted import BlobBackend, paint

MODEL = Model(Path("blobs.onnx"), ModelInfo(("blob",), imgsz=320, stride=32), b"")
VIDEO_HW, FPS, SECONDS = (240, 320), 10, 4
METRES_A_PIXEL, PIXELS_A_FRAME = 0.5, 4  # from 80 m, with 90 degrees across 320 pixels
PARKED = [(40 + 55 * index, 380 - 80 * index) for index in range(5)]  # on a strip of ground 400 pixels long


@pytest.fixture
def backend(monkeypatch):
    blobs = BlobBackend()
    monkeypatch.setattr("rsedge.runtime.runtime.model_for", lambda *_: MODEL)
    monkeypatch.setattr("rsedge.runtime.runtime.open_backends", lambda *_: Backends(blobs, blobs))
    return blobs


@pytest.fixture
def run(backend, tmp_path):
    def invoke(source, *options):
        return CliRunner().invoke(main, ["run", "--source", str(source), "--out", f"{tmp_path}/map.geojson", *options])

    return invoke


def mapped(tmp_path):
    features = json.loads((tmp_path / "map.geojson").read_text())["features"]
    return sorted(feature["geometry"]["coordinates"][::-1] for feature in features)


@pytest.fixture
def flight(tmp_path):
    """A video that looks straight down while it flies north over five objects, and where those are."""
    ground = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 120, (400, 320, 3), np.uint8), (0, 0), 1)
    for x, y in PARKED:
        ground[y - 8 : y + 8, x - 8 : x + 8, 1] = 255
    writer = cv2.VideoWriter(str(tmp_path / "DJI_0001.avi"), cv2.VideoWriter.fourcc(*"MJPG"), FPS, VIDEO_HW[::-1])
    for index in range(FPS * SECONDS):
        writer.write(ground[160 - PIXELS_A_FRAME * index :][:240])
    writer.release()
    start = HOVER | {"yaw": 0, "pitch": -90}
    speed = METRES_A_PIXEL * PIXELS_A_FRAME * FPS
    path = [start | {"lat": WGS84.fwd(start["lon"], start["lat"], 0, speed * s)[1]} for s in range(SECONDS + 1)]
    write_subtitles(tmp_path / "DJI_0001.SRT", "gimbal", path)
    return tmp_path / "DJI_0001.avi", sorted(
        expected_lat_lon((x, y - 160), VIDEO_HW, **start, fov=90) for x, y in PARKED
    )


def test_a_video_and_the_subtitles_beside_it_map_each_object_once(run, flight, tmp_path):
    video, expected = flight

    result = run(video, "--fov", "90")

    assert result.exit_code == 0, result.output
    assert all(metres_between(a, b) < 0.5 for a, b in zip(mapped(tmp_path), expected, strict=True))


def test_the_map_is_complete_after_ctrl_c(run, flight, backend, tmp_path, monkeypatch):
    detect = backend.detect

    def interrupt_once(*arguments):
        if len(backend.layouts) == 15:
            monkeypatch.setattr(backend, "detect", detect)
            signal.raise_signal(signal.SIGINT)
        return detect(*arguments)

    monkeypatch.setattr(backend, "concurrency", 1)
    monkeypatch.setattr(backend, "detect", interrupt_once)

    result = run(flight[0], "--fov", "90", "--out", f"{tmp_path}/frames.jsonl")

    frames = [json.loads(line) for line in (tmp_path / "frames.jsonl").read_text().splitlines()]
    tracks = {found["track"] for frame in frames for found in frame["detections"]} - {None}
    assert result.exit_code == 130 and len(frames) < FPS * SECONDS
    assert len(mapped(tmp_path)) == len(tracks) >= 3


@pytest.mark.parametrize("named", [False, True])
def test_a_missing_field_of_view_is_named_and_no_map_is_written(run, flight, tmp_path, named):
    result = run(flight[0], *(["--telemetry", f"{tmp_path}/DJI_0001.SRT"] if named else []))

    assert result.exit_code == 1
    assert "give no field of view. Supply --fov." in result.output
    assert not (tmp_path / "map.geojson").exists()


def test_a_large_oblique_photo_is_tiled_and_mapped(run, tmp_path):
    hw, box = (900, 1200), (700, 500, 706, 506)
    photo = write_photo(tmp_path / "DJI_0002.JPG", paint(hw, [box]), HOVER)

    result = run(photo)

    [found] = mapped(tmp_path)
    assert metres_between(found, expected_lat_lon((703, 503), hw, **HOVER, fov=71.59)) < 0.1
    assert "tiles" in result.output and "--no-tile" in result.output
    assert run(photo, "--no-tile").exit_code == 0 and mapped(tmp_path) == []


def test_the_bands_option_chooses_what_a_geotiff_shows(run, tmp_path):
    counts = np.full((200, 200, 5), 300, np.uint16)
    counts[50:60, 100:110, 4] = 2000
    transform = rasterio.Affine(1e-5, 0, 149, 0, -1e-5, -20)
    scene = write_tiff(tmp_path / "scene.TIF", counts, crs="EPSG:4326", transform=transform)

    assert run(scene).exit_code == 0 and mapped(tmp_path) == []
    assert run(scene, "--bands", "5,2,1").exit_code == 0 and mapped(tmp_path) == [[-20.00055, 149.00105]]
    assert "has 5 band(s)" in run(scene, "--bands", "6").output


@pytest.mark.parametrize("count", [1, 3, 4])
def test_training_and_inference_see_the_same_16_bit_pixels(backend, tmp_path, count):
    counts = np.random.default_rng(0).integers(100, 2048, (8, 10, count), np.uint16)
    tiff = write_tiff(tmp_path / "a.tif", counts)
    cv2.imwrite(str(tmp_path / "a.png"), counts[..., 2::-1])

    with rsedge.Runtime() as runtime:
        [result] = runtime.stream(tiff)

    assert np.array_equal(result.image, read_image(tiff))
    assert np.array_equal(result.image, read_image(tmp_path / "a.png"))
    assert 100 < result.image.mean() < 155


def test_an_onboard_application_passes_the_pose(backend):
    with rsedge.Runtime() as runtime:
        found = runtime.detect(paint(VIDEO_HW, [(20, 30, 40, 50)]), rsedge.Pose(**HOVER, fov=60))

    assert metres_between(found.lat_lon[0], expected_lat_lon((30, 40), VIDEO_HW, **HOVER, fov=60)) < 0.01
