"""Several sources side by side, each with a job of its own. One that fails leaves the others running."""

import logging
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rsedge.app.job import Job
from rsedge.app.summary import Summary
from rsedge.errors import InputError, RsedgeError
from rsedge.outputs.targets import target_of_source
from rsedge.sources import Source, open_source
from rsedge.sources.names import public_name
from rsedge.util.progress import ProgressFn
from rsedge.util.text_tables import printable

logger = logging.getLogger(__name__)


class JobGroup:
    """Making one opens the sources and checks every target. A lone source keeps its targets' names, and its errors.

    `options` are those of `Job`.
    """

    def __init__(
        self,
        names: Sequence[str],
        targets: Sequence[str],
        *,
        serve: str | None = None,
        other_inputs: Sequence[Path] = (),
        summary: str | None = None,
        crops: str | None = None,
        **options: Any,
    ) -> None:
        self._names = names
        self._outcomes: dict[int, Summary | Exception] = {}
        self._jobs: dict[int, Job] = {}
        with ExitStack() as stack:
            sources: dict[int, Source] = {}
            for index, name in enumerate(names):
                try:
                    sources[index] = stack.enter_context(open_source(name))
                except InputError as error:
                    self._fail(index, error)
            shown = [source.name for source in sources.values()]
            for index, source in sources.items():
                if shown.count(source.name) > 1:  # what told them apart has been masked
                    source.name += f" ({index + 1})"
            inputs = [*other_inputs, *(path for source in sources.values() for path in source.paths)]
            for index, source in sources.items():
                own = targets if len(names) == 1 else [target_of_source(target, index) for target in targets]
                port = serve and re.sub(r"[1-9]\d*$", lambda found: str(int(found[0]) + index), serve)  # noqa: B023
                named = {"summary": summary, "crops": crops and f"{crops}/"}
                counts: dict[str, Any] = {
                    key: target_of_source(name, index) if len(names) > 1 else name
                    for key, name in named.items()
                    if name
                }
                self._jobs[index] = Job(source, own, serve=port, other_inputs=inputs, **options, **counts)
            self._sources = stack.pop_all()

    @property
    def is_incomplete(self) -> bool:
        return any(isinstance(each, Summary) and each.incomplete for each in self._outcomes.values())

    @property
    def has_problems(self) -> bool:
        return any(not isinstance(each, Summary) or each.problems for each in self._outcomes.values())

    def run(self, run_job: Callable[[Job, int, ProgressFn], Summary], report: ProgressFn) -> None:
        """`run_job` is called with each job, its source's index and its own `report`, all at once."""
        if len(self._names) == 1:
            self._outcomes[0] = run_job(self._jobs[0], 0, report)
            return
        progress = dict.fromkeys(self._jobs, 0.0)

        def run_one(index: int) -> None:
            def report_all(what: str, done: float, total: float | None) -> None:
                progress[index] = done
                report(f"{len(progress)} sources", sum(progress.values()), None)

            try:
                self._outcomes[index] = run_job(self._jobs[index], index, report_all)
            except RsedgeError as error:
                self._fail(index, error)
            except BaseException:
                self.stop()
                raise

        with ThreadPoolExecutor(len(self._names), "rsedge-job") as threads:
            list(threads.map(run_one, self._jobs))

    def stop(self) -> None:
        for job in self._jobs.values():
            job.stop()

    def linger(self, *, until_stopped: bool) -> None:
        for job in self._jobs.values():
            job.linger(until_stopped=until_stopped)

    def close(self) -> None:
        self._sources.close()

    def lines(self) -> list[str]:
        lines = []
        for index, outcome in sorted(self._outcomes.items()):
            own = outcome.lines() if isinstance(outcome, Summary) else [printable(f"Failed: {outcome}")]
            heading = printable(f"Source {index + 1}, {public_name(self._names[index])}")
            lines += own if len(self._names) == 1 else [heading, *(f"  {line}" for line in own)]
        return lines

    def _fail(self, index: int, error: RsedgeError) -> None:
        if len(self._names) == 1:
            raise error
        self._outcomes[index] = error
        logger.warning("Source %d has failed, and the others go on. %s", index + 1, error)
