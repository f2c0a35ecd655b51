"""The counts of a stream so far."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rsedge.survey.plan import Line, Zone

if TYPE_CHECKING:
    from rsedge.survey.zones import ZoneCounts


@dataclass(frozen=True, eq=False)
class Tally:
    """As they stood after one frame. Counts are by class name, and leave out the classes that have none."""

    distinct: dict[str, int]
    class_names: Sequence[str] = ()
    seconds: float = 0.0  # of video so far, over all its files. A photo counts as one
    from_first: NDArray[Any] | None = None  # the homography from the first frame's pixels to this one's
    unregistered: int = 0  # pictures whose overlap with earlier ones could not be merged
    frames_without_zones: int = 0  # in which some zone or line could not be placed
    zone_counts: "list[tuple[Sequence[Zone], ZoneCounts]]" = field(default_factory=list, repr=False)
    line_counts: list[tuple[Sequence[Line], NDArray[np.int64]]] = field(default_factory=list, repr=False)

    @property
    def zones(self) -> dict[str, dict[str, Any]]:
        """For each zone: `distinct`, `inside` now, and `dwell_s` with its `mean` and `max`."""
        return {
            zone.name: {
                "distinct": self._by_class(distinct),
                "inside": self._by_class(inside),
                "dwell_s": {"mean": round(float(dwell_s / max(distinct.sum(), 1)), 2), "max": round(float(longest), 2)},
            }
            for zones, counts in self.zone_counts
            for zone, distinct, inside, dwell_s, longest in zip(zones, *counts, strict=True)
        }

    @property
    def lines(self) -> dict[str, dict[str, dict[str, int]]]:
        """For each line: the crossings `forward` and `backward`."""
        return {
            line.name: {"forward": self._by_class(forward), "backward": self._by_class(backward)}
            for lines, counts in self.line_counts
            for line, (forward, backward) in zip(lines, counts, strict=True)
        }

    def totals(self) -> Iterator[tuple[Zone | Line, int, int]]:
        """Over all classes: each zone with its objects inside and distinct, and each line with forward and backward."""
        for zones, counts in self.zone_counts:
            yield from zip(zones, counts.inside.sum(axis=1).tolist(), counts.distinct.sum(axis=1).tolist(), strict=True)
        for lines, crossings in self.line_counts:
            yield from zip(lines, *crossings.sum(axis=2).T.tolist(), strict=True)

    def warnings(self) -> list[str]:
        warnings = []
        if self.unregistered:
            warnings.append(
                f"{self.unregistered:,} picture(s) could not be registered with their neighbours, "
                "so objects in the overlap may be counted twice"
            )
        if self.frames_without_zones:
            warnings.append(f"Zones and lines could not be placed in {self.frames_without_zones:,} frame(s)")
        return warnings

    def _by_class(self, counts: NDArray[np.int64]) -> dict[str, int]:
        return {self.class_names[class_id]: int(counts[class_id]) for class_id in np.flatnonzero(counts).tolist()}
