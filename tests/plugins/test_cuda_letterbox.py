"""The letterbox kernel against the CPU's, on noise, where any shift or other rounding shows."""

import numpy as np
import pytest

from fixtures.candidates import noise
from rsedge.imaging.letterbox import letterbox, to_tensor
from rsedge.ops.tiling import tiled_layout
from rsedge.structures.layout import Layout, View, whole_layout
from tests.plugins import jobs

TILES = Layout(
    (90, 134),
    (40, 48),
    (
        View((0, 0, 48, 40), (0, 0, 48, 40)),
        View((99, 53, 35, 37), (0, 0, 35, 37)),
        View((31, 7, 101, 83), (0, 0, 48, 39)),
        View((0, 0, 134, 90), (0, 4, 48, 32)),
    ),
)


def assert_same_pixels(device, pictures, layout, **options):
    tensor = device.run(jobs.letterbox, pictures, layout, **options)

    for picture, found in zip(pictures, tensor, strict=True):
        expected = to_tensor(np.stack([letterbox(picture, view, layout.input_hw) for view in layout.views]))
        np.testing.assert_array_equal(found, expected.astype(found.dtype))


@pytest.mark.parametrize("hw", [(1, 1), (3, 200), (37, 53), (64, 64), (128, 128), (333, 211), (2161, 3839)])
def test_bgr_of_odd_sizes(device, hw):
    assert_same_pixels(device, [noise(hw, "bgr")], whole_layout(hw, (64, 64)))


@pytest.mark.parametrize(
    ("form", "bt709", "full_range"),
    [("nv12", False, False), ("nv12", True, False), ("i420", False, True), ("i420", True, True)],
)
def test_yuv_in_each_colour_space(device, form, bt709, full_range):
    picture = noise(TILES.source_hw, form, bt709=bt709, full_range=full_range)

    assert_same_pixels(device, [picture], TILES, nv12=form == "nv12")


def test_a_batch_of_tiles_in_half_precision(device):
    pictures = [noise(TILES.source_hw, form, seed) for seed, form in enumerate(("bgr", "i420", "bgr"))]

    assert_same_pixels(device, pictures, TILES, half=True)


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["bgr", "nv12", "i420"])
@pytest.mark.parametrize("hw", [(480, 640), (720, 1280), (1080, 1920), (1520, 2704), (2160, 4096)])
def test_video_sizes(gpu, form, hw):
    for layout in whole_layout(hw, (384, 640)), tiled_layout(hw, (640, 640)):
        assert_same_pixels(gpu, [noise(hw, form)], layout, nv12=form == "nv12")
