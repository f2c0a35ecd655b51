"""What one frame did to the tracks, for those who measure and count them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rsedge.tracking.camera_motion import Homography


@dataclass(frozen=True, eq=False)
class Step:
    """Each array of N has a row for each detection that has an id. Points are in pixels of this frame."""

    now: float  # seconds, on a clock that only goes forward
    from_first: Homography | None  # from the pixels of the first frame. None while that ground is lost
    which: NDArray[np.intp]  # (N,) indices into the detections
    ids: NDArray[np.int64]
    class_ids: NDArray[np.int32]
    centres: NDArray[np.float64]  # (N, 2), with what the frame's edge cuts off put back
    strode: NDArray[np.bool_]  # it has really moved since it was last marked so, or since it was first seen
    waypoints: NDArray[np.float64]  # (N, 2): where that was
    ways: NDArray[np.float64]  # (N, 2, 2): from where to where it went lately. One point twice, if it stands
    way_seconds: NDArray[np.float64]  # NaN for a track that is too new to tell
    withdrawn: NDArray[np.int64]  # ids that no longer count, unless they appear again
    remembered: NDArray[np.int64]  # all the ids that are still being followed or waited for
