"""Pictures of painted rectangles, and a runner that finds whatever part of one a view shows it."""

import cv2
import numpy as np

from rsedge.backends.host_pipeline import HostPipeline
from rsedge.backends.runner import BlockingRunner, Predictions
from rsedge.structures.suppression import Suppression

MAX_BLOBS = 64
MIN_VISIBLE = 3  # like a network, it misses what a view has shrunk to fewer pixels than this


def paint(hw, boxes):
    """Successive rectangles get different channels, so that two can touch and still be told apart."""
    image = np.full((*hw, 3), 10, np.uint8)
    for index, (x1, y1, x2, y2) in enumerate(boxes):
        image[y1:y2, x1:x2, index % 3] = 255
    return image


class BlobRunner(BlockingRunner):
    """Reports every bright blob as class 0, and favours fragments by scoring small blobs highest."""

    description = "blobs"

    def __init__(self, model=None):
        pass

    def run(self, image):
        boxes, scores = np.zeros((1, MAX_BLOBS, 4), np.float32), np.zeros((1, MAX_BLOBS, 1), np.float32)
        for blob, (x, y, width, height) in enumerate(_blobs(image)):
            boxes[0, blob] = x, y, x + width, y + height
            scores[0, blob] = 0.8 + 0.1 / (width * height)
        return Predictions(boxes, scores)


class BlobBackend(HostPipeline):
    """It records the layouts that it is given."""

    def __init__(self):
        super().__init__(BlobRunner())
        self.layouts = []

    def detect(self, pictures, layout, suppression=None):
        self.layouts.append(layout)
        return super().detect(pictures, layout, suppression or Suppression())

    def close(self):
        """Several runs may share it."""


def _blobs(canvas):
    for plane in cv2.split(canvas):
        contours, _ = cv2.findContours((plane > 132).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        yield from (box for box in map(cv2.boundingRect, contours) if min(box[2:]) >= MIN_VISIBLE)
