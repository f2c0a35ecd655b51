"""The progress bar that every command shows."""

from collections.abc import Iterator
from contextlib import contextmanager

from rsedge.util.progress import ProgressFn


@contextmanager
def progress_bar() -> Iterator[ProgressFn]:
    """Yield `report(what, done, total)`. It draws on stderr, and only if that is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(task, description=what, completed=done, total=total)
