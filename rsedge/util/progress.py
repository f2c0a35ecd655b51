"""Progress callbacks for long jobs. The library never prints."""

from collections.abc import Callable
from typing import TypeAlias

ProgressFn: TypeAlias = Callable[[str, float, float | None], None]  # what is being done, how much is done, of how much


def no_progress(what: str, done: float, total: float | None) -> None:
    """The default callback."""
