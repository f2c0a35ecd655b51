"""Passing the builder's progress on to a `ProgressFn`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rsedge.engines.library import import_tensorrt
from rsedge.util.progress import ProgressFn


@contextmanager
def reporting(config: Any, report: ProgressFn) -> Iterator[None]:
    """Report the build inside the block. Ctrl-C, or an error in `report`, stops the build and is raised here."""
    phases: dict[str, tuple[int, int]] = {}  # steps done and steps in all, outermost first
    interruptions: list[BaseException] = []

    class Monitor(import_tensorrt().IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            phases[phase_name] = 0, num_steps

        def step_complete(self, phase_name: str, step: int) -> bool:
            try:
                if phase_name in phases:
                    phases[phase_name] = step + 1, phases[phase_name][1]
                    # The innermost phases pass too quickly to be read, but each of their steps is a chance to stop.
                    shown = list(phases)[:2][-1]
                    report(f"Building the engine: {shown.lower()}", *phases[shown])
            except BaseException as error:  # TensorRT would print it and carry no word of it back
                interruptions.append(error)
            return not interruptions

        def phase_finish(self, phase_name: str) -> None:
            phases.pop(phase_name, None)

    config.progress_monitor = Monitor()
    with _deferring_ctrl_c(interruptions):
        yield
    if interruptions:
        raise interruptions[0]


@contextmanager
def _deferring_ctrl_c(interruptions: list[BaseException]) -> Iterator[None]:
    """Raised at once, it would land in whichever callback came next, mostly the logger, and be swallowed there."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda number, frame: interruptions.append(KeyboardInterrupt()))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
