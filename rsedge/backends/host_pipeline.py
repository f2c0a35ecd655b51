"""Letterbox, network and NMS on the CPU, around any `Runner`."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from rsedge.backends.runner import Predictions, Request, Runner
from rsedge.errors import ClosedError, InputError
from rsedge.imaging.letterbox import fill_canvas, to_bgr
from rsedge.ops.nms import apply_nms
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import DeviceImage, Pixels
from rsedge.structures.suppression import Suppression
from rsedge.util.stopwatch import Stopwatch


class HostPipeline:
    gpu = None

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.description = runner.description
        self.concurrency = runner.streams + 1  # one more is letterboxed or suppressed while the others run
        self._closed = False

    def detect(self, pictures: Sequence[Pixels], layout: Layout, suppression: Suppression) -> list[Detections]:
        predictions = self.predict(pictures, layout, suppression.min_score)
        if len(layout.views) > 1:
            predictions = _stacked(predictions, len(layout.views), suppression.min_score)
        return [apply_nms(boxes, scores, layout, suppression) for boxes, scores in predictions]

    def predict(self, pictures: Sequence[Pixels], layout: Layout, min_score: float = 0.0) -> Iterator[Predictions]:
        """Each view's raw predictions, valid until the next are taken. A view is cut while those before it run."""
        running: deque[Request] = deque()
        for request in self._filled_requests(pictures, layout):
            request.start(min_score)
            running.append(request)
            if len(running) > self.runner.streams:
                yield running[0].wait()
                running.popleft().release()
        for request in running:
            yield request.wait()
            request.release()

    def time_stages(self, picture: Pixels, layout: Layout, suppression: Suppression, watch: Stopwatch) -> None:
        [request] = self._filled_requests([picture], layout)
        watch.lap("letterbox")
        request.start(suppression.min_score)
        boxes, scores = request.wait()
        watch.lap("network")
        apply_nms(boxes, scores, layout, suppression)
        request.release()
        watch.lap("suppress")

    def close(self) -> None:
        self._closed = True
        self.runner.close()

    def _filled_requests(self, pictures: Sequence[Pixels], layout: Layout) -> Iterator[Request]:
        for picture in pictures:
            if isinstance(picture, DeviceImage):
                if picture.download is None:
                    raise InputError("This frame is in GPU memory, but the Runtime is on the CPU. Use device='cuda'")
                picture = picture.download()
            pixels = picture if len(layout.views) == 1 else to_bgr(picture)
            for view in layout.views:
                if self._closed:
                    raise ClosedError
                request = self.runner.request(layout.input_hw)
                fill_canvas(request.canvas, pixels, view)
                yield request


def _stacked(predictions: Iterator[Predictions], views: int, min_score: float) -> Iterator[Predictions]:
    """For each picture, the candidates of all its views as (V, N, 4) and (V, N, C). The rest would fill the memory."""
    held = []
    for boxes, scores in predictions:
        candidates = (scores >= min_score).any(axis=-1)
        held.append((boxes[candidates], scores[candidates]))
        if len(held) < views:
            continue
        rows = max(len(view_boxes) for view_boxes, _ in held)
        all_boxes = np.zeros((views, rows, 4), np.float32)
        all_scores = np.full((views, rows, scores.shape[-1]), np.nan, np.float32)  # NaN is never selected
        for index, (view_boxes, view_scores) in enumerate(held):
            all_boxes[index, : len(view_boxes)], all_scores[index, : len(view_boxes)] = view_boxes, view_scores
        held.clear()
        yield Predictions(all_boxes, all_scores)
