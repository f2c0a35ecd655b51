"""NMS kernel: its source under each sanitizer, and the compiled kernel where there is a GPU."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings

from fixtures.candidates import chain, crowd, grid, pile, scene
from rsedge.native.cuda import ResultBlock
from rsedge.ops.nms import apply_nms, soft_nms
from rsedge.structures.suppression import Suppression
from tests.plugins import jobs
from tests.plugins.cases import CASES, assert_close, assert_identical, unscaled
from tests.plugins.devices import EmulatedGpu, Gpu, build_emulation
from tests.plugins.programs import PLUGINS
from tests.plugins.reference import plain_apply_nms
from tests.plugins.strategies import crowds, rules


def select_batch(device, boxes, scores, layout, rule):
    return ResultBlock(len(boxes), rule.max_detections).read(device.run(jobs.select_block, boxes, scores, layout, rule))


def nms_one(device, case):
    return select_batch(device, case.boxes[None], case.scores[None], case.layout, case.rule)[0]


@pytest.mark.parametrize("name", CASES)
def test_matches_the_definition_and_has_the_bits_of_the_cpu(device, name):
    found = nms_one(device, CASES[name])

    assert_close(found, plain_apply_nms(*CASES[name]))
    assert_identical(found, apply_nms(*CASES[name]))


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(crowds(most=100), rules)
def test_matches_the_definition_on_any_crowd(device, candidates, rule):
    case = unscaled(candidates)._replace(rule=rule)

    found = nms_one(device, case)

    assert_close(found, plain_apply_nms(*case))
    assert_identical(found, apply_nms(*case))


def test_pictures_of_a_batch_stay_apart(device):
    cases = [unscaled(crowd(60, seed, scores=(0, seed / 4)), max_detections=5) for seed in range(5)]
    boxes, scores = (np.stack([case[field] for case in cases]) for field in (0, 1))

    batch = select_batch(device, boxes, scores, cases[0].layout, cases[0].rule)

    assert {found.truncated for found in batch} == {False, True}
    for found, case in zip(batch, cases, strict=True):
        assert_identical(found, apply_nms(*case))


def test_without_views_it_is_soft_nms_and_spare_rows_are_zero(device):
    boxes, scores, class_ids = crowd(100, classes=3)
    boxes, class_ids = boxes - 100, class_ids * 1000 - 7
    keep, new_scores = soft_nms(boxes, scores, class_ids)
    rule, layout = Suppression(max_detections=50), ResultBlock(1, 50)

    block = device.run(jobs.select_block, boxes[None, None], scores[None, None, :, None], None, rule, class_ids)

    assert layout.indices(block, 0).tolist() == keep.tolist()
    block.view(np.int32)[0] = 50  # the count, so that every row is read
    [found] = layout.read(block)
    for column, kept in (found.boxes, boxes[keep]), (found.scores, new_scores), (found.class_ids, class_ids[keep]):
        np.testing.assert_array_equal(column[: len(keep)], kept)
        assert len(column) > len(keep) and not column[len(keep) :].any()


def test_a_sum_of_penalties_that_wraps_round_revives_nothing(device):
    small = grid(100, 0.9)  # each of which takes all that there is from the large box
    case = unscaled(scene([*small.boxes, (0, 0, 1000, 40)], [*small.scores, 0.8]), overlap="iou", sigma=1e-9)

    assert len(nms_one(device, case)) == 100


def test_a_pile_whose_scores_decay_to_zero_has_the_bits_of_the_cpu(device):
    case = unscaled(pile(100), min_score=0, sigma=0.01)

    assert_identical(nms_one(device, case), apply_nms(*case))


def test_a_graph_replays_on_new_input(device):
    boxes, scores, layout, rule = unscaled(crowd(60))
    in_turn = [scores, scores * 0, scores * 0.5]

    results = device.run(jobs.replay, boxes[None], [scores[None] for scores in in_turn], layout, rule)

    for [found], scores in zip(results, in_turn, strict=True):
        assert_identical(found, apply_nms(boxes, scores, layout, rule))


def test_a_capture_that_fails_or_is_empty_is_an_error(device):
    failed, empty = device.run(jobs.capture_badly)

    assert "must not be NULL" in failed
    assert "nothing was queued" in empty


@pytest.mark.parametrize(("multiprocessors", "threads"), [(1, 32), (2, 1024)])
def test_other_shapes_of_device(asan, multiprocessors, threads):
    case = unscaled(crowd(1100, per_object=20), method="hard")  # more than 32 groups
    asan.run(jobs.emulate_device, multiprocessors, threads)
    try:
        assert_identical(nms_one(asan, case), apply_nms(*case))
    finally:
        asan.close()


def reversed_and_tied(candidates):
    return scene(candidates.boxes[::-1], np.full(len(candidates.scores), 0.9))


@pytest.mark.parametrize(
    "case",
    [
        unscaled(chain(600)),
        unscaled(chain(600), method="hard", overlap="iou"),
        unscaled(reversed_and_tied(chain(600))),
        unscaled(
            scene(
                chain(300).boxes * (4, 1, 1, 1) + np.outer(np.arange(300), (0, 0, 15, 0)) + (0, 0, 0.1, 0),
                chain(300).scores,
            ),
            overlap="iou",
        ),
    ],
    ids=["soft", "hard", "tied", "barely touching"],
)
def test_a_chain_does_not_take_a_round_for_each_box(asan, case):
    found, barriers = asan.run(jobs.count_barriers, 3, *case)

    assert_identical(found, apply_nms(*case))
    assert barriers < len(found) / 4  # parallel rounds alone take about two a box


def test_the_emulation_notices_a_missing_barrier(tmp_path):
    shutil.copytree(PLUGINS / "cuda", tmp_path / "cuda")
    source = tmp_path / "cuda" / "nms_kernel.cuh"
    source.write_text(source.read_text().replace("blocks_.sync();\n      kept += winners;", "kept += winners;"))
    build_emulation(tmp_path, "tsan", plugins=tmp_path)

    with pytest.raises(AssertionError, match="ThreadSanitizer: data race"):
        nms_one(EmulatedGpu(tmp_path, "tsan"), CASES["crowd"])


LARGE = {
    "crowd": lambda: unscaled(crowd(10_000, classes=10), max_detections=5000),
    "evaluation": lambda: unscaled(crowd(200_000, scores=(0, 1)), min_score=0.001, max_detections=200_000),
    "cut": lambda: unscaled(crowd(50_000, sides=(4, 400)), min_score=0.001, max_detections=5000),
    "hard": lambda: unscaled(crowd(50_000, spacing=20), method="hard", overlap="iou", max_detections=50_000),
    "pile": lambda: unscaled(pile(10_000), min_score=0.001),
    "chain": lambda: unscaled(chain(3000), max_detections=5000),
    "tied": lambda: unscaled(grid(20_000, 0.5), max_detections=5000),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", LARGE)
def test_large_inputs_give_the_bits_of_the_cpu_every_time(gpu, name):
    case = LARGE[name]()
    expected = apply_nms(*case)

    for [found] in gpu.run(jobs.replay, case.boxes[None], [case.scores[None]] * 10, case.layout, case.rule):
        assert_identical(found, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("pictures", [3, 300])
def test_large_batches(gpu, pictures):
    cases = [unscaled(crowd(500, seed)) for seed in range(pictures)]
    boxes, scores = (np.stack([case[field] for case in cases]) for field in (0, 1))

    for found, case in zip(select_batch(gpu, boxes, scores, cases[0].layout, cases[0].rule), cases, strict=True):
        assert_identical(found, apply_nms(*case))


@pytest.mark.gpu
def test_large_nms_jobs_on_several_streams_at_once(gpu):
    """Each wants every multiprocessor, and its blocks wait for each other."""
    cases = [unscaled(crowd(10_000, seed), min_score=0.001) for seed in range(3)]

    def on_a_stream_of_its_own(case):
        return Gpu().run(jobs.replay, case.boxes[None], [case.scores[None]] * 100, case.layout, case.rule)

    with ThreadPoolExecutor(len(cases)) as pool:
        for results, case in zip(pool.map(on_a_stream_of_its_own, cases), cases, strict=True):
            expected = apply_nms(*case)
            for [found] in results:
                assert_identical(found, expected)
