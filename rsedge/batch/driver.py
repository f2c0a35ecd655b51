"""Handing out what is missing, and putting away what comes back."""

import logging
import pickle
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from rsedge.batch.archive import Item, folder_item, scan
from rsedge.batch.ledger import Ledger
from rsedge.batch.overview import Overview
from rsedge.batch.pools import ClusterPool, LocalPool, Pool
from rsedge.batch.process import CrashError
from rsedge.batch.records import Record, parts_of
from rsedge.batch.settings import settings_for
from rsedge.batch.tasks import Outcome, Task, is_disk_full
from rsedge.errors import InputError, RsedgeError
from rsedge.geo.pose import Camera
from rsedge.outputs.targets import shows_each_object_once
from rsedge.structures.layout import Layout
from rsedge.survey import Survey
from rsedge.util.progress import ProgressFn, no_progress

logger = logging.getLogger(__name__)

_LOOK_S = 0.2
_MAX_MESSAGES = 50  # the summary has the rest
_SHARED_DEMAND = 1 << 16  # how a scene will be shared out is not known until a worker has looked at it


class Batch:
    """Making one checks the arguments and finds the files. `options` are those of `Runtime`."""

    def __init__(
        self,
        source: Path,
        out: Path,
        formats: Iterable[str] = ("jsonl",),
        *,
        options: Mapping[str, Any] | None = None,
        track: bool = True,
        camera: Camera | None = None,
        survey: Survey | None = None,
        other_inputs: Iterable[Path] = (),
        overwrite: bool = False,
        report: ProgressFn = no_progress,
    ) -> None:
        self._settings = settings = settings_for(
            source, formats, options or {}, track=track, camera=camera or Camera(), survey=survey or Survey()
        )
        self._ledger, self._overview = Ledger(out, source, overwrite=overwrite), Overview(settings)
        self._overview.check_free(self._ledger, other_inputs)
        self._archive = scan(source, out, report)
        if not track and any(item.kind == "video" for item in self._archive.items):
            for suffix in (suffix for suffix in settings.suffixes if shows_each_object_once(f"a{suffix}")):
                raise InputError(f"--format {suffix[1:]} shows each object of a video once. Leave out --no-track.")
        self._task = partial(Task, settings, self._ledger.scratch)
        self._waiting: deque[Task] = deque()
        self._photos: dict[str, dict[Item, None]] = defaultdict(dict)  # by folder, in order, but for those that fail
        self._photos_left = Counter[str]()
        self._parts_left: dict[Item, tuple[int, int]] = {}  # how many, of how many
        self._settled = self._bytes_left = 0
        self._said: set[str] = set()
        self._stopped = False

    def stop(self) -> None:
        """Make `run` abandon the files under way, write the summary and return. Safe from a signal handler."""
        self._stopped = True

    def run(
        self, *, cluster: str | None = None, workers: int | None = None, report: ProgressFn = no_progress
    ) -> Overview:
        """Call it once. `report` hears of the megabytes that are to be read, since files differ so much."""
        items, overview = self._archive.items, self._overview
        with self._ledger as ledger:
            overview.files = len(items)
            for title, reason in self._archive.unread.items():
                self._report_failure(title, reason)
            self._plan(report)
            if self._waiting and not self._stopped:
                with closing(self._open_pool(cluster, workers)) as pool:
                    self._work(pool, report)
            overview.incomplete = self._settled < len(items) or bool(self._waiting)
            overview.gone = [name for name in ledger.forgotten(items) if name not in overview.failed]
            report("Writing the summary and the map", 0, None)
            overview.write(ledger)
        return overview

    def _plan(self, report: ProgressFn) -> None:
        """The largest come first, so that none is left to the end. A folder's photos stay together."""
        items, sizes = self._archive.items, Counter[str]()
        for item in items:
            if not self._settings.is_survey(item):
                self._photos[item.folder][item] = None
                self._photos_left[item.folder] += 1
                sizes[item.folder] += item.size
        self._bytes_left = sum(item.size for item in items)
        self._ledger.drop_other_parts({self._settings.key_of(item) for item in items if item.kind == "scene"})
        in_order = sorted(items, key=lambda item: item.size if self._settings.is_survey(item) else sizes[item.folder])
        for count, item in enumerate(in_order):
            if self._stopped:
                break
            self._begin(item)
            report("Checking earlier results", count, len(items))
        self._overview.reused = self._overview.done

    def _begin(self, item: Item, **details: Any) -> None:
        """Each task joins the head of the queue, so that what is begun is finished."""
        key, suffixes = self._settings.key_of(item), self._settings.suffixes_of(item)
        try:
            if record := self._ledger.finished(item, key, suffixes):
                return self._settle(item, record)
            self._ledger.check_free(item, [Path(item.name).name + suffix for suffix in suffixes])
        except (InputError, OSError) as error:
            return self._fail(item, str(error))
        if item.kind == "scene" and (layout := self._ledger.layout_of(key)):
            self._share_out(item, layout)
        else:
            self._waiting.appendleft(self._task(item, **details))

    def _open_pool(self, cluster: str | None, workers: int | None) -> Pool:
        if cluster is not None:
            return ClusterPool(self._ledger.scratch, cluster)
        demand = sum(_SHARED_DEMAND if task.item.kind == "scene" else 1 for task in self._waiting)
        return LocalPool(self._ledger.scratch, self._settings.options.get("device", "auto"), workers, demand)

    def _work(self, pool: Pool, report: ProgressFn) -> None:
        running: dict[Future[bytes], Task] = {}
        ended: SimpleQueue[Future[bytes]] = SimpleQueue()
        overview, total = self._overview, self._bytes_left
        while (self._waiting or running) and not self._stopped:
            # A task in hand keeps a worker from waiting for the next, but near the end it could wait behind a long
            # one while others are idle. The rest stay here, where they cost next to nothing.
            slots = pool.slots()
            while self._waiting and len(running) < (2 * slots if len(self._waiting) > 2 * slots else slots):
                if (task := self._waiting.popleft()).item.title not in overview.failed:
                    running[future := pool.submit(pickle.dumps(task))] = task
                    future.add_done_callback(ended.put)
            if self._settled < overview.files:
                in_parts = sum(item.size * (1 - left / count) for item, (left, count) in self._parts_left.items())
                done = total - self._bytes_left + in_parts
                report(f"{self._settled:,} of {overview.files:,} files; MB", done / 1e6, max(total / 1e6, 1))
            else:
                report(f"Merging the photos of {len(running) + len(self._waiting):,} more folder(s)", 0, None)
            with suppress(Empty):
                future = ended.get(timeout=_LOOK_S)
                self._ledger.tend()
                self._receive(running.pop(future), pool, future)
        self._waiting += running.values()

    def _receive(self, task: Task, pool: Pool, future: Future[bytes]) -> None:
        try:
            outcome = pickle.loads(pool.outcome(future))
        except CrashError as error:
            outcome = Outcome(str(error))
        if isinstance(outcome, RsedgeError):
            raise outcome
        item, key = task.item, self._settings.key_of(task.item)
        for level, note in outcome.notes:
            self._say(level, note)
        if item.title in self._overview.failed:  # through another of its parts
            return
        if outcome.failure is not None:
            self._fail(item, outcome.failure)
        elif outcome.layout is not None:
            self._ledger.store_layout(key, outcome.layout)
            self._share_out(item, outcome.layout)
        elif task.layout is not None and task.part is not None:
            self._ledger.store_part(key, task.part, outcome.candidates)
            left, count = self._parts_left[item]
            self._parts_left[item] = left - 1, count
            self._merge_if_due(item, task.layout)
        else:
            self._commit(item, outcome.record, outcome.staged)

    def _share_out(self, item: Item, layout: Layout) -> None:
        key, count = self._settings.key_of(item), len(parts_of(layout))
        missing = [part for part in range(count) if not self._ledger.part_path(key, part).is_file()]
        self._waiting.extendleft(self._task(item, layout, part) for part in reversed(missing))
        self._parts_left[item] = len(missing), count
        self._merge_if_due(item, layout)

    def _merge_if_due(self, item: Item, layout: Layout) -> None:
        left, count = self._parts_left[item]
        if not left:
            key = self._settings.key_of(item)
            parts = [self._ledger.part_path(key, part) for part in range(count)]
            self._waiting.appendleft(self._task(item, layout, parts=parts))

    def _commit(self, item: Item, record: Record, staged: Path) -> None:
        try:
            self._ledger.commit(item, record, staged)
        except (RsedgeError, OSError) as error:
            if is_disk_full(error):
                raise
            return self._fail(item, str(error))
        if self._parts_left.pop(item, None) is not None:
            self._ledger.drop_parts(record.key)
        for warning in record.counts.warnings if record.counts else ():
            self._say(logging.WARNING, f"{item.title}: {warning}")
        self._settle(item, record)

    def _fail(self, item: Item, reason: str) -> None:
        self._report_failure(item.title, reason)
        self._parts_left.pop(item, None)
        if (earlier := self._ledger.record_of(item)) and earlier.outputs and earlier.key != self._settings.key_of(item):
            self._say(logging.WARNING, f"The earlier results of {item.title} are kept, and are out of date")
        if not self._settings.is_survey(item):
            del self._photos[item.folder][item]
        self._settle(item, None)

    def _settle(self, item: Item, record: Record | None) -> None:
        overview = self._overview
        if record is not None and record.counts is not None:
            overview.surveys[item.title] = record.key, record.counts
        if record is not None and (problems := self._new_problems(item, record)):
            overview.damaged[item.title] = " ".join(problems)
        if item.kind == "folder":
            return
        self._settled += 1
        self._bytes_left -= item.size
        overview.done += record is not None
        if not self._settings.is_survey(item):
            self._photos_left[item.folder] -= 1
            if not self._photos_left[item.folder] and (photos := list(self._photos[item.folder])):
                self._begin(folder_item(photos), photos={each.name: self._ledger.record_path(each) for each in photos})

    def _new_problems(self, item: Item, record: Record) -> list[str]:
        """A folder's survey meets each damaged photo again."""
        damaged = self._overview.damaged
        photos = self._photos[item.folder] if item.kind == "folder" else ()
        known = [damaged[photo.title] for photo in photos if photo.title in damaged]
        return [problem for problem in record.problems if not any(problem in each for each in known)]

    def _report_failure(self, title: str, reason: str) -> None:
        self._overview.failed[title] = reason
        self._say(logging.WARNING, f"{title} failed, and the rest go on: {reason}")

    def _say(self, level: int, message: str) -> None:
        if message not in self._said and len(self._said) < _MAX_MESSAGES:
            self._said.add(message)
            logger.log(level, "%s", message)
