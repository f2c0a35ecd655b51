"""Boxes are where their objects are, however the picture arrives and however many there are."""

import itertools
import time

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.clips import write_video
from fixtures.spots import spot_model
from rsedge import Runtime
from rsedge.structures.boxes import iou
from tests.ops.painted import BlobRunner, paint
from tests.runtime.results import assert_identical, share_matched


@settings(max_examples=40)
@given(height=st.integers(40, 300), width=st.integers(40, 300), place=st.floats(0, 1))
def test_odd_sizes_round_trip_within_half_a_pixel(height, width, place):
    x, y = round(place * (width - 21)), round((1 - place) * (height - 13))
    box = [x, y, x + 21, y + 13]

    found = Runtime(spot_model(), imgsz=640, runner=BlobRunner).detect(paint((height, width), [box]))

    np.testing.assert_allclose(found.boxes, [box], atol=0.5)


def test_a_box_that_reaches_past_the_edge_is_clipped_and_kept(spots):
    # The picture's 70 rows start at row 13 of the input, so the model's 8 px cells straddle its top and bottom.
    found = spots.detect(np.full((70, 128, 3), (0, 0, 255), np.uint8))

    assert len(found) == 10 * 16
    assert (found.boxes.min(axis=0)[:2].tolist(), found.boxes.max(axis=0)[2:].tolist()) == ([0, 0], [128, 70])


@pytest.mark.parametrize(("name", "bgr"), [("red", (0, 0, 220)), ("green", (0, 220, 0)), ("blue", (220, 0, 0))])
def test_no_path_swaps_red_and_blue(spots, tmp_path, name, bgr):
    image = np.full((96, 128, 3), bgr, np.uint8)
    cv2.imwrite(str(tmp_path / "still.png"), image)
    write_video(tmp_path / "video.mp4", [image])

    paths = [spots.detect(image), *(result.detections for result in spots.stream(tmp_path))]

    assert [{spots.class_names[each] for each in found.class_ids} for found in paths] == [{name}] * 3


def test_a_file_a_video_frame_and_an_array_give_the_same_detections(bundled, scene, tmp_path):
    video = write_video(tmp_path / "video.mp4", [scene.image], options={"crf": "0"})
    image = cv2.VideoCapture(str(video)).read()[1]
    cv2.imwrite(str(tmp_path / "still.png"), image)

    [still], [frame] = bundled.stream(tmp_path / "still.png"), bundled.stream(video)
    array = bundled.detect(image)

    assert_identical(still.detections, array)
    assert min(share_matched(frame.detections, array), share_matched(array, frame.detections)) > 0.95
    assert (iou(scene.boxes[:, None], array.boxes).max(axis=1) > 0.5).mean() > 0.7


@pytest.fixture(scope="module")
def crowd():
    """2,304 red cells, each with a score of its own."""
    reds = np.random.default_rng(0).permutation(np.linspace(100, 255, 48 * 48)).reshape(48, 48)
    dither = np.arange(64).reshape(8, 8) / 64
    image = np.zeros((384, 384, 3), np.uint8)
    image[..., 2] = np.kron(reds, np.ones((8, 8))) + np.tile(dither, (48, 48))
    return image


def test_thousands_of_objects_come_back_and_a_cut_is_by_score_and_flagged(crowd):
    everything = Runtime(spot_model(), device="cpu", imgsz=384).detect(crowd)
    cut = Runtime(spot_model(), device="cpu", imgsz=384, max_detections=300).detect(crowd)

    assert (len(everything), everything.truncated, cut.truncated) == (2304, False, True)
    assert np.all(np.diff(everything.scores) <= 0)
    assert_identical(cut, everything.select(slice(300)))


def test_no_result_depends_on_the_clock(crowd, tmp_path, monkeypatch):
    runtime, video = Runtime(spot_model(), device="cpu", imgsz=384), write_video(tmp_path / "crowd.mp4", [crowd] * 3)

    def detect_all():
        return [runtime.detect(crowd), *(result.detections for result in runtime.stream(video))]

    expected, hours = detect_all(), itertools.count(0, 3600)
    with monkeypatch.context() as patch:
        for clock in ("time", "monotonic", "perf_counter"):
            patch.setattr(time, clock, lambda: next(hours))
        found = detect_all()

    for each in zip(found, expected, strict=True):
        assert_identical(*each)
