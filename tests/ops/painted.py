"""Pictures of painted rectangles, and a back end that finds whatever part of one a view shows it."""

import cv2
import numpy as np

from rsedge.imaging.letterbox import letterbox
from rsedge.ops.nms import apply_nms
from rsedge.structures.suppression import Suppression

MAX_BLOBS = 64
MIN_VISIBLE = 3  # like a network, it misses what a view has shrunk to fewer pixels than this


def paint(hw, boxes):
    """Successive rectangles get different channels, so that two can touch and still be told apart."""
    image = np.full((*hw, 3), 10, np.uint8)
    for index, (x1, y1, x2, y2) in enumerate(boxes):
        image[y1:y2, x1:x2, index % 3] = 255
    return image


class BlobBackend:
    """Reports every bright blob as class 0, and favours fragments by scoring small blobs highest."""

    description = "blobs"
    concurrency = 2

    def __init__(self, model=None, suppression=None):
        self.suppression = suppression or Suppression()
        self.layouts = []

    def detect(self, pictures, layout):
        self.layouts.append(layout)
        return [self._detect(picture, layout) for picture in pictures]

    def close(self):
        pass

    def _detect(self, picture, layout):
        boxes = np.zeros((len(layout.views), MAX_BLOBS, 4), np.float32)
        scores = np.zeros((len(layout.views), MAX_BLOBS, 1), np.float32)
        for index, view in enumerate(layout.views):
            for blob, (x, y, width, height) in enumerate(_blobs(letterbox(picture, view, layout.input_hw))):
                boxes[index, blob] = x, y, x + width, y + height
                scores[index, blob] = 0.8 + 0.1 / (width * height)
        return apply_nms(boxes, scores, layout, self.suppression)


def _blobs(canvas):
    for plane in cv2.split(canvas):
        contours, _ = cv2.findContours((plane > 132).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        yield from (box for box in map(cv2.boundingRect, contours) if min(box[2:]) >= MIN_VISIBLE)
