"""Test-time augmentation: which pictures get several passes, and that each pass's boxes land on the objects."""

from dataclasses import replace

import numpy as np
import pytest

from fixtures.clips import write_video
from fixtures.tiffs import write_tiff
from rsedge.backends.openvino import runner as openvino_runner
from rsedge.backends.runner import Predictions
from rsedge.errors import InputError
from rsedge.imaging.frames import Frame
from rsedge.model import load_model
from rsedge.ops.framing import Framing, Pass
from rsedge.runtime import large_raster
from rsedge.runtime.frame_job import FrameJob
from rsedge.structures.boxes import iou
from rsedge.structures.pixels import DeviceImage
from rsedge.structures.suppression import Suppression
from tests.ops.painted import paint
from tests.runtime.test_auto_size import INFO, SizedRunner, runtime_for, scene


def assert_every_pass_saw(found, boxes):
    assert len(found) == len(boxes)
    assert iou(found.boxes[:, None], boxes).max(axis=0).min() > 0.8
    assert found.scores.min() > 0.79


@pytest.mark.parametrize(
    ("still", "options", "passes"),
    [
        (True, {}, 4),
        (True, {"tta": False}, 1),
        (True, {"nms": "none"}, 1),
        (True, {"imgsz": 640}, 1),
        (True, {"imgsz": 640, "tta": True}, 2),
        (False, {}, 1),
        (False, {"tta": True}, 4),
    ],
)
def test_by_default_only_photos_under_auto_get_several_passes(still, options, passes):
    boxes, image = scene((360, 640), 24)

    with runtime_for(**options) as runtime:
        result = runtime.detect_frame(Frame(0, 0.0, "", 640, 360, image, still=still))

    assert result.passes == passes
    assert_every_pass_saw(result.detections, boxes)


def test_boxes_cannot_be_both_fused_and_all_kept():
    with pytest.raises(InputError, match="Leave one of them out"):
        runtime_for(tta=True, nms="none")


@pytest.mark.parametrize("hw", [(2160, 3840), (3000, 4000), (4000, 4000)])
def test_the_networks_for_one_photo_stay_loaded_together(hw):
    framing = Framing(load_model("drone").info)

    for size in (1920, 2560, 3200, 3840, 5120):
        passes = framing.passes(framing.layout_at(hw, size), still=True)
        shapes = {framing.layout_at(hw, framing.first_size(hw)).input_hw, *(each.layout.input_hw for each in passes)}
        assert sum(map(np.prod, shapes)) <= openvino_runner._MAX_PIXELS


def test_an_array_in_gpu_memory_gets_no_pass_twice():
    frame = Frame(0, 0.0, "", 640, 360, DeviceImage(0, (360, 640), 1920), still=True)
    framing = Framing(INFO, 640, tta=True)
    layout = framing.layout((360, 640), still=True)

    assert FrameJob(frame, framing, None, Suppression()).passes(layout) == [Pass(layout)]


def test_a_mosaic_keeps_its_speed_unless_asked():
    assert Framing(INFO).augments((6336, 9504), still=True)
    assert not Framing(INFO).augments((9000, 9000), still=True)
    assert Framing(INFO, tta=True).augments((9000, 9000), still=True)


@pytest.mark.parametrize("options", [{}, {"imgsz": 640, "tta": True}])
def test_a_box_that_depends_on_the_grid_is_outvoted(options):
    class Haunted(SizedRunner):
        def run(self, image):
            boxes, scores = super().run(image)
            boxes[0, -1], scores[0, -1] = (100, 20, 120, 40), 0.35
            return Predictions(boxes, scores)

    boxes, image = scene((360, 640), 24)

    with runtime_for(Haunted(), **options) as fusing, runtime_for(Haunted(), **options | {"tta": False}) as plain:
        assert (len(fusing.detect(image)), len(plain.detect(image))) == (len(boxes), len(boxes) + 1)


def test_decoded_video_is_mirrored_in_its_own_planes(tmp_path):
    boxes = np.array([(20, 40, 44, 64), (200, 100, 224, 124)])
    grey = paint((180, 320), boxes).max(axis=2, keepdims=True).repeat(3, axis=2)

    with runtime_for(tta=True) as runtime:
        [result] = runtime.stream(write_video(tmp_path / "a.mp4", [grey]))

    assert_every_pass_saw(result.detections, boxes)


def test_a_raster_that_is_read_in_windows_keeps_its_larger_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(large_raster, "_MAX_IN_MEMORY_PIXELS", 0)
    boxes, image = scene((600, 1500), 16)

    with runtime_for(max_detections=2) as runtime:
        [result] = runtime.stream(write_tiff(tmp_path / "a.tif", image))

    assert (result.passes, result.tiles > 0, result.detections.truncated) == (4, True, False)
    assert_every_pass_saw(result.detections, boxes)


def test_the_pass_that_chose_the_size_is_not_repeated():
    runner, info = SizedRunner(), replace(INFO, object_sizes=replace(INFO.object_sizes, tolerance=2.0))

    with runtime_for(runner, info) as runtime:
        runtime.detect(scene((144, 256), 16)[1])

    assert len(runner.pixels) == 4
