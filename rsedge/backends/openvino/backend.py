"""Running a model on the CPU."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from rsedge.backends.openvino.compiling import compile_model
from rsedge.backends.openvino.library import VERSION, cores
from rsedge.backends.openvino.network import Predictions, RequestPool
from rsedge.errors import InputError, RsedgeError
from rsedge.imaging.letterbox import to_bgr
from rsedge.model import Model
from rsedge.ops.nms import apply_nms
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout, View
from rsedge.structures.pixels import DeviceImage, Image, Pixels, Yuv420
from rsedge.structures.suppression import Suppression
from rsedge.util.stopwatch import Stopwatch

_MAX_STREAMS = 8  # each has its own buffers and frames in flight, and one decoder feeds no more than this


class OpenVinoBackend:
    """All cores work on one view. With `throughput`, each works on its own, which gets through more in a second."""

    def __init__(self, model: Model, suppression: Suppression, *, throughput: bool = False) -> None:
        self._model = model
        self._suppression = suppression
        self._streams = min(cores(), _MAX_STREAMS) if throughput else 1
        self._networks: dict[tuple[int, int], RequestPool] = {}  # by input size, of which `Framing` gives five at most
        self._compiling = threading.Lock()
        self._closed = False

    @property
    def description(self) -> str:
        return f"CPU (OpenVINO {VERSION}, {'INT8' if self._model.info.precision == 'int8' else 'FP32'})"

    @property
    def concurrency(self) -> int:
        return self._streams + 1

    def detect(self, pictures: Sequence[Pixels], layout: Layout) -> list[Detections]:
        predictions = self.network(layout.input_hw).run(self._views(pictures, layout))
        if len(layout.views) > 1:
            predictions = _stacked(predictions, len(layout.views), self._suppression.min_score)
        return [apply_nms(boxes, scores, layout, self._suppression) for boxes, scores in predictions]

    def time_stages(self, picture: Pixels, layout: Layout, watch: Stopwatch) -> None:
        network = self.network(layout.input_hw)
        [(pixels, view)] = self._views([picture], layout)
        request = network.prepare(pixels, view)
        watch.lap("letterbox")
        request.start()
        for boxes, scores in network.finish(request):
            watch.lap("network")
            apply_nms(boxes, scores, layout, self._suppression)
        watch.lap("suppress")

    def network(self, input_hw: tuple[int, int]) -> RequestPool:
        self._check_open()
        networks = self._networks  # `close` swaps it, and does not wait for a compilation
        if input_hw not in networks:
            with self._compiling:
                if input_hw not in networks:
                    compiled = compile_model(self._model, input_hw, self._streams)
                    networks[input_hw] = RequestPool(compiled, self._suppression.min_score)
        return networks[input_hw]

    def close(self) -> None:
        self._closed = True
        self._networks = {}

    def _check_open(self) -> None:
        if self._closed:
            raise RsedgeError("This Runtime is closed. Make a new one")

    def _views(self, pictures: Sequence[Pixels], layout: Layout) -> Iterator[tuple[Image | Yuv420, View]]:
        for picture in pictures:
            if isinstance(picture, DeviceImage):
                raise InputError("This frame is in GPU memory, but the Runtime is on the CPU. Use device='cuda'")
            pixels = picture if len(layout.views) == 1 else to_bgr(picture)
            for view in layout.views:
                self._check_open()
                yield pixels, view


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
