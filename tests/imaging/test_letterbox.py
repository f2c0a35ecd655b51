"""Colour conversion, the letterbox, and the choice of an input size."""

from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.candidates import noise
from rsedge.errors import InputError
from rsedge.imaging.letterbox import fill_canvas, letterbox, to_bgr
from rsedge.model import ModelInfo
from rsedge.structures.layout import PAD_GREY, View, whole_view
from rsedge.structures.pixels import Yuv420

INFO = ModelInfo(("thing",), imgsz=640, stride=32)
SIDES = st.tuples(st.integers(1, 5000), st.integers(1, 5000))
SMALL = st.tuples(st.integers(1, 300), st.integers(1, 300))


def smooth_picture(hw):
    return cv2.resize(np.random.default_rng(0).integers(30, 226, (4, 6, 3), np.uint8), hw[::-1])


def encoded_by_ffmpeg(image, *, bt709=False, full_range=False):
    frame = av.VideoFrame.from_ndarray(image, "bgr24").reformat(
        format="yuv420p",
        dst_colorspace="ITU709" if bt709 else "ITU601",
        dst_color_range="JPEG" if full_range else "MPEG",
    )
    planes = (np.frombuffer(p, np.uint8).reshape(p.height, -1)[:, : p.width] for p in frame.planes)
    return Yuv420(*planes, bt709=bt709, full_range=full_range)


@pytest.mark.parametrize("bt709", [False, True])
@pytest.mark.parametrize("full_range", [False, True])
def test_colours_survive_each_matrix_and_range(bt709, full_range):
    image = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8).repeat(32, axis=0).repeat(32, axis=1)

    found = to_bgr(encoded_by_ffmpeg(image, bt709=bt709, full_range=full_range))

    # In the middle of each patch. The wrong matrix or range is out by 15 or more.
    assert np.abs(found.astype(int) - image)[16::32, 16::32].max() <= 3


@pytest.mark.parametrize("hw", [(1080, 1920), (720, 1280), (482, 270), (300, 402)])
def test_scaling_before_the_colour_conversion_gives_the_same_canvas(hw):
    frame = encoded_by_ffmpeg(smooth_picture(hw), bt709=True)
    view = whole_view(hw, (384, 640))

    difference = np.abs(letterbox(frame, view, (384, 640)).astype(int) - letterbox(to_bgr(frame), view, (384, 640)))

    assert difference.max() <= 5  # each plane is rounded, and a level of chroma is two of blue
    assert difference.mean() < 0.7


@given(hw=SMALL, new_hw=SMALL)
def test_scaling_gives_the_pixels_of_opencv(hw, new_hw):
    image = noise(hw, "bgr")

    found = letterbox(image, View((0, 0, *hw[::-1]), (0, 0, *new_hw[::-1])), new_hw)

    np.testing.assert_array_equal(found, cv2.resize(image, new_hw[::-1], interpolation=cv2.INTER_LINEAR))


@given(hw=st.tuples(st.integers(1, 70), st.integers(1, 70)), factors=st.tuples(st.integers(1, 7), st.integers(1, 7)))
def test_shrinking_by_whole_factors_is_bilinear_scaling_exactly(hw, factors):
    image = noise(np.multiply(hw, factors), "bgr")

    found = letterbox(image, View((0, 0, *image.shape[1::-1]), (0, 0, *hw[::-1])), hw)

    np.testing.assert_array_equal(found, cv2.resize(image, hw[::-1], interpolation=cv2.INTER_LINEAR))


@pytest.mark.parametrize("hw", [(2, 2), (482, 270), (720, 1280), (1080, 1920), (1520, 2704), (2160, 4096)])
def test_each_plane_of_a_frame_is_scaled_as_by_opencv(hw):
    frame, view = noise(hw, "i420", full_range=True), whole_view(hw, (384, 640))
    left, top, width, height = view.target
    y, u, v = (cv2.resize(plane, (width, height)).astype(float) for plane in (frame.y, frame.u, frame.v))
    expected = np.dstack(
        [y + 1.772 * (u - 128), y - 0.344136 * (u - 128) - 0.714136 * (v - 128), y + 1.402 * (v - 128)]
    )

    found = letterbox(frame, view, (384, 640))[top : top + height, left : left + width]

    assert np.abs(found - expected.clip(0, 255)).max() < 0.7


@pytest.mark.parametrize(
    "cut",
    [
        np.s_[::-1],
        np.s_[:, ::-1],
        np.s_[..., ::-1],
        np.s_[3:, 5:-2],
        np.s_[::2, ::3],
        np.s_[:1],
        np.s_[:, :1],
        np.s_[:: 10**8],
    ],
)
def test_a_slice_of_an_array_gives_what_its_copy_does(cut):
    image = noise((50, 70), "bgr")[cut]
    view = whole_view(image.shape[:2], (32, 64))

    for form in image, np.asfortranarray(image):
        np.testing.assert_array_equal(letterbox(form, view, (32, 64)), letterbox(image.copy(), view, (32, 64)))


@pytest.mark.parametrize("order", ["uv", "vu"])
def test_interleaved_chroma_gives_what_separate_planes_do(order):
    frame = noise((90, 134), "i420")
    woven = np.dstack([getattr(frame, name) for name in order])
    interleaved = replace(frame, **{name: woven[..., place] for place, name in enumerate(order)})

    for hw in (45, 67), (32, 48), (90, 134):
        view = whole_view((90, 134), hw)
        np.testing.assert_array_equal(letterbox(interleaved, view, hw), letterbox(frame, view, hw))


@pytest.mark.parametrize(
    "picture",
    [
        np.zeros((8, 8), np.uint8),
        np.zeros((8, 8, 3), np.float32),
        Yuv420(np.zeros((8, 8), np.uint8), np.zeros((4, 4), np.uint8), np.zeros((2, 4), np.uint8)),
    ],
)
def test_pixels_of_another_shape_or_type_are_refused_before_their_memory_is_read(picture):
    with pytest.raises(InputError, match="must be uint8 of shape"):
        letterbox(picture, whole_view((8, 8), (32, 32)), (32, 32))


@pytest.mark.parametrize("target", [(-1, 0, 8, 8), (0, 25, 8, 8), (0, 0, 33, 8), (0, 0, 0, 8), (2**31 - 1, 0, 8, 8)])
def test_a_view_that_misses_the_canvas_is_refused(target):
    with pytest.raises(InputError, match="must land inside the canvas"):
        letterbox(noise((8, 8), "bgr"), View((0, 0, 8, 8), target), (32, 32))


@pytest.mark.parametrize("in_blocks", [False, True])
def test_a_used_canvas_keeps_nothing_of_its_last_picture(in_blocks):
    image, expected = smooth_picture((40, 60)), np.full((64, 96, 3), PAD_GREY, np.uint8)
    expected[7:27, 9:39] = image[5:25, 10:40]
    if in_blocks:
        expected = expected.reshape(32, 2, 48, 6).swapaxes(1, 2).reshape(32, 48, 12)
    canvas = np.zeros_like(expected)

    fill_canvas(canvas, image, View(source=(10, 5, 30, 20), target=(9, 7, 30, 20)))

    np.testing.assert_array_equal(canvas, expected)
