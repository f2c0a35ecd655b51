"""One summary and one map over all of an archive."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import msgspec
import orjson

from rsedge.app.summary import by_class, counted
from rsedge.batch.archive import Item
from rsedge.batch.ledger import Ledger
from rsedge.batch.records import Counts, Record
from rsedge.batch.settings import Settings
from rsedge.outputs.geojson import write_features
from rsedge.outputs.targets import FORMATS
from rsedge.survey import Line, Zone
from rsedge.util.cache import key_of
from rsedge.util.files import write_atomically, writing
from rsedge.util.text_tables import printable

_ITEM = Item("summary", "overview", "")
_MAX_NAMED = 20


@dataclass
class Overview:
    """What a batch has come to, with the results of earlier commands that still hold."""

    settings: Settings
    files: int = 0
    done: int = 0  # files that have results
    reused: int = 0  # of those, the ones that had them already
    surveys: dict[str, tuple[str, Counts]] = field(default_factory=dict)  # by title: the key and the counts
    failed: dict[str, str] = field(default_factory=dict)  # by title: why it has no results
    damaged: dict[str, str] = field(default_factory=dict)  # by title: what its results lack
    gone: list[str] = field(default_factory=list)  # files with results that are no longer in the archive
    incomplete: bool = False

    @cached_property
    def names(self) -> list[str]:
        """Of its files."""
        maps = {".geojson", *(suffix for suffix in self.settings.suffixes if FORMATS[suffix].is_map)}
        return ["summary.json", *(f"map{suffix}" for suffix in sorted(maps))]

    def as_dict(self) -> dict[str, Any]:
        rows = {title: self.surveys[title][1] for title in sorted(self.surveys)}
        marks = self.settings.survey.zones
        zones = {mark.name: {"distinct": Counter[str]()} for mark in marks if isinstance(mark, Zone)}
        lines = {m.name: {"forward": Counter[str](), "backward": Counter[str]()} for m in marks if isinstance(m, Line)}
        for counts in rows.values():
            for sums, own in (zones, counts.zones), (lines, counts.lines):
                for name in own:
                    for measure, total in sums[name].items():
                        total.update(own[name][measure])
        return {
            "complete": not self.incomplete,
            "files": self.files,
            "frames": sum(counts.frames for counts in rows.values()),
            "detections": self._sum(counts.detections for counts in rows.values()),
            "distinct": self._sum(counts.distinct for counts in rows.values()) if self.settings.track else None,
            "zones": zones,
            "lines": lines,
            "failed": dict(sorted(self.failed.items())),
            "damaged": dict(sorted(self.damaged.items())),
            "surveys": msgspec.to_builtins(rows),
        }

    def check_free(self, ledger: Ledger, inputs: Iterable[Path]) -> None:
        ledger.check_free(_ITEM, self.names, list(inputs))

    def write(self, ledger: Ledger) -> None:
        summary = orjson.dumps(self.as_dict(), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        keys = [self.surveys[title][0] for title in sorted(self.surveys) if self.surveys[title][1].on_map]
        key, suffixes = key_of(summary, keys, packages=()), [Path(name).suffix for name in self.names]
        if ledger.finished(_ITEM, key, suffixes):
            return
        staged = ledger.scratch / _ITEM.name
        with writing(ledger.out):
            write_atomically(staged / self.names[0], summary)
            for name in self.names[1:]:
                _write_map(staged / name, _features(map(ledger.objects_path, keys)))
        ledger.commit(_ITEM, Record(_ITEM.name.encode(), key, suffixes), staged)

    def lines(self) -> list[str]:
        rows = [counts for _, counts in self.surveys.values()]
        lines = [
            f"{self.done:,} of {counted(self.files, 'file')} done"
            + (f", {self.reused:,} of them earlier" if self.reused else ""),
            by_class(self._sum(counts.detections for counts in rows), "detection")
            + f" in {counted(sum(counts.frames for counts in rows), 'frame')}",
        ]
        if self.settings.track:
            lines.append(by_class(self._sum(counts.distinct for counts in rows), "distinct object"))
        unplaced = sum(counts.on_map is None for counts in rows)
        lines.append(
            f"The map has {counted(sum(counts.on_map or 0 for counts in rows), 'point')}"
            + (f", and leaves out {counted(unplaced, 'survey')} without positions" if unplaced else "")
        )
        if warned := sum(bool(counts.warnings) for counts in rows):
            lines.append(f"summary.json has warnings for {counted(warned, 'survey')}")
        lines += _listed("no longer in the source, and left out of the totals. The results are kept", self.gone)
        lines += _listed("not read in full", [f"{title}: {why}" for title, why in sorted(self.damaged.items())])
        lines += _listed("failed", [f"{title}: {why}" for title, why in sorted(self.failed.items())])
        if self.incomplete:
            lines.append("Stopped before the end. Repeat the command to carry on")
        return [printable(line) for line in lines]

    @staticmethod
    def _sum(counts: Iterable[dict[str, int] | None]) -> dict[str, int]:
        total = Counter[str]()
        for each in counts:
            total.update(each)
        return dict(sorted(total.items(), key=lambda item: (-item[1], item[0])))


def _listed(what: str, entries: list[str]) -> list[str]:
    more = [f"  and {len(entries) - _MAX_NAMED:,} more"] * (len(entries) > _MAX_NAMED)
    return [f"{len(entries):,} {what}:", *(f"  {entry}" for entry in entries[:_MAX_NAMED]), *more] if entries else []


def _features(paths: Iterable[Path]) -> Iterator[bytes]:
    for path in paths:
        with path.open("rb") as file:
            yield from map(bytes.rstrip, file)


def _write_map(path: Path, features: Iterator[bytes]) -> None:
    if path.suffix == ".geojson":
        return write_features(path, features)
    points = [(each["properties"], [tuple(each["geometry"]["coordinates"])]) for each in map(orjson.loads, features)]
    resolve_name(FORMATS[path.suffix].output)(path).save_layers({"objects": points})
