"""The band rule for video, whose frames must not flicker."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rsedge.imaging.bands import Stretch
from rsedge.structures.pixels import Image

_SAMPLE_SIDE = 128
_MEASURE_EVERY = 8  # frames
# In spans of the stretch: a change below the first is noise, and one above the second is another scene.
_DEAD_BAND, _JUMP = 0.02, 0.5
_GLIDE = 0.05  # of the way to the measured stretch, each frame


class SteadyStretch:
    """The first frame is stretched as a still would be. The stretch then glides after the scene.

    It jumps when the levels do, as they may after a thermal camera has closed its shutter to calibrate.
    """

    def __init__(self) -> None:
        self._stretch = self._target = Stretch((), 1.0)
        self._median = self._span = 0.0
        self._frames = 0

    def apply(self, planes: NDArray[Any]) -> Image:
        """From (1, h, w) grey, or (3, h, w) blue, green and red."""
        step = max(1, max(planes.shape) // _SAMPLE_SIDE)
        sample = planes[:, ::step, ::step]
        last_median, self._median = self._median, float(np.median(sample[:, ::2, ::2]))
        self._frames += 1
        if len(self._stretch.limits) != len(planes) or abs(self._median - last_median) > _JUMP * self._span:
            self._stretch = self._target = _measured(planes)
        elif self._frames % _MEASURE_EVERY == 0:
            self._target = _measured(sample)
        now, wanted = np.array(self._stretch.limits), np.array(self._target.limits)
        self._span, wanted_span = float(np.ptp(now, axis=1).mean()), np.ptp(wanted, axis=1).mean()
        if not 1 / 4 < wanted_span / self._span < 4:  # the first frames were blank
            self._stretch = self._target
        elif np.abs(wanted - now).max() > _DEAD_BAND * self._span:
            gamma = self._stretch.gamma + _GLIDE * (self._target.gamma - self._stretch.gamma)
            self._stretch = Stretch(tuple(map(tuple, (now + _GLIDE * (wanted - now)).tolist())), gamma)
        image = self._stretch.apply(planes)
        return image if len(planes) == 3 else np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR))


def _measured(planes: NDArray[Any]) -> Stretch:
    stretch = Stretch.measure(planes)
    return Stretch(stretch.limits[: len(planes)], stretch.gamma)
