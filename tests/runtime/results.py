"""Comparing detections."""

import numpy as np

from rsedge.structures.boxes import iou


def assert_identical(found, expected):
    assert len(expected) > 0
    for name in ("boxes", "scores", "class_ids"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


def share_matched(these, those, min_iou=0.8):
    """The share of the confident ones among `these` that `those` have too."""
    confident = these.select(these.scores > 0.4)
    assert len(confident) >= 10
    same = (iou(confident.boxes[:, None], those.boxes) > min_iou) & (confident.class_ids[:, None] == those.class_ids)
    return same.any(axis=1).mean()
