"""The definitions, one box at a time and in double precision: slow, and plain enough to check by eye."""

import math

import numpy as np

from rsedge.structures.detections import Detections


def plain_iou(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def plain_siou(a, b):
    iou = plain_iou(a, b)
    if iou == 0:
        return 0  # or less, which suppresses no more
    dx, dy = (a[0] + a[2] - b[0] - b[2]) / 2, (a[1] + a[3] - b[1] - b[3]) / 2
    width, height = max(a[2], b[2]) - min(a[0], b[0]), max(a[3], b[3]) - min(a[1], b[1])
    gamma = 2 - 2 * abs(dx * dy) / (dx**2 + dy**2) if dx or dy else 2
    distance = (1 - math.exp(-gamma * (dx / width) ** 2)) + (1 - math.exp(-gamma * (dy / height) ** 2))
    sides = (a[2] - a[0], b[2] - b[0]), (a[3] - a[1], b[3] - b[1])
    shape = sum((1 - math.exp(-abs(one - other) / max(one, other))) ** 4 for one, other in sides)
    return iou - (distance + shape) / 2


def plain_nms(boxes, scores, class_ids, rule):
    """The index and final score of each kept box, best first."""
    overlap_of = plain_siou if rule.overlap == "siou" else plain_iou
    min_score = float(np.float32(rule.min_score))
    waiting = {
        i: score
        for i, score in enumerate(scores)
        if min_score <= score < math.inf and all(map(math.isfinite, boxes[i]))
    }
    kept = {}
    while waiting:
        best = max(waiting, key=waiting.__getitem__)  # the first of equals
        kept[best] = waiting.pop(best)
        for i in [i for i in waiting if rule.class_agnostic or class_ids[i] == class_ids[best]]:
            overlap = max(overlap_of(boxes[best], boxes[i]), 0)
            if rule.method == "soft":
                waiting[i] *= math.exp(-(overlap**2) / rule.sigma)
            if waiting[i] < min_score or (rule.method == "hard" and overlap > rule.threshold):
                del waiting[i]
    return kept


def plain_apply_nms(boxes, scores, layout, rule):
    """One picture's detections from (V, N, 4) boxes and (V, N, C) scores."""
    height, width = layout.source_hw
    candidates = []
    for view, view_boxes, view_scores in zip(layout.views, boxes.astype(float), scores.astype(float), strict=True):
        scale = np.tile(np.divide(view.source[2:], view.target[2:]), 2)
        mapped = (view_boxes - view.target[:2] * 2) * scale + view.source[:2] * 2
        for (x1, y1, x2, y2), row in zip(
            mapped.tolist(), np.nan_to_num(view_scores, nan=-1, posinf=np.inf), strict=True
        ):
            left, top, right, bottom = view.bounds
            is_inside = left <= x1 and top <= y1 and x2 <= right and y2 <= bottom
            is_visible = min(x2, width) > max(x1, 0) and min(y2, height) > max(y1, 0)
            if is_inside and is_visible and max(x2 - x1, y2 - y1) >= view.min_side:
                candidates.append(((x1, y1, x2, y2), float(row.max()), int(row.argmax())))

    corners, best_scores, class_ids = zip(*candidates, strict=True) if candidates else ((), (), ())
    kept = plain_nms(corners, best_scores, class_ids, rule)
    listed = list(kept)[: rule.max_detections]
    return Detections(
        np.array([corners[i] for i in listed]).reshape(-1, 4).clip(0, (width, height, width, height)),
        np.array([kept[i] for i in listed]),
        np.array([class_ids[i] for i in listed]),
        truncated=len(kept) > len(listed),
    )
