"""`--imgsz auto`, with a runner that, like a network, sees only objects of some sizes."""

import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest

from fixtures.geotags import HOVER, write_photo, write_subtitles
from rsedge import Pose, Runtime, Stream
from rsedge.app.bench import benchmark
from rsedge.backends.runner import Predictions
from rsedge.imaging.frames import Frame
from rsedge.model import Model, ModelInfo, ObjectSizes
from rsedge.ops.framing import Framing
from rsedge.structures.boxes import iou
from tests.ops.painted import BlobRunner, paint

KNOWN = ObjectSizes(usual=(16.0,), longest=60.0, metres_per_pixel=0.1)
INFO = ModelInfo(("thing",), imgsz=256, stride=32, object_sizes=KNOWN)


class SizedRunner(BlobRunner):
    def __init__(self, seconds_per_megapixel=0.0):
        self.pixels, self._delay = [], seconds_per_megapixel / 1e6

    def run(self, image):
        self.pixels.append(image[..., 0].size)
        time.sleep(self._delay * self.pixels[-1])
        boxes, scores = super().run(image)
        lengths = (boxes[..., 2:] - boxes[..., :2]).max(axis=-1, keepdims=True)
        return Predictions(boxes, scores * ((lengths >= 6) & (lengths <= 70)))


def runtime_for(runner=None, info=INFO, **options):
    return Runtime(Model(Path("sized"), info, b""), runner=lambda _: runner or SizedRunner(), **options)


def scene(hw, length, count=6):
    """A row of objects, and the picture of them."""
    pitch = hw[1] // count
    boxes = np.array([(5 + n * pitch, hw[0] // 3, 5 + n * pitch + length, hw[0] // 3 + length) for n in range(count)])
    return boxes, paint(hw, boxes)


def video(lengths, hw=(360, 640), **fields):
    return [Frame(n, n / 30, "clip", hw[1], hw[0], scene(hw, each)[1], **fields) for n, each in enumerate(lengths)]


@pytest.mark.parametrize(
    ("hw", "length"), [((120, 160), 5), ((360, 640), 12), ((360, 640), 90), ((1500, 2000), 14), ((1500, 2000), 300)]
)
def test_objects_of_any_size_are_brought_to_one_that_the_model_knows(hw, length):
    boxes, image = scene(hw, length)

    with runtime_for() as runtime:
        result = runtime.detect_frame(Frame(0, 0.0, "", hw[1], hw[0], image, still=True))

    assert len(result.detections) == len(boxes)
    assert iou(result.detections.boxes[:, None], boxes).max(axis=0).min() > 0.7
    assert 9 <= length * result.imgsz / hw[1] <= 30
    assert (result.tiles > 0) == (result.imgsz > 3 * INFO.imgsz)


@pytest.mark.parametrize("options", [{}, {"imgsz": 128}])
def test_a_picture_gives_one_answer_as_a_file_as_an_array_and_in_a_list(tmp_path, options):
    _, image = scene((900, 1200), 14)
    cv2.imwrite(str(tmp_path / "a.png"), image)

    with runtime_for(**options) as runtime:
        [result] = runtime.stream(tmp_path / "a.png")
        others = [runtime.detect(image), *runtime.detect([image, image])]

    assert len(result.detections) == 6
    assert all(np.array_equal(each.boxes, result.detections.boxes) for each in others)


def test_the_choice_does_not_depend_on_the_threshold_or_on_an_earlier_picture():
    small, large = (replace(frame, still=True) for frame in video([7, 80]))
    with runtime_for() as runtime, runtime_for(info=replace(INFO, conf=0.95)) as strict:
        alone = runtime.detect_frame(small).imgsz
        stream = Stream(runtime)
        assert [stream.process(each).imgsz for each in (large, small)][1] == alone == strict.detect_frame(small).imgsz


@pytest.mark.parametrize("conf", [None, 0.6, 1.0])
def test_a_picture_at_a_good_size_goes_through_the_network_once(conf):
    runner, (_, image) = SizedRunner(), scene((192, 256), 16)
    with runtime_for(runner, conf=conf, tta=False) as runtime, runtime_for(imgsz=256, conf=conf) as fixed:
        assert np.array_equal(runtime.detect(image).boxes, fixed.detect(image).boxes)
    assert len(runner.pixels) == 1


def test_within_its_tolerance_a_model_keeps_its_own_size():
    near, far = (Frame(0, 0.0, "", 256, 192, scene((192, 256), length)[1], still=True) for length in (11, 7))
    with runtime_for() as keen, runtime_for(info=replace(INFO, object_sizes=replace(KNOWN, tolerance=1.5))) as steady:
        assert keen.detect_frame(near).imgsz > steady.detect_frame(near).imgsz == 256
        assert keen.detect_frame(far).imgsz == steady.detect_frame(far).imgsz > 256


def test_a_larger_size_is_taken_only_if_it_shows_as_much_and_is_then_not_run_again():
    class SoftRunner(SizedRunner):
        def run(self, image):
            boxes, scores = super().run(image)
            return Predictions(boxes, scores * (0.8 if image.shape[1] > 384 else 1))

    frame, sharp, soft = replace(video([20], hw=(540, 960))[0], still=True), SizedRunner(), SoftRunner()
    with runtime_for(sharp, tta=False) as of_sharp, runtime_for(soft, tta=False) as of_soft:
        assert of_sharp.detect_frame(frame).imgsz > of_soft.detect_frame(frame).imgsz == 384
    assert len(sharp.pixels) == len(soft.pixels) == 2


def test_a_small_trial_size_is_not_kept_for_scoring_higher():
    class CredulousRunner(SizedRunner):
        def run(self, image):
            boxes, scores = super().run(image)
            return Predictions(boxes, scores * (0.6 if image.shape[1] > 96 else 1))

    frame = Frame(0, 0.0, "", 256, 192, scene((192, 256), 24)[1], still=True)
    with runtime_for(CredulousRunner()) as runtime:
        assert runtime.detect_frame(frame).imgsz > 128


def test_within_its_tolerance_a_scene_keeps_its_own_resolution_and_so_its_small_objects():
    large, small = scene((1024, 1024), 36)[0], scene((1024, 1024), 7)[0] + (0, 300, 0, 300)
    frame = Frame(0, 0.0, "", 1024, 1024, paint((1024, 1024), np.vstack([large, small])), still=True)

    with runtime_for(info=replace(INFO, object_sizes=replace(KNOWN, tolerance=2.5))) as runtime:
        result = runtime.detect_frame(frame)

    assert (result.imgsz, len(result.detections)) == (1024, 12)


def test_the_ground_resolution_decides_where_the_picture_shows_nothing():
    empty = paint((360, 640), [])
    with runtime_for() as runtime:
        low, high = (
            Stream(runtime).process(empty, Pose(lat=10, lon=20, height=height, yaw=0, pitch=-90, fov=90)).imgsz
            for height in (6.4, 32)
        )
    assert (low, high) == (128, 640)  # 2 cm and 10 cm a pixel


def test_a_climbing_camera_is_followed_in_few_steps_and_alike_in_every_run(caplog):
    frames = video(np.geomspace(80, 8, 300).round().astype(int))

    def run():
        with runtime_for() as runtime:
            stream = Stream(runtime)
            return [(result.imgsz, len(result.detections)) for result in map(stream.process, frames)]

    with caplog.at_level("INFO"):
        sizes, counts = zip(*run(), strict=True)

    assert set(counts) == {6} and list(sizes) == sorted(sizes) and sizes[-1] >= 4 * sizes[0]
    assert len(caplog.messages) == len(set(sizes)) < 8
    assert run() == list(zip(sizes, counts, strict=True))


def test_objects_that_appear_in_an_empty_video_are_found_and_looking_for_them_costs_little():
    runner, empty = SizedRunner(), Frame(0, 0.0, "clip", 1280, 720, paint((720, 1280), []))
    with runtime_for(runner) as runtime:
        stream = Stream(runtime)
        stream.process(empty)
        runner.pixels.clear()
        for _ in range(1000):
            stream.process(empty)
        overhead = sum(runner.pixels) / (1000 * runner.pixels[-1]) - 1
        frames = video([8], hw=(720, 1280)) * 600
        assert any(len(stream.process(frame).detections) == 6 for frame in frames)
    assert overhead < 0.08


def test_a_live_source_keeps_its_frame_rate_and_says_what_that_costs(caplog):
    [live], [recorded] = video([8], captured_at=time.time()), video([8])

    with runtime_for(SizedRunner(seconds_per_megapixel=1.0)) as runtime:
        sizes = [Stream(runtime).process(frame).imgsz for frame in (live, recorded)]

    assert sizes[0] <= 384 < sizes[1]
    assert f"need --imgsz {sizes[1]}" in caplog.text


@pytest.mark.parametrize(
    ("options", "imgsz", "tiled"),
    [({"imgsz": 704}, 704, False), ({"tile": False}, 768, False), ({"tile": True}, 2000, True)],
)
def test_options_fix_or_bound_the_size(options, imgsz, tiled):
    frame = Frame(0, 0.0, "", 2000, 1500, scene((1500, 2000), 20)[1], still=True)
    with runtime_for(**options) as runtime:
        result = runtime.detect_frame(frame)
    assert (result.imgsz, result.tiles > 0) == (imgsz, tiled)


def test_a_model_that_stores_no_sizes_runs_at_its_own():
    with runtime_for(info=replace(INFO, object_sizes=None)) as runtime:
        assert runtime.detect_frame(video([7])[0]).imgsz == 256


def test_frames_that_stand_alone_read_no_subtitles_and_say_nothing_of_positions(tmp_path, caplog):
    """As those of `pick` and `eval` do."""
    empty = paint((360, 640), [])
    (tmp_path / "a.mp4").touch()
    write_subtitles(tmp_path / "a.srt", "bracketed gimbal", [HOVER] * 2)
    write_photo(tmp_path / "b.jpg", empty, {"lat": 10, "lon": 20})
    frames = [
        Frame(0, 0.0, str(tmp_path / name), 640, 360, empty, still=name == "b.jpg") for name in ("a.mp4", "b.jpg")
    ]

    with runtime_for() as runtime, caplog.at_level("INFO"):
        assert len(list(runtime.detect_frames(frames))) == 2

    assert not caplog.messages


def test_a_benchmark_takes_the_size_that_a_run_does(tmp_path):
    write_photo(photo := tmp_path / "a.jpg", paint((360, 640), []), HOVER | {"height": 6, "pitch": -90})

    with runtime_for() as runtime:
        [result] = runtime.stream(photo)
        assert max(benchmark(runtime, photo, frames=1).input_hw) == result.imgsz < INFO.imgsz


@pytest.mark.parametrize("left", range(200, 400, 40))
def test_an_object_that_is_longer_than_the_overlap_of_tiles_is_found_on_a_cut(left):
    box, info = (left, 100, left + 150, 130), replace(INFO, object_sizes=replace(KNOWN, longest=160.0))
    frame = Frame(0, 0.0, "", 1280, 300, paint((300, 1280), [box]), still=True)

    with runtime_for(BlobRunner(), info) as runtime:
        result = runtime.detect_frame(frame, lambda *_: runtime.framing.layout_at((300, 1280), 1280))

    assert result.detections.boxes.tolist() == [pytest.approx(box, abs=4)]


def test_every_view_at_every_size_fits_the_input():
    framing = Framing(replace(INFO, imgsz=1280, object_sizes=replace(KNOWN, longest=400)))
    sources = [(2295, 4080), *np.random.default_rng(0).integers(200, 9000, (150, 2)).tolist()]
    for hw, wanted in product(map(tuple, sources), (500, 3000, 5120, 6400, 7680, 10240)):
        layout = framing.layout_at(hw, framing.allowed_size(hw, wanted))
        for left, top, width, height in (view.target for view in layout.views):
            assert top + height <= layout.input_hw[0] and left + width <= layout.input_hw[1], (hw, wanted)
