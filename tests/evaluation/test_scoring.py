import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.scoring_cases import NAMES, found, random_boxes, sample, whole_image_coco
from rsedge.errors import InputError
from rsedge.evaluation import score
from rsedge.structures.boxes import iou, overlaps
from rsedge.structures.detections import Detections

A, B, C = (0, 0, 20, 20), (100, 0, 150, 50), (0, 200, 200, 400)


@settings(max_examples=40)
@given(seed=st.integers(0, 10_000), extent=st.sampled_from([20, 300, 3000]), images=st.integers(1, 4))
def test_map_equals_the_evaluator_on_whole_images(seed, extent, images):
    rng = np.random.default_rng(seed)
    samples, detections = [], []
    for _ in range(images):
        count = rng.integers(1, 200)
        samples.append(truth := sample(random_boxes(rng, count, extent), rng.integers(2, size=count)))
        picked = rng.integers(count, size=rng.integers(2 * count))
        boxes = np.vstack([truth.boxes[picked] + rng.uniform(-3, 3, (len(picked), 4)), random_boxes(rng, 30, extent)])
        class_ids = np.r_[truth.class_ids[picked], rng.integers(3, size=30)]
        detections.append(found(boxes, rng.integers(1, 20, len(boxes)) / 20, class_ids))  # with many ties

    scores = score(samples, detections, NAMES)

    sizes = [scores.by_size[size].ap if size in scores.by_size else -1 for size in ("small", "medium", "large")]
    assert [scores.map, scores.map50, scores.map75, *sizes] == pytest.approx(whole_image_coco(samples, detections))


@given(seed=st.integers(0, 10_000), counts=st.tuples(st.integers(0, 40), st.integers(0, 40)), least=st.floats(0.01, 1))
def test_sparse_overlaps_are_those_of_the_full_matrix(seed, counts, least):
    rng = np.random.default_rng(seed)
    first, second = (random_boxes(rng, count, 150) for count in counts)

    pairs = overlaps(first, second, least)

    assert sorted(zip(*pairs[:2], strict=True)) == list(
        zip(*np.nonzero(iou(first[:, None], second) >= least), strict=True)
    )


def test_a_dense_scene_is_not_capped():
    corners = np.mgrid[0:1000:20, 0:1200:20].reshape(2, -1).T
    boxes = np.hstack([corners, corners + 15])

    scores = score([sample(boxes)], [found(boxes)], NAMES)

    assert (scores.objects, scores.map, scores.recall) == (3000, 1, 1)


def test_a_difficult_object_may_be_found_once_or_missed():
    truth = [sample([A, B], difficult=[False, True])]

    assert score(truth, [found([A])], NAMES).map == 1
    once = score(truth, [found([B, A], [0.9, 0.8])], NAMES)
    assert (once.map, once.precision, once.objects) == (1, 1, 1)
    assert score(truth, [found([B, B, A], [0.9, 0.85, 0.8])], NAMES).map == 0.5


def test_detections_in_an_ignored_region_cost_nothing_and_labelled_objects_there_still_count():
    truth = [sample([A, (10, 210, 30, 230)], ignored=[C])]
    inside, mostly_outside = [(50, 250, 70, 270), (190, 250, 205, 270), (10, 210, 30, 230)], (195, 250, 215, 270)

    scores = score(truth, [found([*inside, A], [0.9, 0.8, 0.7, 0.6])], NAMES)

    assert (scores.map, scores.precision, scores.recall) == (1, 1, 1)
    assert score(truth, [found([mostly_outside, *inside, A])], NAMES).map == pytest.approx(2 / 3)


def test_counts_at_the_threshold():
    truth = [sample([A, B, C], [0, 1, 1]), sample([])]
    detections = [found([A, A, B, C], [0.9, 0.8, 0.7, 0.1], [0, 0, 0, 1]), found([A], 0.5, 2)]

    scores = score(truth, detections, NAMES, conf=0.25)

    assert (scores.precision, scores.recall, scores.duplicates) == (1 / 4, 1 / 3, 1)
    assert scores.confusion.tolist() == [[1, 0, 0, 0], [1, 0, 0, 1], [0, 0, 0, 0], [1, 0, 1, 0]]
    assert {name: group.recall for name, group in scores.by_size.items()} == {"small": 1, "medium": 0, "large": 0}
    assert list(scores.by_class) == ["car", "boat"]
    assert scores.pr_curves["boat"].tolist() == [1] * 51 + [0] * 50


def test_each_error_is_of_one_kind():
    far, shifted = (900, 900, 920, 920), (0, 300, 200, 500)
    truth = [sample([A, B, C, (500, 0, 520, 20)])]

    scores = score(truth, [found([A, A, B, shifted, far], [0.9, 0.8, 0.7, 0.6, 0.5], [0, 0, 1, 0, 0])], NAMES)

    assert scores.errors == {"missed": 1, "false": 2, "confused": 1, "badly_placed": 1}


@pytest.mark.parametrize("conf", [0.01, 0.3, 0.5, 0.77])
def test_the_score_curve_gives_what_each_threshold_gives(conf):
    rng = np.random.default_rng(0)
    truth = sample(random_boxes(rng, 80, 600), rng.integers(2, size=80), ignored=[(0, 0, 200, 200)])
    boxes = np.tile(truth.boxes, (2, 1)) + rng.uniform(-9, 9, (160, 4))
    detections = found(boxes, rng.integers(1, 100, 160) / 100, np.tile(truth.class_ids, 2))

    scores = score([truth], [detections], NAMES, conf)

    curve, at = scores.score_curve, round(100 * conf) - 1
    assert (curve.precision[at], curve.recall[at]) == pytest.approx((scores.precision, scores.recall))


def test_the_best_threshold_lies_between_the_false_and_the_true_scores():
    assert score([sample([A, B])], [found([A, B, C], [0.9, 0.7, 0.5])], NAMES).best_conf == 0.61
    assert score([sample([A])], [found([B])], NAMES).best_conf is None


def test_no_detections_score_zero_and_no_objects_are_an_error():
    assert score([sample([A])], [Detections.empty()], NAMES).map == 0
    with pytest.raises(InputError, match="nothing to score"):
        score([sample([])], [found([A])], NAMES)


def test_scoring_needs_no_video_raster_or_inference_library():
    code = "import sys, rsedge.evaluation; print(*{'av', 'openvino', 'rasterio', 'torch'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
