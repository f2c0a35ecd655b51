"""All the passes of the network over one frame: those that choose its size, and those that give its objects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

from rsedge.imaging.frames import Frame, Raster
from rsedge.imaging.mirror import mirrored
from rsedge.ops.framing import Framing, Pass
from rsedge.ops.fusion import fuse, voting_suppression
from rsedge.runtime.large_raster import detection_limit
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import DeviceImage, Pixels
from rsedge.structures.suppression import Suppression

Detect: TypeAlias = Callable[[Pixels | Raster, Layout, Suppression], Detections]


class FrameJob:
    """If a size that was tried for the frame is also one that is used, the work is not repeated."""

    def __init__(self, frame: Frame, framing: Framing, detect: Detect, probe_suppression: Suppression) -> None:
        self.frame, self._framing, self._detect = frame, framing, detect
        is_augmented = framing.augments((frame.height, frame.width), still=frame.still)
        self._probe_suppression = voting_suppression(probe_suppression) if is_augmented else probe_suppression
        self.layout: Layout | None = None
        self._probed: dict[Layout, Detections] = {}

    def probe(self, layout: Layout) -> Detections:
        found = self._probed[layout] = self._detect(self.frame.pixels, layout, self._probe_suppression)
        return found

    def passes(self, layout: Layout) -> list[Pass]:
        passes, pixels = self._framing.passes(layout, still=self.frame.still), self.frame.pixels
        if isinstance(pixels, DeviceImage) and pixels.download is None:  # a caller's array, which only a kernel reads
            return list(dict.fromkeys(Pass(each.layout) for each in passes))
        return passes

    def detect(self, passes: Sequence[Pass], suppression: Suppression) -> Detections:
        if len(passes) == 1:
            return self._one_pass(passes[0], suppression)
        found = [self._one_pass(each, voting_suppression(suppression)) for each in passes]
        scales = [each.layout.imgsz / max(each.layout.source_hw) for each in passes]
        if isinstance(self.frame.pixels, Raster):
            suppression = replace(suppression, max_detections=detection_limit(passes[0].layout, suppression))
        known = self._framing.info.object_sizes
        return fuse(found, scales, known.usual if known else None, suppression)

    def _one_pass(self, each: Pass, suppression: Suppression) -> Detections:
        if each.mirrored:
            found = self._detect(self._mirror_image, each.layout, suppression)
            boxes = found.boxes.copy()
            boxes[:, [0, 2]] = self.frame.width - found.boxes[:, [2, 0]]
            return replace(found, boxes=boxes)
        known = self._from_probe(each.layout, suppression) if self._probed else None  # a layout is slow to hash
        return self._detect(self.frame.pixels, each.layout, suppression) if known is None else known

    @cached_property
    def _mirror_image(self) -> Pixels | Raster:
        return mirrored(self.frame.host_pixels, self.frame.width)

    def _from_probe(self, layout: Layout, suppression: Suppression) -> Detections | None:
        found, probed = self._probed.get(layout), self._probe_suppression
        # Weaker boxes never change stronger ones, so a higher threshold only leaves some out.
        is_stricter = suppression.min_score >= probed.min_score
        if found is None or found.truncated or not is_stricter:
            return None
        is_same_rule = replace(suppression, min_score=probed.min_score) == probed
        return found.select(found.scores >= suppression.min_score) if is_same_rule else None
