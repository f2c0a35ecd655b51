"""An imperfect detector for rendered flights, and the marking of a tracker's ids against the true ones."""

import time
from dataclasses import dataclass, field

import numpy as np

from rsedge.imaging.frames import Frame
from rsedge.structures.detections import Detections
from rsedge.structures.pixels import size_of
from rsedge.synthetic import VEHICLE
from rsedge.tracking import Tracker

MISSED, DOUBLED, FALSE_PER_FRAME, JITTER = 0.1, 0.03, 3, 0.035  # the jitter of each side is in lengths of the object


def frame_of(pixels, index, source="flight.mp4", still=False):
    height, width = size_of(pixels)
    return Frame(index, 0.0 if still else index / 30, source, width, height, pixels, still)


def imperfect(picture, rng):
    """Detections, best first, and the true id of each; -1 for the false ones."""
    height, width = picture.image.shape[:2]
    seen = np.flatnonzero(rng.random(len(picture.boxes)) > MISSED)
    which = np.r_[seen, seen[rng.random(len(seen)) < DOUBLED]]
    boxes = picture.boxes[which]
    lengths = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
    boxes = boxes + rng.normal(0, JITTER, boxes.shape) * lengths
    corners = rng.uniform(0, (width - 30, height - 15), (FALSE_PER_FRAME, 2))
    boxes = np.clip(np.vstack([boxes, np.hstack([corners, np.add(corners, (30, 15))])]), 0, (width, height) * 2)
    wrong = len(boxes) - len(seen)
    scores = np.r_[rng.uniform(0.3, 0.95, len(seen)), np.full(wrong, 0.28)]
    class_ids = np.r_[picture.class_ids[which], np.full(FALSE_PER_FRAME, VEHICLE)]
    order = np.argsort(-scores)
    found = Detections(boxes.astype(np.float32), scores.astype(np.float32), class_ids.astype(np.int32))
    return found.select(order), np.r_[picture.track_ids[seen], np.full(wrong, -1)][order]


@dataclass
class Marks:
    objects: int = 0  # that were in view in any of the frames
    counted: int = 0
    switches: int = 0  # times that an object's id changed
    times_ms: list[float] = field(default_factory=list)


def fly(pictures, pixels_of=lambda picture: picture.image, tracker=None):
    """Track through (frame number, picture) pairs."""
    tracker, rng, marks = tracker or Tracker(), np.random.default_rng(0), Marks()
    in_view, last_id = set(), {}
    for index, picture in pictures:
        found, true_ids = imperfect(picture, rng)
        frame = frame_of(pixels_of(picture), index)
        start = time.perf_counter()
        ids = tracker.update(frame, found).track_ids
        marks.times_ms.append((time.perf_counter() - start) * 1000)
        in_view.update(picture.track_ids.tolist())
        for true_id, given in zip(true_ids.tolist(), ids.tolist(), strict=True):
            if true_id >= 0 and given >= 0:
                marks.switches += last_id.get(true_id, given) != given
                last_id[true_id] = given
    marks.objects, marks.counted = len(in_view), sum(tracker.counts.values())
    return marks
