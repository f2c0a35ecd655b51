"""NMS cases that every implementation must get right. They are small enough for the plain reference."""

from typing import NamedTuple

import numpy as np

from fixtures.candidates import chain, crowd, grid, pile, scene
from rsedge.structures.layout import Layout, View, whole_layout
from rsedge.structures.suppression import Suppression


class Case(NamedTuple):
    boxes: np.ndarray  # (V, N, 4)
    scores: np.ndarray  # (V, N, C)
    layout: Layout
    rule: Suppression


def unscaled(candidates, side=16384, **rule):
    """One view that is the picture itself."""
    layout = whole_layout((side, side), (side, side))
    return Case(*candidates.as_predictions(), layout, Suppression(**{"max_detections": 400} | rule))


def _not_numbers():
    boxes, scores, layout, rule = unscaled(crowd(80, 5, classes=2))
    for row, value in enumerate((np.nan, np.inf, -np.inf)):
        boxes[0, row, row] = value
        scores[0, 10 + row] = value
        scores[0, 20 + row, 0] = value
    return Case(boxes, scores, layout, rule)


def _tiles():
    """Two overlapping tiles with bounds, and a shrunken, padded view of the whole that answers for large boxes."""
    views = (
        View((0, 0, 160, 150), (0, 0, 160, 150), bounds=(-np.inf, -np.inf, 155, np.inf)),
        View((101, 0, 160, 150), (0, 0, 160, 150), bounds=(106, -np.inf, np.inf, np.inf)),
        View((0, 0, 261, 150), (0, 34, 160, 92), min_side=30),
    )
    seen = [
        crowd(70, seed, per_object=4, classes=3, spacing=40, scores=(0.1, 1)).as_predictions(3) for seed in range(3)
    ]
    boxes, scores = (np.concatenate(arrays) for arrays in zip(*seen, strict=True))
    return Case(boxes - 40, scores, Layout((150, 261), (160, 160), views), Suppression(max_detections=400))


def _mixed_classes():
    """Each object is found under several classes."""
    return crowd(100, 7, spacing=25)._replace(class_ids=np.arange(100, dtype=np.int32) % 3)


_SQUARE = (10, 10, 30, 30)

CASES = {
    "empty": unscaled(scene([], [])),
    "no candidate": unscaled(grid(70, 0.1)),
    "one box": unscaled(scene([_SQUARE], [0.25])),
    "crowd": unscaled(crowd(200, 1, classes=3, spacing=25)),
    "crowd at a low threshold": unscaled(crowd(150, 2, spacing=25, scores=(0, 1)), min_score=0.001),
    "plain IoU": unscaled(crowd(100, 3, spacing=25), overlap="iou", sigma=0.5, min_score=0.05),
    "hard": unscaled(crowd(150, 4, classes=2, spacing=20), method="hard", overlap="iou", min_score=0),
    "hard S-IoU": unscaled(crowd(100, 4, spacing=20), method="hard", threshold=0.3),
    "no suppression": unscaled(crowd(100, 4, scores=(0, 1)), method="none"),
    "ties": unscaled(scene([_SQUARE] * 3 + [(90, 10, 99, 30)] * 3, [0.5] * 6, [0, 1, 0, 0, 0, 1]), min_score=1e-4),
    "class-agnostic": unscaled(_mixed_classes(), class_agnostic=True),
    "class-agnostic, hard": unscaled(_mixed_classes(), class_agnostic=True, method="hard", overlap="iou"),
    "mixed classes kept apart": unscaled(_mixed_classes()),
    "not numbers": _not_numbers(),
    "one great pile": unscaled(pile(300), min_score=0.001),
    "a long chain": unscaled(chain(90)),
    "more than fit": unscaled(grid(300, np.random.default_rng(0).uniform(0.3, 1, 300)), max_detections=100),
    "more than fit, all tied": unscaled(grid(150, 0.5), max_detections=70),
    "just as many as fit": unscaled(grid(64, 0.5), max_detections=64),
    "4 to 4,000 px": unscaled(crowd(200, 6, per_object=5, sides=(4, 4000), spacing=500), min_score=0.05),
    "tiles": _tiles(),
}


def assert_close(found, expected):
    assert (found.class_ids.tolist(), found.truncated) == (expected.class_ids.tolist(), expected.truncated)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
    np.testing.assert_allclose(found.scores, expected.scores, rtol=5e-5)


def assert_identical(found, expected):
    assert found.truncated == expected.truncated
    for field in ("scores", "class_ids", "boxes"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))
