"""Ending a run on a signal, with its files complete, whatever it is waiting for."""

import fcntl
import os
import select
import signal
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_GRACE_S = 2.0
_STALL_MS = 500
_WAKE = signal.SIGURG  # ignored by default, so a late one does no harm


@contextmanager
def stopping_on_signals(stop: Callable[[], None], abandon: Callable[[], None]) -> Iterator[list[int]]:
    """Yield the signals that came. A second Ctrl-C interrupts in the usual way."""
    received: list[int] = []
    ended = threading.Event()

    def insist() -> None:
        # The frames under way end in a moment, unless they wait for an engine, whose build takes minutes.
        if not ended.wait(_GRACE_S):
            abandon()
        while not ended.is_set():
            _release_stalled_writers()
            ended.wait(_STALL_MS / 1000)

    def handle(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)
        stop()
        threading.Thread(target=insist, daemon=True).start()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, the run is meant to outlive its terminal
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handle) for number in numbers}
    previous[_WAKE] = signal.signal(_WAKE, lambda number, frame: None)
    try:
        yield received
    finally:
        ended.set()
        for number, handler in previous.items():
            signal.signal(number, handler)


def _release_stalled_writers() -> None:
    """Point pipes that nobody reads at /dev/null. A write that a signal interrupts is tried again, and goes there."""
    for descriptor in filter(_is_stalled, map(int, os.listdir("/dev/fd"))):  # noqa: PTH208
        with open(os.devnull, "wb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), descriptor)
        for thread in threading.enumerate():
            if thread.ident:
                with suppress(ProcessLookupError):
                    signal.pthread_kill(thread.ident, _WAKE)


def _is_stalled(descriptor: int) -> bool:
    try:
        is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
        is_written = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
    except OSError:
        return False
    if not is_written or not (is_pipe or descriptor in (1, 2)):
        return False
    poll = select.poll()
    poll.register(descriptor, select.POLLOUT)
    return not poll.poll(_STALL_MS)
