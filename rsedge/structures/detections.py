"""What was found in one picture."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Detections:
    """Objects, best first, in pixels of the upright source. The arrays belong to the caller."""

    boxes: NDArray[np.float32]  # (N, 4): x1, y1, x2, y2
    scores: NDArray[np.float32]  # (N,)
    class_ids: NDArray[np.int32]  # (N,)
    truncated: bool = False  # a limit cut the lowest scores off the list
    track_ids: NDArray[np.int64] | None = None  # (N,), under tracking; -1 where no track is confirmed yet
    lat_lon: NDArray[np.float64] | None = None  # (N, 2) WGS 84 degrees; NaN where the position is unknown

    @classmethod
    def empty(cls) -> "Detections":
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.scores)

    def select(self, which: NDArray[Any] | slice) -> "Detections":
        """The detections that a mask, an index array or a slice picks."""
        return replace(
            self,
            boxes=self.boxes[which],
            scores=self.scores[which],
            class_ids=self.class_ids[which],
            track_ids=None if self.track_ids is None else self.track_ids[which],
            lat_lon=None if self.lat_lon is None else self.lat_lon[which],
        )
