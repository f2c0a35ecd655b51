"""Moving on to the next runner when one turns out not to work. An engine is built only once a frame has come."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from rsedge.backends import Backend
from rsedge.cuda.context import Gpu
from rsedge.errors import ClosedError, DeviceError, RunnerError
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import Pixels
from rsedge.structures.suppression import Suppression
from rsedge.util.stopwatch import Stopwatch

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Backends(NamedTuple):
    """One device, set up for two kinds of work. They may be the same object."""

    latency: Backend  # answers soonest for one picture
    throughput: Backend  # gets through most pictures or tiles a second

    def for_views(self, count: int) -> Backend:
        return self.throughput if count > 1 else self.latency


class StepDown:
    """The first of several options that works. If none does, the error gives every reason."""

    def __init__(self, options: Sequence[Callable[[], Backends]]) -> None:
        self._options = list(options)
        self._lock = threading.Lock()
        self._closed = False
        self.current = self._open_next([])

    def backends(self) -> Backends:
        return Backends(_Current(self, "latency"), _Current(self, "throughput"))

    def call(self, role: str, work: Callable[[Backend], T]) -> T:
        while True:
            tried = self.current
            try:
                return work(getattr(tried, role))
            except (RunnerError, ClosedError) as error:
                with self._lock:
                    if self._closed:
                        raise ClosedError from None
                    if self.current is tried:  # otherwise another thread has stepped down, and closed it
                        self.current = self._open_next([error])
                        _close(tried)
            if self._closed:
                _close(self.current)

    def close(self) -> None:
        self._closed = True  # without the lock, which is held while a runner is opened
        _close(self.current)

    def _open_next(self, errors: list[Exception]) -> Backends:
        while self._options:
            try:
                opened = self._options.pop(0)()
            except DeviceError as error:
                errors.append(error)
                continue
            if errors:
                logger.warning("%s. Running on %s instead.", ". ".join(map(str, errors)), opened.latency.description)
            return opened
        raise RunnerError(f"{'. '.join(map(str, errors))}. No runner is left for the GPU: use --device cpu")


class _Current:
    """The `Backend` that has one role in whichever option is in use."""

    def __init__(self, steps: StepDown, role: str) -> None:
        self._steps, self._role = steps, role

    @property
    def backend(self) -> Backend:
        return getattr(self._steps.current, self._role)

    @property
    def description(self) -> str:
        return self.backend.description

    @property
    def concurrency(self) -> int:
        return self.backend.concurrency

    @property
    def gpu(self) -> Gpu | None:
        return self.backend.gpu

    def detect(self, pictures: Sequence[Pixels], layout: Layout, suppression: Suppression) -> list[Detections]:
        return self._steps.call(self._role, lambda backend: backend.detect(pictures, layout, suppression))

    def time_stages(self, picture: Pixels, layout: Layout, suppression: Suppression, watch: Stopwatch) -> None:
        self._steps.call(self._role, lambda backend: backend.time_stages(picture, layout, suppression, watch))

    def close(self) -> None:
        self._steps.close()


def _close(backends: Backends) -> None:
    for backend in backends:
        backend.close()
