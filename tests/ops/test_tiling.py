import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsedge.ops.nms import apply_nms
from rsedge.ops.tiling import should_tile, tiled_layout
from rsedge.structures.boxes import iou
from rsedge.structures.layout import whole_layout, whole_view
from rsedge.structures.suppression import Suppression
from tests.ops.painted import BlobBackend, paint

sizes = st.tuples(st.integers(1, 9000), st.integers(1, 9000))
inputs = st.sampled_from([(640, 640), (384, 640), (1024, 1024)])


@pytest.mark.parametrize(
    ("hw", "imgsz", "tiled"),
    [
        ((768, 1024), 640, False),
        ((1028, 1750), 640, False),
        ((2560, 2560), 640, True),
        ((2250, 4000), 640, True),
        ((4000, 300), 640, True),
        ((2560, 2560), 1280, False),
    ],
)
def test_only_stills_far_above_the_models_size_are_tiled(hw, imgsz, tiled):
    assert should_tile(hw, imgsz) == tiled


def test_a_picture_that_fits_is_one_view():
    assert tiled_layout((480, 640), (640, 640)) == whole_layout((480, 640), (640, 640))


@settings(derandomize=True, deadline=None)
@given(hw=sizes, input_hw=inputs)
def test_native_tiles_cover_the_picture_and_every_view_fits(hw, input_hw):
    *tiles, last = tiled_layout(hw, input_hw).views

    assert last.target == whole_view(hw, input_hw).target
    for view in tiles:
        for (x, y, width, height), (max_height, max_width) in ((view.source, hw), (view.target, input_hw)):
            assert 0 <= x < x + width <= max_width and 0 <= y < y + height <= max_height
    for axis, side in enumerate(hw[::-1] if tiles else ()):
        covered = np.zeros(side, bool)
        for view in tiles:
            covered[view.source[axis] :][: view.source[axis + 2]] |= view.source[2:] == view.target[2:]
        assert covered.all()


def seen_imperfectly(box, layout, rng):
    """Each view's box for the part of an object that it shows: off by up to 3% a side, and blind under 8 pixels."""
    boxes, scores = np.zeros((len(layout.views), 1, 4)), np.zeros((len(layout.views), 1, 1))
    for index, view in enumerate(layout.views):
        origin, size = np.array(view.source[:2]), np.array(view.source[2:])
        part = (box.reshape(2, 2) - origin).clip(0, size) * view.target[2:] / size + view.target[:2]
        sides = part[1] - part[0]
        if sides.min() > 0 and sides.max() >= 8:
            boxes[index] = (part + rng.uniform(-1, 1, (2, 2)) * np.minimum(0.03 * sides, 4)).ravel()
            scores[index] = rng.uniform(0.5, 1)
    return boxes, scores


@settings(derandomize=True, deadline=None, max_examples=300)
@given(hw=st.tuples(st.integers(1100, 7000), st.integers(1100, 7000)), input_hw=inputs, seed=st.integers(0, 2**32))
def test_any_object_anywhere_is_one_box(hw, input_hw, seed):
    rng, layout = np.random.default_rng(seed), tiled_layout(hw, input_hw)
    sides = np.minimum(np.exp(rng.uniform(np.log(20), np.log(4000))) * rng.uniform(0.4, 1, 2), hw[::-1])
    cut = np.array(layout.views[rng.integers(len(layout.views))].source[:2])
    corner = (cut - sides * rng.uniform(-0.3, 1.3, 2)).clip(0, hw[::-1] - sides)
    box = np.concatenate([corner, corner + sides])

    found = apply_nms(*seen_imperfectly(box, layout, rng), layout, Suppression())

    assert len(found) == 1
    assert iou(found.boxes[0], box) > 0.8


@pytest.mark.parametrize("side", [4, 16, 25, 28, 29, 32, 60, 159, 161, 400])
def test_an_object_swept_across_the_seams_is_always_one_box(side):
    hw = (544, 544)
    layout = tiled_layout(hw, (160, 160))

    for corner in range(0, min(300, 545 - side), 3):
        box = (corner, corner, corner + side, corner + side)
        found = BlobBackend().detect([paint(hw, [box])], layout)[0]

        assert len(found) == 1, box
        assert found.boxes[0] == pytest.approx(box, abs=0 if side < 20 else 3)


@pytest.mark.parametrize("gap", [0, 2])
def test_two_parked_cars_swept_across_a_seam_stay_two(gap):
    hw = (160, 416)
    layout = tiled_layout(hw, (160, 160))

    for x in range(100, 180):
        cars = [(x, 50, x + 9, 70), (x + 9 + gap, 50, x + 18 + gap, 70)]
        found = BlobBackend().detect([paint(hw, cars)], layout)[0]

        assert sorted(map(tuple, found.boxes.tolist())) == cars


def test_no_layer_of_a_huge_scene_is_left_objects_too_small_to_see():
    coarse = [view for view in tiled_layout((40_000, 40_000), (640, 640)).views if view.min_side]

    assert min(view.min_side * view.target[2] / view.source[2] for view in coarse) > 14
