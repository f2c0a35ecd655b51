import logging

import numpy as np
import pytest

from fixtures.servers import program
from rsedge.outputs import lettering
from rsedge.outputs.drawing import annotated_frame, annotated_image, class_colour
from rsedge.outputs.lettering import legible_name, text_mask
from rsedge.structures.pixels import Yuv420
from tests.outputs.results import result_with

HW = 360, 640
CROWD = [(x, y, x + 12, y + 20) for x in range(20, 620, 20) for y in range(60, 340, 28)]
INK = class_colour(1)[::-1]


def grey_yuv(**colours):
    return Yuv420(*(np.full((HW[0] // shrink, HW[1] // shrink), 128, np.uint8) for shrink in (1, 2, 2)), **colours)


@pytest.mark.parametrize("track_ids", [None, np.arange(len(CROWD))])
def test_in_a_crowd_every_object_is_outlined_and_none_is_covered(track_ids):
    result = result_with(CROWD, hw=HW, track_ids=track_ids)

    image = annotated_image(result)

    for x1, y1, x2, y2 in CROWD:
        assert np.all(image[y1:y2, x1:x2] == 60)
        assert np.all(image[[y1 - 1, y2], x1:x2] == INK)
        assert np.all(image[y1:y2, [x1 - 1, x2]] == INK)
    assert np.any(image[:20, :60] == INK), "the legend is missing"
    assert np.all(result.image == 60), "the caller's picture was drawn on"


def test_a_lone_object_gets_a_label_even_in_a_corner():
    image = annotated_image(result_with([(630, 350, 640, 360)], hw=HW))

    assert np.all(image[335:349, 560:630] == INK, axis=2).mean() > 0.4


@pytest.mark.parametrize("bt709", [False, True])
@pytest.mark.parametrize("full_range", [False, True])
def test_video_is_drawn_on_in_its_own_colours(bt709, full_range):
    pixels = grey_yuv(bt709=bt709, full_range=full_range)

    frame = annotated_frame(result_with(CROWD, hw=HW, pixels=pixels), HW)

    image = frame.to_ndarray(format="bgr24", interpolation="POINT").astype(int)
    x1, y1, x2, y2 = CROWD[100]
    assert np.abs(image[[y1 - 2, y1 - 1, y2, y2 + 1], x1:x2] - INK).max() <= 4
    assert np.ptp(image[y1:y2, x1:x2]) <= 3
    assert np.all(pixels.y == 128), "the decoder's reference picture was drawn on"


def test_a_picture_of_another_shape_gets_bars_and_its_boxes_follow():
    image = annotated_frame(result_with([(40, 60, 80, 100)], hw=(180, 180)), HW).to_ndarray(format="bgr24")

    assert image[100:, :138].max() <= 2
    assert np.abs(image[160, [218, 300]].astype(int) - INK).max() <= 4  # twice the size, 140 pixels in


@pytest.mark.parametrize("hw", [(1, 1), (3, 400), (400, 3)])
def test_the_smallest_pictures_can_be_drawn_on(hw):
    result = result_with([(0, 0, hw[1], hw[0])], hw=hw)

    assert annotated_image(result).shape == (*hw, 3)
    assert annotated_frame(result, (2, 2)).width == 2


@pytest.mark.parametrize("letters", ["车船", "жю", "éü", "عب"])
def test_other_scripts_are_drawn_with_their_own_letters(letters):
    program("fc-list")
    if legible_name(letters, 0) != letters:
        pytest.skip(f"no font has {letters}")

    first, second = (text_mask(letter, 24) for letter in letters)

    assert first.any()
    assert not np.array_equal(first, second), "both are the font's empty box"


def test_without_a_font_a_name_is_replaced_and_the_user_told(monkeypatch, caplog):
    monkeypatch.setattr(lettering, "_font_file", lambda letters: None)

    with caplog.at_level(logging.WARNING):
        assert (legible_name("véhicule léger", 3), legible_name("飞机场", 4)) == ("vehicule leger", "class 4")

    assert "飞机场" in caplog.text
