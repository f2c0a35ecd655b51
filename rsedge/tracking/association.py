"""Deciding which detection continues which track."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsedge.structures.boxes import greedy_match, overlaps
from rsedge.structures.detections import Detections
from rsedge.tracking.tracks import Tracks

CONFIDENT = 0.5
_MIN_IOU = 0.25
_OTHER_CLASS_COST = 0.2
_WIDE_MARGIN = 0.75  # in lengths of the object, on every side
_TOP_SPEED = 12  # lengths a second: a car at 190 km/h
_BORDER = 2.5  # in lengths of the object, from the frame's edge
_DUPLICATE_IOU = 0.6
_WEAK_DUPLICATE_IOU = 0.15  # a weak box that straddles two parked cars overlaps each by little more


def associate(
    tracks: Tracks, found: Detections, wh: tuple[int, int], now: float
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The row of each detection's track or -1, and which of the detections without one are new objects.

    Confirmed tracks choose before tentative ones, and each among the confident detections before the weak ones. What
    is left gets a wider search, for objects that move further than their own length between two frames.
    """
    expected = tracks.expected_boxes(now)
    rows = np.full(len(found), -1)
    which, near, iou = overlaps(found.boxes, np.clip(expected, 0, wh * 2), _WEAK_DUPLICATE_IOU)
    weak, other_class = found.scores[which] < CONFIDENT, found.class_ids[which] != tracks.class_ids[near]
    stage = 2 * (tracks.ids[near] < 0) + weak
    # A close fit outranks the stages, or a confident neighbour would take the track of a weakly seen object.
    order = np.lexsort((_OTHER_CLASS_COST * other_class - iou, stage, iou < 0.5))
    order = order[iou[order] >= _MIN_IOU]
    taken = order[greedy_match(which[order], near[order])]
    rows[which[taken]] = near[taken]

    # Soft NMS leaves second boxes on an object, with lowered scores. They lie on a track that has been served.
    served = np.zeros(len(tracks), np.bool_)
    served[near[taken]] = True
    duplicate = served[near] & (iou > np.where(weak & ~other_class, _WEAK_DUPLICATE_IOU, _DUPLICATE_IOU))
    spare = rows < 0
    spare[which[duplicate]] = False
    if spare.any():
        # A row of parked cars that comes into view one after another looks like one car that drives along it.
        well_inside = np.minimum(tracks.positions(), wh - tracks.positions()).min(axis=1) > _BORDER * tracks.lengths()
        young = (tracks.ids < 0) & (tracks.misses == 0) & well_inside
        roaming = ~served & (tracks.are_driving() | young)
        which, near = _search_wider(found, np.flatnonzero(spare), tracks, np.flatnonzero(roaming), expected, now)
        rows[which] = near
    return rows, _without_duplicates(found, spare & (rows < 0))


def _search_wider(
    found: Detections,
    spare: NDArray[np.intp],
    tracks: Tracks,
    roaming: NDArray[np.intp],
    expected: NDArray[np.float64],
    now: float,
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pairs of a spare detection and a roaming track of its class that can have got there, nearest first."""
    if not len(roaming):
        return roaming, roaming
    which, near, _ = overlaps(_widened(found.boxes[spare]), _widened(expected[roaming]), _MIN_IOU)
    which, near = spare[which], roaming[near]
    offsets = found.boxes[which] - expected[near]
    distance = np.hypot(*(offsets[:, :2] + offsets[:, 2:]).T / 2) / tracks.lengths()[near]
    possible = (distance <= _TOP_SPEED * tracks.unseen_s(now)[near]) & (
        found.class_ids[which] == tracks.class_ids[near]
    )
    order = np.flatnonzero(possible)[np.argsort(distance[possible])]
    taken = order[greedy_match(which[order], near[order])]
    return which[taken], near[taken]


def _widened(boxes: NDArray[Any]) -> NDArray[Any]:
    margin = _WIDE_MARGIN * (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
    return boxes + margin * (-1, -1, 1, 1)


def _without_duplicates(found: Detections, new: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Of two boxes on one new object, only the better starts a track."""
    if len(which := np.flatnonzero(new)) > 1:
        better, worse, _ = overlaps(found.boxes[which], found.boxes[which], _DUPLICATE_IOU)
        new[which[worse[better < worse]]] = False
    return new
