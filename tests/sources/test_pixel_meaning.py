"""Fields of a video that change what its pixels mean."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from fixtures.clips import add_video, encode, read_video, stamp_of, stamped
from rsedge.imaging.arrays import as_pixels
from rsedge.imaging.bands import to_image
from rsedge.imaging.steady_stretch import SteadyStretch
from rsedge.outputs.video import VideoOutput
from rsedge.sources import open_source
from tests.outputs.results import result_with, write_all

GREY = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (96, 160), np.uint8), (3, 3), 0)
COUNTS = 7800 + 3 * GREY.astype(np.uint16)  # a thermal sensor uses little of its range


def write_deep(path, frames, form):
    with av.open(str(path), "w") as container:
        stream = add_video(container, frames[0].shape, codec="ffv1", pix_fmt=form)
        for number, counts in enumerate(frames):
            frame = av.VideoFrame(counts.shape[1], counts.shape[0], form)
            for index, plane in enumerate(frame.planes):
                values = np.frombuffer(memoryview(plane), np.uint16).reshape(plane.height, -1)[:, : plane.width]
                values[:] = 32768 if index and form.startswith("yuv") else counts
            frame.pts = 40 * number
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("form", ["gray16le", "gray14le", "yuv420p16le", "gbrp16le"])
def test_a_sensors_video_looks_as_its_still_does(tmp_path, form):
    frames = list(open_source(write_deep(tmp_path / "a.mkv", [COUNTS] * 3, form)))

    assert frames[0].image.std() > 30
    assert all(np.abs(frame.image.astype(int) - to_image(COUNTS)).max() <= 1 for frame in frames)


def test_a_picture_saved_as_16_bit_video_is_its_plain_twin(tmp_path):
    [frame] = open_source(write_deep(tmp_path / "a.mkv", [GREY.astype(np.uint16) * 257], "gray16le"))

    np.testing.assert_array_equal(frame.image[..., 0], GREY)


@pytest.mark.parametrize("array", [COUNTS, COUNTS[..., None], np.dstack([COUNTS] * 3), COUNTS.astype(">u2")])
def test_a_16_bit_array_looks_as_its_still_does(array):
    np.testing.assert_array_equal(as_pixels(array, "bgr"), to_image(COUNTS))


def test_the_stretch_glides_when_something_hot_comes_in_and_jumps_with_the_levels():
    hot, stretch = COUNTS.copy(), SteadyStretch()
    hot[:10] += 600

    ground = [stretch.apply(frame[None])[50:].mean() for frame in [COUNTS] * 9 + [hot] * 120 + [hot + 2000]]

    settled = to_image(hot)[50:].mean()
    assert ground[:9] == [ground[0]] * 9 and abs(ground[0] - settled) > 15
    assert np.abs(np.diff(ground[:-1])).max() < 10
    assert ground[-2:] == pytest.approx([settled] * 2, abs=6)


def test_blank_first_frames_do_not_set_the_stretch():
    stretch = SteadyStretch()

    images = [stretch.apply(frame[None]) for frame in [np.full_like(COUNTS, np.median(COUNTS))] + [COUNTS] * 8]

    assert np.abs(images[-1].astype(int) - to_image(COUNTS)).mean() < 3


def write_tagged(path, image, *, aspect=1, **display):
    with av.open(str(path), "w") as container:
        stream = add_video(container, image.shape[:2])
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if display:
            stream.set_display_rotation(**display)
        container.mux([*encode(stream, image, 0), *stream.encode(None)])
    return path


@pytest.mark.parametrize(
    ("name", "degrees", "aspect", "shown"),
    [("a.mp4", 0, 4 / 3, (90, 160)), ("a.ts", 0, 4 / 3, (90, 160)), ("a.mp4", 90, 3 / 4, (160, 90))],
)
def test_non_square_pixels_are_read_and_written_in_their_true_shape(tmp_path, name, degrees, aspect, shown):
    [frame] = open_source(write_tagged(tmp_path / name, stamped(1, (90, 120)), aspect="4/3", degrees=degrees))
    result = result_with([(30, 30, 60, 60)])
    result = type(result)(frame, result.detections, result.class_names)

    write_all(VideoOutput(tmp_path / "out.mp4"), [result])

    assert frame.pixel_aspect == pytest.approx(aspect) and frame.image.size == 90 * 120 * 3
    assert read_video(tmp_path / "out.mp4")[0][1].shape[:2] == result.draw().shape[:2] == shown


@pytest.mark.parametrize(("flip", "axis"), [("hflip", 1), ("vflip", 0)])
def test_a_mirrored_video_is_shown_as_players_show_it(tmp_path, flip, axis):
    [frame] = open_source(write_tagged(tmp_path / "a.mp4", np.flip(stamped(77), axis), degrees=0, **{flip: True}))

    assert stamp_of(frame.image) == 77


def test_the_main_picture_is_read_and_the_preview_is_named(tmp_path, caplog):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        for stream in [add_video(container, hw) for hw in ((64, 80), (96, 160))]:
            for number in range(3):
                container.mux(encode(stream, stamped(number, (stream.height, stream.width)), 40 * number))
            container.mux(stream.encode(None))

    assert [frame.width for frame in open_source(tmp_path / "a.mp4")] == [160] * 3
    assert "stream 1 (160x96) is read, and not stream 0 (80x64)" in caplog.text
