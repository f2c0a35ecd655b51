"""A run's totals and their course over time: `--summary`, and the figures of the report."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from rsedge.outputs.finds import check_tracked, without_second_boxes
from rsedge.outputs.result import Result
from rsedge.outputs.rewritten import RewrittenOutput
from rsedge.sources import Source
from rsedge.survey.tally import Tally

_MAX_PERIODS = 600


@dataclass
class _Period:
    start_s: float
    frames: int
    sums: Any  # of the objects in view, and of those inside each zone
    latest: list[int]  # the distinct objects, then each line's crossings forward and backward


class Totals:
    """Takes one stream's results. Time is cut into periods of a second, which double whenever there are too many."""

    def __init__(self, source: Source | None = None) -> None:
        self.frames = self.video_frames = 0
        self._source = source
        self._tally = Tally({})
        self._untracked: Counter[str] = Counter()
        self._truncated = 0
        self._periods: list[_Period] = []
        self._period_s, self._began_s = 1.0, 0.0

    def add(self, result: Result) -> None:
        found = without_second_boxes(result).detections
        if result.tally is None:
            self._untracked.update(result.class_names[class_id] for class_id in found.class_ids.tolist())
        self._tally = result.tally or Tally(dict(self._untracked), seconds=self.frames)
        self._began_s = self._began_s if self.frames else self._tally.seconds
        self.frames += 1
        self.video_frames += not result.frame.still
        self._truncated += bool(found.truncated)
        self._add_to_period(len(found) if found.track_ids is None else int((found.track_ids >= 0).sum()))

    def as_dict(self) -> dict[str, Any]:
        tally, periods = self._tally, self._periods
        means = np.array([period.sums / period.frames for period in periods]).round(1).T.tolist()
        latest = np.array([period.latest for period in periods]).T.tolist()
        zones, lines = tally.zones, tally.lines
        return {
            "frames": self.frames,
            "seconds": round(tally.seconds, 2) if self.video_frames else None,
            "distinct": dict(Counter(tally.distinct).most_common()),
            "zones": zones,
            "lines": lines,
            "over_time": {
                "time": [round(period.start_s, 2) for period in periods],
                "in_view": means[0],
                "distinct": latest[0],
                "zones": dict(zip(zones, means[1:], strict=True)),
                "lines": {
                    name: {"forward": latest[1 + 2 * index], "backward": latest[2 + 2 * index]}
                    for index, name in enumerate(lines)
                },
            },
            "warnings": self._warnings(),
        }

    def _add_to_period(self, in_view: int) -> None:
        tally, periods = self._tally, self._periods
        inside = np.concatenate([[in_view], *(counts.inside.sum(axis=1) for _, counts in tally.zone_counts)])
        crossings = (count for _, counts in tally.line_counts for count in counts.sum(axis=2).ravel().tolist())
        now = tally.seconds - self._began_s + 1e-6
        if not periods or now >= periods[-1].start_s + self._period_s:
            periods.append(_Period(now // self._period_s * self._period_s, 0, 0, []))
        last = periods[-1]
        last.frames, last.sums, last.latest = (
            last.frames + 1,
            last.sums + inside,
            [sum(tally.distinct.values()), *crossings],
        )
        if len(periods) > _MAX_PERIODS:
            self._period_s *= 2
            merged: dict[float, _Period] = {}
            for each in periods:
                start_s = each.start_s // self._period_s * self._period_s
                earlier = merged.get(start_s, _Period(start_s, 0, 0, []))
                merged[start_s] = _Period(start_s, earlier.frames + each.frames, earlier.sums + each.sums, each.latest)
            self._periods = list(merged.values())

    def _warnings(self) -> list[str]:
        """What a reader must know before trusting the counts."""
        source, warnings = self._source, self._tally.warnings()
        if self._truncated:
            warnings.append(f"The list of detections was cut short in {self._truncated:,} frame(s), so counts run low")
        if source is not None and source.length and self.frames < 0.98 * source.length:
            warnings.append(f"Only {self.frames:,} of the source's {source.length:,} frames are covered")
        if source is not None and source.outages:
            warnings.append(f"The source was lost {source.outages:,} time(s)")
        return warnings + ([] if source is None else source.problems[:100])


class SummaryOutput(RewrittenOutput):
    def __init__(self, path: Path, source: Source | None = None) -> None:
        super().__init__(path)
        self._totals = Totals(source)

    def take(self, result: Result) -> None:
        check_tracked(result, self.path)
        self._totals.add(result)

    def snapshot(self, *, is_final: bool) -> Callable[[], None]:
        totals = self._totals.as_dict()
        return lambda: self.save(orjson.dumps(totals, option=orjson.OPT_APPEND_NEWLINE))
