"""Lending slots to threads, and releasing the GPU once none is in use."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rsedge.backends.cuda_pipeline.stream_slot import StreamSlot
from rsedge.backends.device_runner import DeviceRunner
from rsedge.cuda.context import DRIVER, current_context
from rsedge.errors import ClosedError, DeviceError
from rsedge.structures.layout import Layout


class SlotPool:
    def __init__(self, runner: DeviceRunner, count: int) -> None:
        self._gpu, self._runner = runner.gpu, runner
        with current_context(self._gpu):
            self.slots = [StreamSlot(self._gpu) for _ in range(count)]
        self._idle = self.slots.copy()
        self._changed = threading.Condition()
        self._closed = False

    @contextmanager
    def slot_for(self, layout: Layout) -> Iterator[StreamSlot]:
        """An idle slot, with its GPU current: one that is set for `layout`, or else the one that was idle longest."""
        DRIVER.claim()  # before the wait: a fork may have copied a slot that was in use
        with self._changed:
            self._changed.wait_for(lambda: self._idle or self._closed)
            self.check_open()
            slot = next((slot for slot in reversed(self._idle) if slot.is_set_for(layout)), self._idle[0])
            self._idle.remove(slot)
        try:
            with current_context(self._gpu):
                yield slot
        finally:
            with self._changed:
                self._idle.append(slot)
                self._changed.notify()
                self._release_if_done()

    def check_open(self) -> None:
        if self._closed:
            raise ClosedError

    def close(self) -> None:
        """It does not wait for a call that is under way. That call then releases."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._release_if_done()

    def _release_if_done(self) -> None:
        if self._closed and len(self._idle) == len(self.slots) and not DRIVER.is_inherited:
            with suppress(DeviceError), current_context(self._gpu):  # a GPU that has failed has nothing to give back
                while self._idle:
                    self._idle.pop().close()
                self._runner.close()
