"""Frames of several cameras, in one batch."""

import threading
from concurrent.futures import Future
from typing import NamedTuple

from rsedge.backends import Backend
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import Pixels
from rsedge.structures.suppression import Suppression


class _Call(NamedTuple):
    settings: tuple[Layout, Suppression]
    picture: Pixels


class Batcher:
    """Calls that come while the device is busy go together when it is free. None waits for another to come."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._changed = threading.Condition()
        self._waiting: dict[Future[Detections], _Call] = {}
        self._running = 0
        self._prepared: set[Layout] = set()

    def detect(self, picture: Pixels, layout: Layout, suppression: Suppression) -> Detections:
        if layout not in self._prepared:  # an engine for batches takes minutes to build: not in mid-flight
            self._backend.detect([picture] * 2, layout, suppression)
            self._prepared.add(layout)
        own: Future[Detections] = Future()
        with self._changed:
            self._waiting[own] = _Call((layout, suppression), picture)
            self._changed.wait_for(lambda: own not in self._waiting or self._running < self._backend.concurrency)
            alike = [each for each, call in self._waiting.items() if call.settings == (layout, suppression)]
            batch = {each: self._waiting.pop(each).picture for each in alike} if own in self._waiting else {}
            self._running += bool(batch)
        if batch:
            self._run(batch, layout, suppression)
        return own.result()

    def _run(self, batch: dict[Future[Detections], Pixels], layout: Layout, suppression: Suppression) -> None:
        try:
            for future, found in zip(batch, self._backend.detect([*batch.values()], layout, suppression), strict=True):
                future.set_result(found)
        except BaseException as error:
            for future in batch:
                future.set_exception(error)
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()
