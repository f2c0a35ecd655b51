"""Lending slots to threads, and releasing the GPU once none is in use."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rsedge.backends.tensorrt.engine_set import EngineSet
from rsedge.backends.tensorrt.stream_slot import StreamSlot
from rsedge.cuda.context import Gpu, current_context
from rsedge.errors import RsedgeError
from rsedge.structures.layout import Layout


class SlotPool:
    def __init__(self, gpu: Gpu, slots: list[StreamSlot], engines: EngineSet) -> None:
        self._gpu, self._engines = gpu, engines
        self.slots, self._idle = slots, slots.copy()
        self._changed = threading.Condition()
        self._closed = False

    @contextmanager
    def slot_for(self, layout: Layout) -> Iterator[StreamSlot]:
        """An idle slot, with its GPU current: one that is set for `layout`, or else the one that was idle longest."""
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
            raise RsedgeError("This Runtime is closed. Make a new one")

    def close(self) -> None:
        """It does not wait for a call that is under way. That call then releases."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._release_if_done()

    def _release_if_done(self) -> None:
        if self._closed and len(self._idle) == len(self.slots):
            with current_context(self._gpu):
                while self._idle:
                    self._idle.pop().close()
                self._engines.close()
