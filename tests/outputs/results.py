"""Results made by hand."""

import numpy as np

from rsedge.imaging.frames import Frame
from rsedge.outputs.result import Result
from rsedge.structures.detections import Detections

NAMES = ("ship", "vehicle")


def result_with(boxes=(), *, index=0, time=None, hw=(96, 160), pixels=None, names=NAMES, source="a.mp4", **more):
    """Boxes of the last class on dark grey. `more` holds further fields of the frame or the detections."""
    frame_fields = {key: more.pop(key) for key in ("still", "captured_at") if key in more}
    pixels = np.full((*hw, 3), 60, np.uint8) if pixels is None else pixels
    frame = Frame(index, index / 25 if time is None else time, source, hw[1], hw[0], pixels, **frame_fields)
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    scores, class_ids = np.full(len(boxes), 0.91, np.float32), np.full(len(boxes), len(names) - 1, np.int32)
    return Result(frame, Detections(boxes, scores, class_ids, **more), names)


def write_all(output, results):
    for result in results:
        output.write(result)
    output.close()
