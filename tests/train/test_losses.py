import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rsedge
from rsedge_train import build_model
from rsedge_train.anchors import anchor_iou_loss, fit_anchors
from rsedge_train.data.labels import Labels
from rsedge_train.losses.boxes import BoxLoss, BoxPairs
from rsedge_train.losses.detection import DetectionLoss
from rsedge_train.losses.targets import Assigner

LOSSES = ["ciou", "siou", "wiou1", "wiou2", "wiou3", "awiou"]
boxes = st.tuples(*[st.integers(0, 30)] * 2, *[st.integers(1, 40)] * 2).map(
    lambda b: (*b[:2], b[0] + b[2], b[1] + b[3])
)


def plain_loss(name, a, b, mean):
    w, h, w2, h2 = a[2] - a[0], a[3] - a[1], b[2] - b[0], b[3] - b[1]
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    iou = shared / (w * h + w2 * h2 - shared)
    dx, dy = (a[0] + a[2] - b[0] - b[2]) / 2, (a[1] + a[3] - b[1] - b[3]) / 2
    wide, high = max(a[2], b[2]) - min(a[0], b[0]), max(a[3], b[3]) - min(a[1], b[1])
    distance = (dx**2 + dy**2) / (wide**2 + high**2)
    if name == "ciou":
        v = 4 / math.pi**2 * (math.atan(w2 / h2) - math.atan(w / h)) ** 2
        return 1 - iou + distance + (v * v / (1 - iou + v) if v else 0)
    if name == "siou":
        gamma = 2 - 2 * abs(dx * dy) / (dx**2 + dy**2) if dx or dy else 2
        delta = 2 - math.exp(-gamma * (dx / wide) ** 2) - math.exp(-gamma * (dy / high) ** 2)
        omega = sum((1 - math.exp(-abs(p - q) / max(p, q))) ** 4 for p, q in [(w, w2), (h, h2)])
        return 1 - iou + (delta + omega) / 2
    term = 1 - iou**3 if name == "awiou" else 1 - iou
    beta = term / mean
    focus = {"wiou1": 1, "wiou2": beta**0.5}.get(name, beta / (3 * 1.9 ** (beta - 3)))
    return focus * math.exp(distance) * term


@pytest.mark.parametrize("name", LOSSES)
@given(predicted=boxes, target=boxes)
def test_box_losses_match_their_formulas_and_have_finite_gradients(name, predicted, target):
    loss, box = BoxLoss(name), torch.tensor([predicted], dtype=torch.float32, requires_grad=True)
    loss.running_mean.fill_(0.4)

    value = loss(BoxPairs(box, torch.tensor([target], dtype=torch.float32)))
    value.backward()

    assert value.item() == pytest.approx(plain_loss(name, predicted, target, 0.4), abs=1e-4)
    assert box.grad.isfinite().all()


@given(first=boxes, second=boxes)
def test_the_loss_and_soft_nms_mean_the_same_by_siou(first, second):
    siou = BoxPairs(*torch.tensor([[first], [second]], dtype=torch.float32)).siou().item()
    _, scores = rsedge.soft_nms([first, second], [1.0, 0.5], sigma=0.5, min_score=0.0)
    assert scores[1] == pytest.approx(0.5 * math.exp(-(max(siou, 0) ** 2) / 0.5), rel=1e-4)


def test_the_running_mean_follows_the_loss():
    loss, pairs = BoxLoss("awiou"), BoxPairs(torch.tensor([[0.0, 0, 10, 10]]), torch.tensor([[0.0, 0, 10, 5]]))
    for _ in range(1000):
        loss(pairs)
    assert loss.state_dict()["running_mean"] == pytest.approx(1 - 0.5**3, abs=1e-3)


def labels_of(objects=(), ignored=()):
    as_boxes = [np.array(each, np.float32).reshape(-1, 4) for each in (objects, ignored)]
    return Labels(as_boxes[0], np.zeros(len(objects), np.int32), as_boxes[1])


@pytest.fixture(scope="module")
def assign():
    model = build_model("yolo-hr-n", 1)
    return Assigner(128, model.arch.strides, model.anchor_sizes())


@given(objects=st.lists(boxes, max_size=20))
def test_each_prediction_answers_for_one_object_that_it_can_reach(assign, objects):
    targets = assign([labels_of(), labels_of(objects)])

    assert len(set(targets.indices.tolist())) == len(targets.indices) >= bool(objects)
    assert {tuple(box) for box in targets.boxes.tolist()} <= set(objects)
    centres, (least, reach, _) = (targets.boxes[:, :2] + targets.boxes[:, 2:]) / 2, targets.priors.chunk(3, dim=1)
    assert ((least <= centres) & (centres <= least + reach)).all()


def test_every_car_of_a_tight_row_is_answered_for(assign):
    row = [(4, top, 24, top + 8) for top in range(3, 110, 9)]
    assert {tuple(box) for box in assign([labels_of(row)]).boxes.tolist()} == set(row)


def test_a_confident_prediction_costs_nothing_in_an_ignored_region(assign):
    logits = torch.full((1, 1272, 6), -20.0)
    logits[0, 0, 4] = 20  # in the top left cell

    def objectness_loss(region):
        return DetectionLoss("siou")(logits, assign([labels_of(ignored=[region])]))[1]

    assert objectness_loss((0, 0, 20, 20)) < 1e-4
    assert objectness_loss((70, 70, 90, 90)) > 1


def test_differential_evolution_fits_anchors_better_than_kmeans():
    sizes = np.exp(np.random.default_rng(0).normal(3.3, 0.7, (500, 2))).astype(np.float32)
    by_de, by_kmeans = (fit_anchors(sizes, 3, method, 0).reshape(-1, 2) for method in ("de", "kmeans"))

    assert anchor_iou_loss(sizes, by_de) < anchor_iou_loss(sizes, by_kmeans)
    assert (np.diff(by_de.prod(axis=1)) > 0).all()


def test_a_single_box_still_gives_every_head_its_own_anchors():
    anchors = fit_anchors(np.array([[20, 10]], np.float32), 7, "kmeans", 0)
    assert len(np.unique(anchors.reshape(-1, 2), axis=0)) == 21
