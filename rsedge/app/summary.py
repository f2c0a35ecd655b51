"""What a run did, in a few lines for its end."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from rsedge.outputs.result import Result
from rsedge.util.text_tables import printable

if TYPE_CHECKING:
    from rsedge.survey.tally import Tally

_MAX_PROBLEMS = _MAX_ZONES = 10


@dataclass
class Summary:
    frames: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # detections by class, over all frames
    tally: "Tally | None" = None  # the latest, under tracking
    sizes: set[int] = field(default_factory=set)  # the values of `Result.imgsz`
    tiled_frames: int = 0
    augmented_frames: int = 0
    tiles: int = 0
    truncated_frames: int = 0
    damaged_frames: int = 0
    dropped: int = 0
    outages: int = 0
    problems: list[str] = field(default_factory=list)
    incomplete: bool = False  # stopped before the end of a source that has one
    _started: float = field(default_factory=time.perf_counter)
    _first_result: float = 0.0
    _ended: float = 0.0

    def add(self, result: Result) -> None:
        self._first_result = self._first_result or time.perf_counter()
        self.frames += 1
        self.tally = result.tally
        self.sizes.add(result.imgsz)
        self.tiled_frames += result.tiles > 0
        self.tiles += result.tiles
        self.augmented_frames += result.passes > 1
        self.truncated_frames += result.detections.truncated
        self.damaged_frames += result.frame.damaged
        for class_id, count in enumerate(np.bincount(result.detections.class_ids).tolist()):
            if count:
                self.counts[result.class_names[class_id]] += count

    def stop_clock(self) -> None:
        self._ended = time.perf_counter()

    def lines(self) -> list[str]:
        lines = [self._speed(), by_class(self.counts, "detection")]
        if self.tally is not None:
            lines += [by_class(self.tally.distinct, "distinct tracked object"), *_zones_and_lines(self.tally)]
        if self.tiled_frames:
            pictures = counted(self.tiled_frames, "picture")
            lines.append(
                f"Cut {pictures} into {counted(self.tiles, 'tile')}. --no-tile is quicker, and misses small objects"
            )
        if self.augmented_frames:
            pictures = counted(self.augmented_frames, "picture")
            lines.append(f"Fused several passes over {pictures}. --no-tta is quicker, and less accurate")
        if self.truncated_frames:
            frames = counted(self.truncated_frames, "frame")
            lines.append(f"The list was cut in {frames}, lowest scores first. Raise --max-detections")
        if self.damaged_frames:
            lines.append(
                f"{counted(self.damaged_frames, 'frame')} arrived damaged, and may lack objects. Each is flagged"
            )
        if self.dropped:
            lines.append(f"Dropped {counted(self.dropped, 'live frame')} to stay with the newest")
        if self.outages:
            lines.append(f"Lost the source {counted(self.outages, 'time')}")
        if self.incomplete:
            lines.append("Stopped before the end of the source")
        if self.problems:
            lines.append(f"{counted(len(self.problems), 'input')} could not be read in full:")
            lines += [f"  {problem}" for problem in self.problems[:_MAX_PROBLEMS]]
        if len(self.problems) > _MAX_PROBLEMS:
            lines.append(f"  and {len(self.problems) - _MAX_PROBLEMS:,} more, named above")
        return [printable(line) for line in lines]

    def _speed(self) -> str:
        whole = f"{counted(self.frames, 'frame')} in {self._ended - self._started:.1f} s"
        if self.sizes:
            whole += f" at --imgsz {' to '.join(map(str, sorted({min(self.sizes), max(self.sizes)})))}"
        if self.frames < 10:  # the first few are detected together, so they give no rate
            return whole
        return f"{whole}, {(self.frames - 1) / (self._ended - self._first_result):.1f} a second after the first"


def _zones_and_lines(tally: "Tally") -> list[str]:
    lines = [f"In {name}, {by_class(zone['distinct'], 'object')}" for name, zone in tally.zones.items()]
    lines += [
        f"Across {name}, {sum(line['forward'].values()):,} forward and {sum(line['backward'].values()):,} backward"
        for name, line in tally.lines.items()
    ]
    if len(lines) > _MAX_ZONES:
        lines[_MAX_ZONES:] = [f"and {len(lines) - _MAX_ZONES:,} more zones and lines, which --summary gives"]
    return lines + tally.warnings()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def by_class(counts: Mapping[str, int], noun: str) -> str:
    classes = ", ".join(f"{name} ({count:,})" for name, count in Counter(counts).most_common() if count)
    return counted(sum(counts.values()), noun) + (f": {classes}" if classes else "")
