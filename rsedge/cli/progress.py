"""The progress bar that every command shows."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rsedge.util.progress import ProgressFn

logger = logging.getLogger(__name__)


@contextmanager
def progress_bar(log_interval_s: float | None = None) -> Iterator[ProgressFn]:
    """Yield `report(what, done, total)`. It draws on stderr if that is a terminal, or else may log a line at times."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    if log_interval_s is not None and not console.is_terminal:
        yield _logging_progress(log_interval_s)
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(task, description=what, completed=done, total=total)


def _logging_progress(interval_s: float) -> ProgressFn:
    due_at, latest = time.monotonic() + interval_s, ""

    def report(what: str, done: float, total: float | None) -> None:
        nonlocal due_at, latest
        if time.monotonic() >= due_at:
            line = f"{what}: {done:,.0f} of {total:,.0f}" if total else what
            if line != latest:
                logger.info("%s", line)
                due_at, latest = time.monotonic() + interval_s, line

    return report
