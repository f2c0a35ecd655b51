"""Writing one result while the next ones are detected."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from rsedge.outputs import Output
from rsedge.outputs.result import Result


class BackgroundWriter:
    """Runs an output in a thread of its own, at most `backlog` results behind, and loses none of them.

    The output's first error calls `on_failure` at once, and is raised by the next `write` or by `close`.
    """

    def __init__(self, output: Output, backlog: int, on_failure: Callable[[], None]) -> None:
        self._output, self._backlog, self._on_failure = output, backlog, on_failure
        self._thread = ThreadPoolExecutor(1, "rsedge-output")
        self._pending: deque[Future[None]] = deque()
        self._has_begun = self._failed = False

    def write(self, result: Result) -> None:
        if not self._has_begun:  # so that an output that cannot start stops the run before the next one is opened
            self._has_begun = True
            return self._output.write(result)
        while len(self._pending) >= self._backlog:
            self._pending.popleft().result()
        self._pending.append(self._thread.submit(self._write, result))

    def close(self) -> None:
        self._thread.shutdown()
        try:
            while self._pending:
                self._pending.popleft().result()
        finally:
            self._output.close()

    def _write(self, result: Result) -> None:
        if self._failed:
            return
        try:
            self._output.write(result)
        except Exception:
            self._failed = True
            self._on_failure()
            raise
