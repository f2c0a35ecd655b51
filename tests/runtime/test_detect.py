"""`Runtime.detect`, as an application calls it."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import numpy as np
import PIL.Image
import pytest

from fixtures.spots import spot_model, spotted
from rsedge import RsedgeError, Runtime
from rsedge.backends.registry import GpuRunner
from rsedge.errors import DeviceError, InputError
from rsedge.imaging.arrays import as_pixels
from rsedge.model.catalogue import WEIGHTS
from tests.runtime.results import assert_identical

PICTURE = spotted(0, (144, 256))


@pytest.mark.parametrize(
    "variant",
    [
        np.dstack([PICTURE, np.full(PICTURE.shape[:2], 9, np.uint8)]),
        np.asfortranarray(PICTURE),
        np.pad(PICTURE, ((3, 3), (5, 5), (0, 0)))[3:-3, 5:-5],
        PICTURE.repeat(2, axis=1)[:, ::2],
        PICTURE[::-1, :, ::-1].copy()[::-1, :, ::-1],
        np.frombuffer(PICTURE.tobytes(), np.uint8).reshape(PICTURE.shape),
    ],
    ids=["BGRA", "column-major", "a crop", "strided", "negative strides", "read-only"],
)
def test_any_memory_layout_gives_the_same(spots, variant):
    assert_identical(spots.detect(variant), spots.detect(PICTURE))


def test_grey_is_seen_as_three_equal_channels(bundled, scene):
    grey = cv2.cvtColor(scene.image, cv2.COLOR_BGR2GRAY)
    expected = bundled.detect(np.dstack([grey] * 3))

    assert_identical(bundled.detect(grey), expected)
    assert_identical(bundled.detect(grey[..., None]), expected)


def test_nv12_in_host_memory(spots):
    luma, u, v = np.split(cv2.cvtColor(PICTURE, cv2.COLOR_BGR2YUV_I420).ravel(), [144 * 256, 180 * 256])
    nv12 = np.concatenate([luma, np.column_stack([u, v]).ravel()]).reshape(-1, 256)

    found, expected = spots.detect(nv12, pixel_format="nv12"), spots.detect(PICTURE)

    assert set(map(tuple, found.boxes[found.scores > 0.4])) <= set(map(tuple, expected.boxes))
    assert found.scores[0] == pytest.approx(expected.scores[0], abs=0.01)
    assert spots.detect(nv12, pixel_format="nv12-bt709").scores[0] != found.scores[0]


def test_a_batch_gives_each_picture_its_own_result_in_order(spots):
    pictures = [spotted(seed, hw) for seed, hw in enumerate([(144, 256), (200, 90), (144, 256)] * 3)]

    for batch in (pictures, tuple(pictures[:1]), np.stack(pictures[::3])):
        for found, picture in zip(spots.detect(batch), batch, strict=True):
            assert_identical(found, spots.detect(picture))
    assert spots.detect([]) == []


@pytest.mark.parametrize("hw", [(1, 1), (1, 3000), (3000, 2)])
def test_a_sliver_is_no_error(spots, hw):
    found = spots.detect(np.full((*hw, 3), (0, 0, 255), np.uint8))

    assert (found.boxes <= np.tile(hw[::-1], 2)).all()


def test_results_stay_valid_and_the_picture_untouched(spots):
    picture = PICTURE.copy()
    found = spots.detect(picture)
    boxes = found.boxes.copy()

    spots.detect(spotted(1, (144, 256)))

    np.testing.assert_array_equal(found.boxes, boxes)
    np.testing.assert_array_equal(picture, PICTURE)


@pytest.mark.parametrize(
    ("image", "named"),
    [
        (None, "NoneType"),
        ("photo.jpg", "Runtime.stream"),
        (PIL.Image.new("RGB", (8, 8)), "PIL.Image.Image"),
        (PICTURE.astype(np.float32), "float32"),
        (PICTURE.astype(np.int16), "int16"),
        (PICTURE.transpose(2, 0, 1), r"\(3, 144, 256\).*channels last"),
        (PICTURE[:0], "empty"),
        (PICTURE.ravel(), r"\(110592,\)"),
        (PICTURE.tolist(), "list"),
        ([PICTURE, b"bytes"], "bytes"),
    ],
)
def test_other_input_is_refused_by_name(spots, image, named):
    with pytest.raises(InputError, match=named):
        spots.detect(image)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"device": "gpu"}, "no device 'gpu'"),
        ({"device": "cpu:1"}, "no device 'cpu:1'"),
        ({"conf": 25}, "conf must be from 0 to 1"),
        ({"conf": float("nan")}, "conf must be from 0 to 1"),
        ({"imgsz": 0}, "imgsz is 0"),
        ({"imgsz": 100_000}, "8192"),
        ({"imgsz": "640"}, "imgsz is '640'"),
        ({"classes": ["car"]}, "no class 'car'.*red, green, blue"),
        ({"classes": [3]}, "no class 3"),
        ({"classes": []}, "empty"),
    ],
)
def test_wrong_settings_are_refused_by_name(settings, named):
    with pytest.raises(InputError, match=named):
        Runtime(spot_model(), **settings)


@pytest.mark.parametrize("classes", [["blue", "red"], [" Blue", "RED"], [2, np.int32(0)], ["2", "0"]])
def test_classes_are_chosen_by_name_or_number(spots, classes):
    everything = spots.detect(PICTURE)
    assert 1 in everything.class_ids

    found = Runtime(spot_model(), device="cpu", classes=classes).detect(PICTURE)

    assert_identical(found, everything.select(everything.class_ids != 1))


def on_gpu(shape, strides=None, typestr="|u1"):
    interface = {"shape": shape, "strides": strides, "typestr": typestr, "data": (4096, False), "stream": 7}
    return SimpleNamespace(__cuda_array_interface__=interface)


@pytest.mark.parametrize(
    ("frame", "pixel_format", "pitch"),
    [
        (on_gpu((72, 100, 3)), "bgr", 300),
        (on_gpu((72, 100, 3), (512, 3, 1)), "bgr", 512),
        (on_gpu((108, 100)), "nv12", 100),
        (on_gpu((108, 100, 1), (128, 1, 1)), "nv12-bt709", 128),
    ],
)
def test_a_frame_on_the_gpu_is_taken_where_it_is(frame, pixel_format, pitch):
    picture = as_pixels(frame, pixel_format)

    assert (picture.pointer, picture.hw, picture.pitch, picture.stream) == (4096, (72, 100), pitch, 7)
    assert (picture.nv12, picture.bt709) == (pixel_format != "bgr", pixel_format == "nv12-bt709")
    assert picture.owner is frame


@pytest.mark.parametrize(
    ("frame", "pixel_format", "named"),
    [
        (on_gpu((108, 100)), "bgr", "pixel_format='nv12'"),
        (on_gpu((72, 100, 3), typestr="<f4"), "bgr", "float32"),
        (on_gpu((72, 100, 3), (100, 1, 7200)), "bgr", "contiguous"),
        (on_gpu((72, 100, 3), (-300, 3, 1)), "bgr", "contiguous"),
        (on_gpu((100, 100)), "nv12", r"height \* 3 / 2"),
        (on_gpu((72, 100, 3)), "rgb", "pixel_format is 'rgb'"),
        (on_gpu((72, 100, 3)), "bgr", "device='cuda'"),
    ],
)
def test_a_frame_on_the_gpu_that_cannot_be_read_is_refused(spots, frame, pixel_format, named):
    with pytest.raises(InputError, match=named):
        spots.detect(frame, pixel_format=pixel_format)


def test_auto_says_what_it_chose_and_why_and_cuda_never_falls_back(monkeypatch, caplog, capfd):
    monkeypatch.setattr(GpuRunner, "why_not", lambda self, index: f"There is no GPU {index}")
    caplog.set_level(logging.INFO)

    Runtime(spot_model(), tile=False).detect(PICTURE)
    with pytest.raises(DeviceError, match="no GPU 1"):
        Runtime(spot_model(), device="cuda:1")

    [message] = caplog.messages
    assert "CPU (OpenVINO" in message and "There is no GPU 0" in message
    assert capfd.readouterr().out == ""


def test_the_default_is_int8_and_a_named_file_keeps_its_precision(bundled):
    assert "INT8" in bundled.description
    assert "FP32" in Runtime(WEIGHTS / "drone.onnx", device="cpu").description


def test_made_in_one_thread_and_called_from_many_at_once(spots):
    pictures = [spotted(seed, (144, 256) if seed % 3 else (128, 128)) for seed in range(120)]
    with ThreadPoolExecutor(1) as maker:
        runtime = maker.submit(Runtime, spot_model(), device="cpu").result()

    with runtime, ThreadPoolExecutor(8) as pool:
        singly, in_pairs = (
            pool.map(runtime.detect, pictures),
            pool.map(runtime.detect, zip(pictures, pictures, strict=True)),
        )
        for picture, found, pair in zip(pictures, singly, in_pairs, strict=True):
            for each in (found, *pair):
                assert_identical(each, spots.detect(picture))


def test_closing_under_busy_threads_gives_each_one_clear_error():
    runtime, busy = Runtime(spot_model(), device="cpu"), threading.Barrier(4)

    def detect_for_ever():
        runtime.detect(PICTURE)
        busy.wait()
        while True:
            runtime.detect([PICTURE] * 3)

    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(detect_for_ever) for _ in range(3)]
        busy.wait()
        runtime.close()
        runtime.close()

    for call in calls:
        with pytest.raises(RsedgeError, match="closed"):
            call.result()
