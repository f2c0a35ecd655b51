"""An ordered, threaded map that prefetches its input."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Done = TypeVar("Done")


def prefer_throughput() -> None:
    """Keep this thread, and those that it starts, from interrupting others as it wakes. Its priority is unchanged.

    Otherwise a thread that hands work on loses its core at once, often holding the GIL that the other then waits for.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # a sandbox may forbid it
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def prefetch_map(work: Callable[[Item], Done], items: Iterable[Item], workers: int) -> Generator[Done, None, None]:
    """Yield `work(item)` for each item, in order. One thread reads the items, a few ahead, while others work on them.

    An error of either kind is raised in its turn, after the results before it. No thread ever waits for the consumer,
    so one that walks away leaves nothing behind. The threads see the caller's context variables.
    """
    iterator, context = iter(items), copy_context()
    reader = ThreadPoolExecutor(1, "rsedge-read", prefer_throughput)
    pool = ThreadPoolExecutor(workers, "rsedge-detect", prefer_throughput)

    def read() -> Future[Done] | None:
        for item in iterator:
            return pool.submit(copy_context().run, work, item)
        return None

    ahead = deque(reader.submit(context.run, read) for _ in range(workers + 2))
    try:
        while (working := ahead.popleft().result()) is not None:
            done = working.result()
            ahead.append(reader.submit(context.run, read))
            yield done
    finally:
        reader.shutdown(wait=False, cancel_futures=True)
        pool.shutdown(wait=False, cancel_futures=True)
