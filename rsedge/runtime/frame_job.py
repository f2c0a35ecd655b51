"""All the passes of the network over one frame: those that choose its size, and those that give its objects."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

from rsedge.imaging.frames import Frame, Raster
from rsedge.imaging.mirror import mirrored
from rsedge.ops.framing import Pass
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import DeviceImage, Pixels
from rsedge.structures.suppression import Suppression

Detect: TypeAlias = Callable[[Pixels | Raster, Layout, Suppression], Detections]


class FrameJob:
    """If a size that was tried for the frame is also one that is used, the work is not repeated."""

    def __init__(self, frame: Frame, detect: Detect, probe_suppression: Suppression) -> None:
        self.frame, self._detect, self._probe_suppression = frame, detect, probe_suppression
        self.layout: Layout | None = None
        self._probed: dict[Layout, Detections] = {}

    def probe(self, layout: Layout) -> Detections:
        found = self._probed[layout] = self._detect(self.frame.pixels, layout, self._probe_suppression)
        return found

    def detect(self, each: Pass, suppression: Suppression) -> Detections:
        if each.mirrored and self._mirror_image is not None:
            found = self._detect(self._mirror_image, each.layout, suppression)
            boxes = found.boxes.copy()
            boxes[:, [0, 2]] = self.frame.width - found.boxes[:, [2, 0]]
            return replace(found, boxes=boxes)
        known = self._from_probe(each.layout, suppression)
        return self._detect(self.frame.pixels, each.layout, suppression) if known is None else known

    @cached_property
    def _mirror_image(self) -> Pixels | Raster | None:
        """None for a caller's array in GPU memory."""
        pixels = self.frame.pixels
        if isinstance(pixels, DeviceImage) and pixels.download is None:
            return None
        return mirrored(self.frame.host_pixels, self.frame.width)

    def _from_probe(self, layout: Layout, suppression: Suppression) -> Detections | None:
        found, probed = self._probed.get(layout) if self._probed else None, self._probe_suppression
        # Weaker boxes never change stronger ones, so a higher threshold only leaves some out.
        is_stricter = suppression.min_score >= probed.min_score
        if found is None or found.truncated or not is_stricter:
            return None
        is_same_rule = replace(suppression, min_score=probed.min_score) == probed
        return found.select(found.scores >= suppression.min_score) if is_same_rule else None
