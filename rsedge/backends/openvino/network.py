"""A compiled network, and the requests through which threads share it."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.backends.openvino.library import ov
from rsedge.imaging.letterbox import fill_canvas
from rsedge.structures.layout import View
from rsedge.structures.pixels import Image, Yuv420


class Predictions(NamedTuple):
    """Those of V views, in the network's order. Some that score under `min_score` may be left out."""

    boxes: NDArray[np.float32]  # (V, N, 4)
    scores: NDArray[np.float32]  # (V, N, C)


class Request:
    """One run of the network at a time, with its own input and outputs."""

    def __init__(self, compiled: ov.CompiledModel, min_score: float) -> None:
        self._request = compiled.create_infer_request()
        self._outputs = [compiled.outputs.index(compiled.output(name)) for name in Predictions._fields]
        self.canvas = self._request.get_input_tensor(0).data[0]
        if len(compiled.inputs) > 1:
            self._request.get_input_tensor(1).data[0] = _min_logit(min_score)

    def start(self) -> None:
        self._request.start_async()

    def wait(self) -> None:
        self._request.wait()

    def predictions(self) -> Predictions:
        boxes, scores = map(self._request.get_output_tensor, self._outputs)
        return Predictions(boxes.data, scores.data)


class RequestPool:
    def __init__(self, compiled: ov.CompiledModel, min_score: float) -> None:
        self._compiled = compiled
        self._min_score = min_score
        self._streams = int(compiled.get_property("NUM_STREAMS"))
        self._idle: deque[Request] = deque()

    def run(self, views: Iterable[tuple[Image | Yuv420, View]]) -> Iterator[Predictions]:
        """Each view's predictions, valid until the next are taken. A view is cut while those before it run."""
        running: deque[Request] = deque()
        for picture, view in views:
            request = self.prepare(picture, view)
            request.start()
            running.append(request)
            if len(running) > self._streams:
                yield from self.finish(running.popleft())
        while running:
            yield from self.finish(running.popleft())

    def prepare(self, picture: Image | Yuv420, view: View) -> Request:
        """A request with the view in its input, which is the caller's to start and then to `finish`."""
        try:
            request = self._idle.pop()
        except IndexError:
            request = Request(self._compiled, self._min_score)
        fill_canvas(request.canvas, picture, view)
        return request

    def finish(self, request: Request) -> Iterator[Predictions]:
        """Lend out a started request's outputs, and then keep it for another view."""
        request.wait()
        yield request.predictions()
        self._idle.append(request)


def _min_logit(min_score: float) -> float:
    """A logit whose sigmoid is safely under `min_score`, however it is rounded."""
    chance = 0.99 * min(min_score, 1)
    return math.log(chance / (1 - chance)) if chance > 0 else -math.inf
