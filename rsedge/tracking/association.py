"""Deciding which detection continues which track."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.structures.boxes import SAME_OBJECT_IOU, areas, centres, greedy_match, overlaps
from rsedge.structures.detections import Detections
from rsedge.tracking.tracks import CONFIDENT, Tracks

_MIN_IOU = 0.25
_OTHER_CLASS_COST = 0.2
_WIDE_MARGIN = 0.75  # in lengths of the object, on every side
_TOP_SPEED = 12  # lengths a second: a car at 190 km/h
_BORDER = 2.5  # in lengths of the object, from the frame's edge
_WEAK_DUPLICATE_IOU = 0.15  # a weak box that straddles two parked cars overlaps each by little more
_MIN_STANDING_IOU = 0.1
_REGISTRATION_ERROR = 0.002  # of a picture's longer side
_MAX_PHOTO_SIDE = 8000  # a larger picture is a map, which is not registered
_OTHER_CLASS_AREA = 1.5  # a car that is called a van keeps its size, and the person beside it has another


class Association(NamedTuple):
    rows: NDArray[np.intp]  # of each detection's track, or -1
    new: NDArray[np.bool_]  # which of the detections without one are new objects
    voters: NDArray[np.intp]  # the row for which each detection names a class, or -1. A second box on an object does


def associate(tracks: Tracks, found: Detections, wh: tuple[int, int], now: float) -> Association:
    """Confirmed tracks choose before tentative ones, and each among the confident detections before the weak ones.

    What is left gets a wider search, for objects that move further than their own length between two frames.
    """
    expected = tracks.expected_boxes(now)
    rows = np.full(len(found), -1)
    # A false box can drag a parked car's track aside, so that is also looked for where it has long stood.
    strayed, homes = tracks.strayed_from_home(expected)
    which, near, iou = overlaps(found.boxes, np.clip(np.vstack([expected, homes]), 0, wh * 2), _WEAK_DUPLICATE_IOU)
    near = np.concatenate([np.arange(len(tracks)), strayed])[near]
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
    duplicate = served[near] & (iou > np.where(weak & ~other_class, _WEAK_DUPLICATE_IOU, SAME_OBJECT_IOU))
    spare = rows < 0
    spare[which[duplicate]] = False
    voters = np.full(len(found), -1)
    same_object = duplicate & (iou > SAME_OBJECT_IOU)
    voters[which[same_object]] = near[same_object]
    if spare.any():
        # A row of parked cars that comes into view one after another looks like one car that drives along it.
        well_inside = np.minimum(tracks.positions(), wh - tracks.positions()).min(axis=1) > _BORDER * tracks.lengths()
        young = (tracks.ids < 0) & (tracks.misses == 0) & well_inside
        roaming = ~served & (tracks.are_driving() | young)
        which, near = _search_wider(found, np.flatnonzero(spare), tracks, np.flatnonzero(roaming), expected, now)
        rows[which] = near
    return Association(rows, _without_duplicates(found, spare & (rows < 0)), np.where(rows < 0, voters, rows))


def associate_standing(tracks: Tracks, found: Detections, wh: tuple[int, int]) -> Association:
    """For photographs, between which only what stands still can be recognised."""
    better, worse, iou = overlaps(found.boxes, found.boxes, _WEAK_DUPLICATE_IOU)
    is_weak_twin = (found.scores[worse] < CONFIDENT) & (found.class_ids[better] == found.class_ids[worse])
    is_second = (better < worse) & ((iou > SAME_OBJECT_IOU) | is_weak_twin)
    rows, new = np.full(len(found), -1), np.ones(len(found), np.bool_)
    new[worse[is_second]] = False
    known = np.clip(tracks.resting_boxes(), 0, wh * 2)
    free = np.flatnonzero(areas(known) > 0)
    for choosers in np.flatnonzero(new), np.flatnonzero(~new):  # a weak box that is already known is an object too
        which, near = pair_standing(found.boxes[choosers], known[free], max(wh))
        rows[choosers[which]], free = free[near], np.delete(free, near)
    voters = rows.copy()
    seconds = is_second & (iou > SAME_OBJECT_IOU) & (rows[worse] < 0)
    voters[worse[seconds]] = rows[better[seconds]]
    return Association(rows, new & (rows < 0), voters)


def own_scores(found: Detections) -> NDArray[np.float32]:
    """The scores, with none for a box that lies partly on a better one: it may only straddle two parked cars."""
    better, worse, _ = overlaps(found.boxes, found.boxes, _WEAK_DUPLICATE_IOU)
    scores = found.scores.copy()
    scores[worse[(better < worse) & (found.class_ids[better] == found.class_ids[worse])]] = 0
    return scores


def pair_standing(first: NDArray[Any], second: NDArray[Any], side: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Boxes of one picture and of another that is registered with it, one to one and nearest first."""
    slack = _REGISTRATION_ERROR * min(side, _MAX_PHOTO_SIDE)
    margin = slack * np.array((-1, -1, 1, 1))
    which, near, _ = overlaps(first + margin, second + margin, _MIN_STANDING_IOU)
    lengths = np.maximum(first[which, 2:] - first[which, :2], second[near, 2:] - second[near, :2]).max(
        axis=1, initial=0
    )
    distance = np.hypot(*(centres(first[which]) - centres(second[near])).T) / np.maximum(lengths / 2, 2 * slack)
    order = np.argsort(distance)[: np.count_nonzero(distance < 1)]
    taken = order[greedy_match(which[order], near[order])]
    return which[taken], near[taken]


def _search_wider(
    found: Detections,
    spare: NDArray[np.intp],
    tracks: Tracks,
    roaming: NDArray[np.intp],
    expected: NDArray[np.float64],
    now: float,
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pairs of a spare detection and a roaming track like it that can have got there, nearest first."""
    if not len(roaming):
        return roaming, roaming
    which, near, _ = overlaps(_widened(found.boxes[spare]), _widened(expected[roaming]), _MIN_IOU)
    which, near = spare[which], roaming[near]
    offsets = found.boxes[which] - expected[near]
    distance = np.hypot(*(offsets[:, :2] + offsets[:, 2:]).T / 2) / tracks.lengths()[near]
    growth = areas(found.boxes[which]) / areas(expected[near])
    same_size = (growth < _OTHER_CLASS_AREA) & (growth > 1 / _OTHER_CLASS_AREA)
    is_alike = same_size | (found.class_ids[which] == tracks.class_ids[near])
    # After a miss, a weak box some way off is more likely false than the same object.
    is_alike &= (tracks.misses[near] == 0) | (found.scores[which] >= CONFIDENT) | (distance < _WIDE_MARGIN)
    possible = is_alike & (distance <= _TOP_SPEED * tracks.unseen_s(now)[near])
    order = np.flatnonzero(possible)[np.argsort(distance[possible])]
    taken = order[greedy_match(which[order], near[order])]
    return which[taken], near[taken]


def _widened(boxes: NDArray[Any]) -> NDArray[Any]:
    margin = _WIDE_MARGIN * (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
    return boxes + margin * (-1, -1, 1, 1)


def _without_duplicates(found: Detections, new: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Of two boxes on one new object, only the better starts a track."""
    if len(which := np.flatnonzero(new)) > 1:
        better, worse, _ = overlaps(found.boxes[which], found.boxes[which], SAME_OBJECT_IOU)
        new[which[worse[better < worse]]] = False
    return new
