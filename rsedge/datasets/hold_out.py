"""Holding a val split out of images that have none.

Neighbouring frames are nearly the same picture, so a val split of single frames measures memory. Whole flights are held
out or, where there are too few for that, unbroken runs of frames. Only names, folders and sizes are looked at.
"""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise

from rsedge.datasets.dataset import Sample
from rsedge.datasets.tree import fold

SPLIT_SEED = 0
VAL_SHARE = 0.2
_MAX_VAL_SHARE = 0.35  # a flight that is more of the data than this is cut into runs
_MAX_RUN = 200  # images; several runs show more of a long flight than one
# What Label Studio puts before a name, and Roboflow after it. Augmented copies of a frame differ only in the latter.
_TOOL_MARKS = re.compile(r"^(?=\d*[a-f])[0-9a-f]{8}-(?![0-9a-f]{4}-)|(_[a-z]{3,4})?\.rf\.[0-9a-z]+$")


def hold_out(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Train and val. Groups are drawn by a hash of their names, so moving the folder changes nothing."""
    # Flights without objects are drawn apart, so that val never consists of empty images only.
    flights = list(_flights(samples))
    val = _draw([flight for flight in flights if _has_objects(flight)], needs_objects=True)
    val |= _draw([flight for flight in flights if not _has_objects(flight)], needs_objects=False)
    return [sample for sample in samples if sample not in val], [sample for sample in samples if sample in val]


def _draw(flights: list[list[Sample]], *, needs_objects: bool) -> set[Sample]:
    total = sum(map(len, flights))
    wanted, most = max(needs_objects, round(total * VAL_SHARE)), total * _MAX_VAL_SHARE
    run = min(max(wanted, 1), _MAX_RUN)
    groups = [group for flight in flights for group in (_runs(flight, run) if len(flight) > most else [flight])]
    groups.sort(key=lambda group: (not _has_objects(group), _lot(group[0])))
    in_train = Counter(class_id for group in groups for class_id in _classes(group))
    val: set[Sample] = set()
    for group in groups:
        fits = len(val) + len(group) / 2 <= wanted and len(val) + len(group) <= most
        if fits and all(in_train[class_id] > 1 for class_id in _classes(group)):  # no class is left untrained
            val.update(group)
            in_train.subtract(_classes(group))
    return val or set(groups[0] if groups and wanted else ())


def _flights(samples: list[Sample]) -> Iterator[list[Sample]]:
    """Images of one folder whose names differ only in numbers, in their order. A first number that repeats while later
    ones count on is a flight's own, as in VisDrone."""
    series: dict[object, list[Sample]] = defaultdict(list)
    for sample in samples:
        series[sample.path.parent, tuple(re.split(r"\d+", _name(sample)))].append(sample)
    for members in series.values():
        members.sort(key=_numbers)
        columns = [len(set(column)) for column in zip(*map(_numbers, members), strict=True)]
        varying = [position for position, values in enumerate(columns) if values > 1]
        if len(varying) > 1 and columns[varying[0]] <= len(members) / 2:
            at = varying[0]
            yield from (list(flight) for _, flight in groupby(members, lambda sample: _numbers(sample)[at]))  # noqa: B023
        elif sum((a.width, a.height) != (b.width, b.height) for a, b in pairwise(members)) > len(members) / 2:
            yield from _runs(members, 1)  # numbered, but not from one camera
        else:
            yield members


def _runs(flight: list[Sample], length: int) -> list[list[Sample]]:
    """Copies of one frame stay together."""
    runs: list[list[Sample]] = []
    for _, copies in groupby(flight, _numbers):
        if not runs or len(runs[-1]) >= length:
            runs.append([])
        runs[-1] += copies
    return runs


def _name(sample: Sample) -> str:
    return _TOOL_MARKS.sub("", fold(sample.path.stem))


def _numbers(sample: Sample) -> list[int]:
    return list(map(int, re.findall(r"\d+", _name(sample))))


def _lot(sample: Sample) -> bytes:
    return hashlib.sha256(os.fsencode(f"{SPLIT_SEED}/{_name(sample)}")).digest()


def _has_objects(group: list[Sample]) -> bool:
    return any(len(sample.boxes) for sample in group)


def _classes(group: list[Sample]) -> set[int]:
    return {class_id for sample in group for class_id in sample.class_ids.tolist()}
