"""Outputs that run in a process of their own, because they can hang or die where no thread could be rescued.

PyAV holds the interpreter's lock while it connects to a server, and Xlib exits when its display goes away.
"""

import logging
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from rsedge.outputs.result import Result
from rsedge.util.newest import Newest

_CLOSE_WAIT_S = 0.5


class Sidecar:
    """Sends `settings`, then `render(result)` for the newest result whenever `module`'s process can take one."""

    def __init__(
        self, module: str, settings: object, render: Callable[[Result], object], on_message: Callable[[str], None]
    ) -> None:
        # Settings go through the pipe, since a command line is there for every user to read.
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-c",
                f"import sys; sys.path[:] = sys.argv[1:]; import {module} as m; m.main()",
                *sys.path,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._newest: Newest[Result] = Newest()
        self._feeder = threading.Thread(target=self._feed, args=(settings, render), name=module, daemon=True)
        self._listener = threading.Thread(target=self._listen, args=(on_message,), name=module, daemon=True)
        self._feeder.start()
        self._listener.start()

    def write(self, result: Result) -> None:
        self._newest.put(result)

    def close(self) -> None:
        self._newest.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_CLOSE_WAIT_S)
        self._process.kill()
        self._process.wait()
        self._feeder.join()
        self._listener.join()

    def _feed(self, settings: object, render: Callable[[Result], object]) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError), self._process.stdin as pipe:
            message = settings
            while True:
                pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()
                if (result := self._newest.take()) is None:
                    return
                message = render(result)

    def _listen(self, on_message: Callable[[str], None]) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                on_message(line.decode(errors="replace").strip())
        if self._process.wait() and not self._newest.wait_closed(0):
            logging.getLogger(__name__).warning("The process of %s has died. Detection goes on", self._listener.name)


def received() -> Iterator[Any]:
    """In the sidecar's process: the settings, then each rendered result, until the parent closes or dies."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(sys.stdin.buffer)


def tell_parent(message: str) -> None:
    with suppress(BrokenPipeError):
        print(message, flush=True)
