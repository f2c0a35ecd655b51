import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsedge.ops.fusion import fuse, voting_suppression
from rsedge.structures.boxes import iou
from rsedge.structures.detections import Detections
from rsedge.structures.suppression import Suppression


def found(*rows, truncated=False):
    """Each row is a box, its score and its class."""
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int32), truncated)


def fused(*passes, scales=None, usual=None, **rule):
    return fuse(passes, scales or [1.0] * len(passes), usual, Suppression(**{"min_score": 0.0} | rule))


def plain_fusion(passes, scales, usual):
    rows = [(each, number) for number, one in enumerate(passes) for each in one]
    objects, voters = [], []

    def overlap(a, b):
        return float(iou(np.array(a.box), np.array(b.box))) * (a.class_id == b.class_id)

    for each, number in sorted(rows, key=lambda row: -row[0].score):
        if all(overlap(each, members[0][0]) <= 0.55 for members in objects):
            objects.append([(each, number)])
        elif each.score >= 0.05:
            voters.append((max(objects, key=lambda members: overlap(each, members[0][0])), (each, number)))
    for members, voter in voters:
        members.append(voter)
    for members in objects:
        (x1, y1, x2, y2), class_id = members[0][0].box, members[0][0].class_id
        say = [min(1, max(x2 - x1, y2 - y1) * scale / usual[class_id]) ** 2 for scale in scales]
        best = [max((each.score for each, n in members if n == number), default=0) for number in range(len(passes))]
        box = np.average([each.box for each, _ in members], 0, [each.score * say[n] for each, n in members])
        yield *box, np.average(np.power(best, 1.5), weights=say) ** (1 / 1.5), class_id


def crowd(seed, count):
    rng = np.random.default_rng(seed)
    corners, sides, classes = (
        rng.uniform(0, 80, (count, 2)),
        rng.uniform(8, 30, (count, 2)),
        rng.integers(2, size=count),
    )
    boxes = np.hstack([corners, corners + sides])
    tables = (np.column_stack([boxes + rng.normal(0, 1, boxes.shape), rng.random(count) ** 2, classes]) for _ in "abc")
    return [found(*table[rng.random(count) < 0.8]) for table in tables]


@given(seed=st.integers(0, 10_000), count=st.integers(0, 25))
def test_it_matches_a_plain_reference(seed, count):
    passes, scales, usual = crowd(seed, count), [1.0, 0.5, 1.3], (20.0, 35.0)

    result = fused(*passes, scales=scales, usual=usual)

    expected = np.reshape(sorted(plain_fusion(passes, scales, usual), key=lambda row: -row[4]), (-1, 6))
    assert np.column_stack([result.boxes, result.scores, result.class_ids]) == pytest.approx(expected, rel=1e-4)


@given(seed=st.integers(0, 10_000), conf=st.floats(0.01, 0.7))
def test_a_threshold_only_leaves_objects_out(seed, conf):
    passes, floor = crowd(seed, 25), voting_suppression(Suppression(conf)).min_score

    result = fused(*(each[each.scores >= floor] for each in passes), min_score=conf)

    everything = fused(*passes)
    assert np.array_equal(result.boxes, everything.boxes[everything.scores >= conf])
    assert np.array_equal(result.scores, everything.scores[everything.scores >= conf])


def test_what_one_pass_alone_sees_is_outvoted_unless_it_was_too_small_for_the_others():
    passes = found((0, 0, 10, 10, 0.6, 0)), found(), found(), found()

    assert len(fused(*passes, min_score=0.25)) == 0
    assert fused(*passes, scales=[2, 0.5, 0.5, 0.5], usual=[20]).scores[0] > 0.5


def test_the_rules_of_nms_hold_across_passes():
    a, other_class, beside = (0, 0, 10, 10, 0.9, 0), (0, 0, 10, 10, 0.8, 1), (4, 0, 14, 10, 0.8, 0)

    assert fused(found(a), found(other_class)).class_ids.tolist() == [0, 1]
    assert fused(found(a), found(other_class), class_agnostic=True).class_ids.tolist() == [0]
    assert len(fused(found(a), found(beside))) == 2
    assert len(fused(found(a), found(beside), method="hard", overlap="iou", threshold=0.3)) == 1
    assert fused(found(a), found((1, 0, 11, 10, 0.9, 0)), method="hard", threshold=0.9).scores == pytest.approx([0.9])


def test_a_list_is_flagged_only_where_a_limit_cost_objects():
    a, b, weak = (0, 0, 10, 10, 0.9, 0), (20, 0, 30, 10, 0.8, 0), (40, 0, 50, 10, 0.1, 0)

    cut = fused(found(a, b), found(a, b), max_detections=1)

    assert (cut.scores.tolist(), cut.truncated) == ([pytest.approx(0.9)], True)
    assert fused(found(a, b, truncated=True), found(a), min_score=0.25).truncated
    assert not fused(found(a, weak, truncated=True), found(a), min_score=0.25).truncated


def test_a_box_without_area_stays_finite():
    assert fused(found((5, 5, 5, 5, 0.9, 0)), found(), usual=[0.0]).boxes.tolist() == [[5, 5, 5, 5]]
