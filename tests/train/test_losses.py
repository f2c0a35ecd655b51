import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rsedge
from rsedge.structures.boxes import iou
from rsedge_train import build_model
from rsedge_train.data.labels import Labels
from rsedge_train.heads.anchor_fitting import anchor_iou_loss, fit_anchors
from rsedge_train.heads.anchor_free import AnchorFreeHeads
from rsedge_train.heads.box_losses import BoxLoss, BoxPairs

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


def labels_of(objects=(), ignored=(), class_id=0):
    as_boxes = [np.array(each, np.float32).reshape(-1, 4) for each in (objects, ignored)]
    return Labels(as_boxes[0], np.full(len(objects), class_id, np.int32), as_boxes[1])


@pytest.fixture(scope="module")
def anchor_heads():
    return build_model("yolo-hr-n", 1).heads


def anchor_free_heads(groups=()):
    return AnchorFreeHeads((8, 8, 8), (8, 16, 32), 3, groups)


def loss_of(heads, logits, *batch):
    return heads.loss(logits, heads.targets(batch, heads.grid((128, 128))), BoxLoss("siou"))


def fitted(heads, labels):
    """The boxes and scores that minimise the loss, found by descent on the logits themselves."""
    grid = heads.grid((128, 128))
    logits = heads[0].bias.detach()[: heads.row_length].expand(1, len(grid), -1).clone().requires_grad_()
    optimizer, targets = torch.optim.Adam([logits], 0.2), heads.targets([labels], grid)
    for step in range(150):
        optimizer.param_groups[0]["lr"] = 0.2 * (1 - step / 150)
        optimizer.zero_grad()
        heads.loss(logits, targets, BoxLoss("siou")).sum().backward()
        optimizer.step()
    return heads.decode(logits.detach()[0], grid.priors)


@given(objects=st.lists(boxes, max_size=20))
def test_each_anchor_answers_for_one_object_that_it_can_reach(anchor_heads, objects):
    indices, matched, *_, priors = anchor_heads.targets(
        [labels_of(), labels_of(objects)], anchor_heads.grid((128, 128))
    )

    assert len(set(indices.tolist())) == len(indices) >= bool(objects)
    assert {tuple(box) for box in matched.tolist()} <= set(objects)
    centres, (least, reach, _) = (matched[:, :2] + matched[:, 2:]) / 2, priors.chunk(3, dim=1)
    assert ((least <= centres) & (centres <= least + reach)).all()


ROW = [(4, top, 24, top + 8) for top in range(3, 110, 9)]


def test_every_car_of_a_tight_row_gets_an_anchor(anchor_heads):
    _, matched, *_ = anchor_heads.targets([labels_of(ROW)], anchor_heads.grid((128, 128)))
    assert {tuple(box) for box in matched.tolist()} == set(ROW)


def test_the_anchor_free_loss_is_least_with_one_good_box_on_each_object_from_tiny_to_large():
    objects = [*ROW, (62, 6, 66, 11), (40, 30, 125, 120)]

    boxes, scores = fitted(anchor_free_heads(), labels_of(objects, class_id=1))

    best, class_ids = scores.max(dim=1)
    keep, _ = rsedge.soft_nms(boxes, best, class_ids, sigma=0.15, min_score=0.3)
    assert len(keep) == len(objects) and (class_ids[keep] == 1).all()
    assert (iou(boxes.numpy()[keep, None], np.array(objects)).max(axis=0) > 0.8).all()


def test_an_object_of_a_group_teaches_the_likeliest_of_its_classes_and_nothing_of_the_others():
    heads, logits = anchor_free_heads(groups=((1, 2),)), torch.zeros(1, 336, 7)
    logits[..., 4:] = torch.tensor([-1.0, -4.0, -3.0])
    logits.requires_grad_()

    loss_of(heads, logits, labels_of([(12, 12, 28, 28)], class_id=3)).sum().backward()

    centre = logits.grad[0, 2 * 16 + 2, 4:]
    assert centre.sign().tolist() == [1, 0, -1]
    assert (logits.grad[0, 200, 4:] > 0).all()


@given(objects=st.lists(boxes, max_size=20), scale=st.sampled_from([0.0, 1.0, 200.0]))
def test_the_anchor_free_loss_has_finite_gradients_whatever_is_predicted(objects, scale):
    logits = (torch.randn(2, 336, 7, generator=torch.manual_seed(0)) * scale).requires_grad_()
    loss_of(anchor_free_heads(), logits, labels_of(), labels_of(objects)).sum().backward()
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize("arch", ["yolo-hr-n", "aerial-n"])
def test_a_confident_prediction_costs_nothing_in_an_ignored_region(arch):
    heads = build_model(arch, 1).heads
    logits = torch.full((1, len(heads.grid((128, 128))), heads.row_length), -20.0)
    logits[0, 0, 4] = 20  # in the top left cell

    assert loss_of(heads, logits, labels_of(ignored=[(0, 0, 20, 20)])).sum() < 1e-4
    assert loss_of(heads, logits, labels_of(ignored=[(70, 70, 90, 90)])).sum() > 1


def test_differential_evolution_fits_anchors_better_than_kmeans():
    sizes = np.exp(np.random.default_rng(0).normal(3.3, 0.7, (500, 2))).astype(np.float32)
    by_de, by_kmeans = (fit_anchors(sizes, 3, method, 0).reshape(-1, 2) for method in ("de", "kmeans"))

    assert anchor_iou_loss(sizes, by_de) < anchor_iou_loss(sizes, by_kmeans)
    assert (np.diff(by_de.prod(axis=1)) > 0).all()


def test_a_single_box_still_gives_every_head_its_own_anchors():
    anchors = fit_anchors(np.array([[20, 10]], np.float32), 7, "kmeans", 0)
    assert len(np.unique(anchors.reshape(-1, 2), axis=0)) == 21
