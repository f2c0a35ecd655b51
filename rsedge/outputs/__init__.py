"""Where results go: files, a downlink, a window and a web page."""

from typing import Protocol

from rsedge.outputs.result import Result


class Output(Protocol):
    """Takes results in order, from one thread at a time. It leaves an earlier file alone until the first one comes."""

    def write(self, result: Result) -> None: ...

    def close(self) -> None:
        """Make what was written complete. Safe to call twice, and after `write` has failed."""
