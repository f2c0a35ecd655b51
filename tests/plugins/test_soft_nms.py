"""rsedge.soft_nms against the one-box-at-a-time definition."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rsedge
from fixtures.candidates import chain, crowd, grid, pile, scene
from rsedge.errors import InputError
from rsedge.structures.suppression import Suppression
from tests.plugins.reference import plain_nms
from tests.plugins.strategies import crowds, rules


def soft_nms(candidates, rule):
    options = {name: getattr(rule, name) for name in ("min_score", "method", "overlap", "sigma", "threshold")}
    return rsedge.soft_nms(*candidates, **options)


def assert_matches_the_definition(candidates, rule):
    expected = plain_nms(*(column.tolist() for column in candidates), rule)

    keep, scores = soft_nms(candidates, rule)

    assert dict(zip(keep.tolist(), scores.tolist(), strict=True)) == pytest.approx(expected, rel=5e-5)
    assert (np.diff(scores) <= 0).all()


@settings(max_examples=200)
@given(crowds(most=120), rules)
def test_matches_the_definition(candidates, rule):
    assert_matches_the_definition(candidates, rule)


@pytest.mark.parametrize("candidates", [crowd(1500, classes=2, spacing=30), pile(1000), chain(600)])
def test_matches_the_definition_with_a_tree_of_three_levels(candidates):
    assert_matches_the_definition(candidates, Suppression(min_score=0.01))


@given(crowds(most=150), st.sampled_from([0, 0.25, 0.3, 1 / 3, 0.45, 0.5, 0.6, 1]), st.booleans())
def test_hard_nms_is_torchvisions(candidates, threshold, whole_pixels):
    """Its rule, in its precision: an FP32 IoU is compared with a double. Whole pixels make the two meet."""
    boxes = (candidates.boxes / 4).round() if whole_pixels else candidates.boxes
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    expected = []
    for i in np.argsort(-candidates.scores, kind="stable"):
        sides = np.minimum(boxes[i, 2:], boxes[expected, 2:]) - np.maximum(boxes[i, :2], boxes[expected, :2])
        shared = sides.clip(0).prod(1)
        with np.errstate(invalid="ignore"):
            if not ((shared / (areas[expected] + areas[i] - shared)).astype(float) > threshold).any():
                expected.append(i)

    keep, scores = rsedge.soft_nms(
        boxes, candidates.scores, method="hard", overlap="iou", threshold=threshold, min_score=0
    )

    assert keep.tolist() == expected
    assert scores.tolist() == candidates.scores[expected].tolist()


def test_an_overlap_of_three_tenths_in_fp32_exceeds_0_3():
    boxes = [(0, 0, 10, 1), (0, 0, 3, 1)]

    assert rsedge.soft_nms(boxes, [0.9, 0.8], method="hard", overlap="iou", threshold=0.3)[0].tolist() == [0]


def test_of_equal_scores_the_lower_index_goes_first():
    keep, scores = rsedge.soft_nms([(0, 0, 9, 9)] * 3 + [(50, 0, 59, 9)], [0.5] * 4, sigma=1, min_score=0)

    assert keep.tolist() == [0, 3, 1, 2]
    assert scores == pytest.approx([0.5, 0.5, 0.5 / math.e, 0.5 / math.e**2])


def test_boxes_whose_siou_is_negative_keep_their_scores():
    _, scores = rsedge.soft_nms([(0, 0, 10, 10), (9, 9, 40, 12), (500, 500, 510, 510)], [0.75, 0.5, 0.25])

    assert scores.tolist() == [0.75, 0.5, 0.25]


def test_boxes_without_area_are_kept_and_suppress_nothing():
    boxes = [(5, 5, 5, 5), (5, 5, 5, 5), (8, 8, 2, 2), (0, 0, 10, 10)]

    assert rsedge.soft_nms(boxes, [0.875, 0.75, 0.625, 0.5])[1].tolist() == [0.875, 0.75, 0.625, 0.5]


@pytest.mark.parametrize("side", [4, 4000])
def test_tiny_and_huge_boxes_leave_no_duplicates(side):
    """In FP16 the larger box's area is infinite, and the smaller one's corners are a pixel out."""
    boxes = 3000 + side * np.array([(0, 0, 1, 1), (0.02, 0.01, 1.02, 1.03), (0.5, 0, 1.5, 1)])
    candidates = scene(boxes, [0.9, 0.8, 0.7])

    assert rsedge.soft_nms(*candidates)[0].tolist() == [0, 2]
    assert_matches_the_definition(candidates, Suppression(min_score=0))


def test_there_is_no_limit_on_time_or_count():
    """However long it takes, every box of a large input has its turn."""
    assert len(rsedge.soft_nms(*grid(300_000, 0.5))[0]) == 300_000
    assert rsedge.soft_nms(*chain(300_000), method="hard", overlap="iou")[0].tolist() == list(range(0, 300_000, 2))


def test_the_order_of_the_input_changes_no_bit():
    candidates = crowd(5000, spacing=20)
    candidates.scores[:] = np.random.default_rng(0).permutation(5000) / 5000  # no ties
    order = np.random.default_rng(1).permutation(5000)

    keep, scores = rsedge.soft_nms(*candidates, min_score=0.001)
    shuffled_keep, shuffled_scores = rsedge.soft_nms(*(column[order] for column in candidates), min_score=0.001)

    assert dict(zip(order[shuffled_keep], shuffled_scores, strict=True)) == dict(zip(keep, scores, strict=True))


def test_threads_do_not_disturb_each_other():
    scenes = [crowd(3000, seed) for seed in range(16)]

    def kept(candidates):
        return rsedge.soft_nms(*candidates)[0].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(kept, scenes)) == list(map(kept, scenes))


def test_takes_lists_strided_arrays_and_classes_as_floats():
    candidates = crowd(50, classes=3)
    table = np.column_stack(candidates).astype(np.float64)
    expected = rsedge.soft_nms(*candidates)[0].tolist()

    assert rsedge.soft_nms(table[:, :4], table[:, 4], table[:, 5])[0].tolist() == expected
    assert rsedge.soft_nms(*(column.tolist() for column in candidates))[0].tolist() == expected
    assert rsedge.soft_nms([], [], [])[0].tolist() == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": [(0, 0, 1)]}, r"boxes must be \(N, 4\)"),
        ({"boxes": [("a", 0, 1, 1)]}, "boxes must be an array of numbers"),
        ({"scores": [[0.5]]}, r"scores \(N,\)"),
        ({"class_ids": [1, 2]}, "one for each box"),
        ({"class_ids": [0.5]}, "whole numbers"),
        ({"class_ids": [2**32]}, "fit in 32 bits"),
        ({"class_ids": ["car"]}, "whole numbers"),
        ({"sigma": 0}, "sigma must be above 0"),
        ({"sigma": 1e-60}, "sigma must be a finite number above 0"),
        ({"min_score": math.nan}, "min_score must be 0 or more"),
        ({"threshold": 45}, "threshold must be from 0 to 1"),
        ({"method": "gaussian"}, "method must be 'soft'"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(InputError, match=message):
        rsedge.soft_nms(**{"boxes": [(0, 0, 1, 1)], "scores": [0.5]} | change)


def test_more_boxes_than_the_limit_are_refused():
    count = 2**24 + 1  # zeros take no memory until they are read

    with pytest.raises(InputError, match="16,777,217 boxes are more than the 16,777,216"):
        rsedge.soft_nms(np.zeros((count, 4), np.float32), np.zeros(count, np.float32))


def test_settings_may_be_arrays_of_one_value():
    boxes, settings = [[0, 0, 20, 20], [1, 0, 21, 20]], {"method": np.array("hard"), "threshold": np.array(0.5)}

    assert rsedge.soft_nms(boxes, [0.9, 0.8], **settings)[0].tolist() == [0]
