"""rsedge.ops.nms.apply_nms: from the network's output to a picture's detections, on the CPU."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.candidates import crowd, grid, scene
from rsedge.errors import InputError
from rsedge.imaging.letterbox import letterbox
from rsedge.ops.nms import apply_nms
from rsedge.structures.layout import Layout, View, fit_input, whole_layout
from rsedge.structures.suppression import Suppression
from tests.plugins.cases import CASES, assert_close, assert_identical, unscaled
from tests.plugins.reference import plain_apply_nms

FULL_HD = whole_layout((1080, 1920), (384, 640))


@pytest.mark.parametrize("name", CASES)
def test_matches_the_definition(name):
    assert_close(apply_nms(*CASES[name]), plain_apply_nms(*CASES[name]))


@given(st.integers(0, 70), st.integers(1, 40), st.integers(0, 2**32))
def test_no_high_score_is_skimmed_over(count, classes, seed):
    scores = np.random.default_rng(seed).uniform(0, 1, (1, count, classes)).astype(np.float32)
    rule = Suppression(min_score=1 - 0.3 / classes, method="none")
    boxes, _, layout, _ = unscaled(grid(count, 0))

    assert_close(apply_nms(boxes, scores, layout, rule), plain_apply_nms(boxes, scores, layout, rule))


@pytest.mark.parametrize("hw", [(1080, 1920), (333, 1001), (719, 405), (97, 131), (1, 999)])
def test_boxes_return_to_where_the_letterbox_took_them_from(hw):
    """The box is measured on the letterboxed pixels, to a fraction of one, and not worked out from the view."""
    height, width = hw
    x1, y1, x2, y2 = width // 4, height // 3, width - width // 5, height - height // 6
    picture = np.full((*hw, 3), 114, np.uint8)
    picture[y1:y2, x1:x2] = 254
    layout = whole_layout(hw, fit_input(hw, max(hw) * 3 // 2, 32))
    cover = (letterbox(picture, layout.views[0], layout.input_hw)[..., 0] - 114.0) / 140
    edges = []
    for profile in cover.max(0), cover.max(1):
        centre = np.average(np.arange(len(profile)) + 0.5, weights=profile)
        edges.append((centre - profile.sum() / 2, centre + profile.sum() / 2))

    found = apply_nms(np.transpose(edges).reshape(1, 1, 4), [[[0.9]]], layout, Suppression())

    assert found.boxes[0] == pytest.approx([x1, y1, x2, y2], abs=0.1)


def test_a_box_over_the_edge_is_clipped_and_one_in_the_padding_is_dropped():
    boxes = [(-5, 10, 8, 30), (630, 360, 650, 380), (100, 0, 120, 12), (640, 100, 650, 110), (0, 100, 10, 110)]

    found = apply_nms(*scene(boxes, [0.9, 0.8, 0.7, 0.6, 0.5]).as_predictions(), FULL_HD, Suppression())

    assert found.boxes.tolist() == [[0, 0, 24, 54], [1890, 1044, 1920, 1080], [0, 264, 30, 294]]


def test_bounds_are_inclusive_and_apply_before_suppression():
    view = View((0, 0, 100, 100), (0, 0, 100, 100), bounds=(10, 10, 60, 60), min_side=20)
    boxes = [(9.5, 10, 30, 30), (10, 10, 30, 30), (40, 50, 60, 60), (41, 10, 60, 29)]

    layout = Layout((100, 100), (100, 100), (view,))
    found = apply_nms(*scene(boxes, [0.9, 0.75, 0.5, 0.4]).as_predictions(), layout, Suppression())

    assert found.scores.tolist() == [0.75, 0.5]


def test_two_thousand_objects_come_back_by_default():
    objects = grid(2000, 0.9)
    candidates = scene(np.concatenate([objects.boxes + shift for shift in (0.4, 0, -0.3)]), [0.6] * 6000)

    found = apply_nms(*unscaled(candidates)[:3], Suppression())

    assert (len(found), found.truncated) == (2000, False)


def test_a_cut_is_by_final_score_and_flagged():
    case = unscaled(crowd(60_000, scores=(0, 1)), min_score=0.001, max_detections=60_000)
    everything = apply_nms(*case)

    cut = apply_nms(*case[:3], Suppression(min_score=0.001, max_detections=1000))

    assert cut.truncated and not everything.truncated
    assert cut.boxes.tolist() == everything.boxes[:1000].tolist()


def test_known_classes_stand_in_for_the_columns():
    candidates = crowd(100, classes=4)
    case = unscaled(candidates)

    found = apply_nms(case.boxes, candidates.scores[None, :, None], case.layout, case.rule, candidates.class_ids[None])

    assert_identical(found, apply_nms(*case))


@pytest.mark.parametrize(
    ("boxes", "scores", "message"),
    [
        ((2, 5, 4), (2, 5, 3), r"boxes must be \(1, N, 4\)"),
        ((1, 5, 4), (1, 6, 3), r"not \(1, 5, 4\) and \(1, 6, 3\)"),
        ((1, 5, 4), (1, 5, 0), "from 1 to 65,536 classes"),
        ((1, 1, 4), (1, 1, 65_537), "from 1 to 65,536 classes"),
    ],
)
def test_wrong_shapes_are_named(boxes, scores, message):
    with pytest.raises(InputError, match=message):
        apply_nms(np.zeros(boxes), np.zeros(scores), FULL_HD, Suppression())


@pytest.mark.parametrize("count", [0, 2.5, 2**24 + 1])
def test_max_detections_is_checked(count):
    with pytest.raises(InputError, match="max_detections must be a whole number from 1 to 16,777,216"):
        Suppression(max_detections=count)
