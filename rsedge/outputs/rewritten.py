"""Outputs that are written whole, again and again, so that a crash leaves a recent and complete one."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from rsedge.outputs.result import Result
from rsedge.util.files import write_atomically, writing

_INTERVAL_S = 1.0
_MAX_BUSY_SHARE = 0.1  # a large file is rewritten less often


class RewrittenOutput(ABC):
    """A thread of its own does the writing, so that detection never waits for it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._is_stale = False
        self._failure: Exception | None = None

    @abstractmethod
    def take(self, result: Result) -> None: ...

    @abstractmethod
    def snapshot(self, *, is_final: bool) -> Callable[[], None]:
        """Quickly copy what has been taken. What is returned saves that copy, while more results come."""

    def write(self, result: Result) -> None:
        if self._failure:
            raise self._failure
        with self._lock:
            self.take(result)
            self._is_stale = True
        if self._thread is None:
            self._thread = threading.Thread(target=self._rewrite_until_closed, name="rsedge-rewrite", daemon=True)
            self._thread.start()

    def close(self) -> None:
        if self._thread is None or self._closing.is_set():
            return
        self._closing.set()
        self._thread.join()
        with writing(self.path):
            self.snapshot(is_final=True)()

    def save(self, content: bytes) -> None:
        if self._is_pipe():
            self.path.write_bytes(content)
        else:
            write_atomically(self.path.resolve(), content)

    def _is_pipe(self) -> bool:
        return self.path.exists() and not self.path.is_file() and not self.path.is_dir()

    def _rewrite_until_closed(self) -> None:
        pause_s = _INTERVAL_S / 2
        try:
            while not self._is_pipe() and not self._closing.wait(pause_s):
                began = time.thread_time()
                with self._lock:
                    save = self.snapshot(is_final=False) if self._is_stale else None
                    self._is_stale = False
                if save is not None:
                    with writing(self.path):
                        save()
                pause_s = max(_INTERVAL_S, (time.thread_time() - began) / _MAX_BUSY_SHARE)
        except Exception as error:
            self._failure = error
