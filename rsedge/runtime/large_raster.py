"""Running a layout over a raster that is too large to hold, one view at a time."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsedge.backends import Backend
from rsedge.imaging.frames import Raster
from rsedge.ops.nms import apply_nms
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout, View, whole_layout
from rsedge.structures.pixels import Image
from rsedge.structures.suppression import MAX_BOXES, Suppression
from rsedge.util.prefetch import prefetch_map
from rsedge.util.progress import ProgressFn, no_progress

_MAX_IN_MEMORY_PIXELS = 4096 * 4096  # a raster of up to this many is read in one piece
_MAX_CANDIDATES = 1 << 15  # of one view, which is more than a YOLOv5 predicts at 640
_MARGIN = 0.25  # of a tile's height: how far a chain of overlapping boxes is followed


def detect_raster(
    raster: Raster, layout: Layout, backend: Backend, suppression: Suppression, *, report: ProgressFn = no_progress
) -> Detections:
    """Detect in a raster of `layout.source_hw`. In a large one, the limit on detections is multiplied by the views."""
    height, width = layout.source_hw
    if not is_read_in_windows(layout):
        image = raster.read((0, 0, width, height))
        return Detections.empty() if image is None else backend.detect([image], layout, suppression)[0]

    with closing(detect_views(raster, from_the_top(layout), layout.input_hw, backend, suppression)) as candidates:
        return merge_views(layout, candidates, suppression, report=report)


def is_read_in_windows(layout: Layout) -> bool:
    return math.prod(layout.source_hw) > _MAX_IN_MEMORY_PIXELS


def detection_limit(layout: Layout, suppression: Suppression) -> int:
    return min(MAX_BOXES, suppression.max_detections * (len(layout.views) if is_read_in_windows(layout) else 1))


def from_the_top(layout: Layout) -> list[View]:
    return sorted(layout.views, key=lambda view: view.source[1])


def detect_views(
    raster: Raster, views: Sequence[View], input_hw: tuple[int, int], backend: Backend, suppression: Suppression
) -> Generator[Detections, None, None]:
    """Each view's candidates, in pixels of the raster. No view's depend on another's, so they can be shared out."""
    unsuppressed = replace(suppression, method="none", max_detections=max(_MAX_CANDIDATES, suppression.max_detections))

    def read_views() -> Iterator[tuple[View, Image | None]]:
        for view in views:
            yield view, raster.read(view.source, (view.target[3], view.target[2]))

    def detect(item: tuple[View, Image | None]) -> Detections:
        view, image = item
        if image is None:
            return Detections.empty()
        return _to_source(backend.detect([image], _alone(view, input_hw), unsuppressed)[0], view)

    return prefetch_map(detect, read_views(), backend.concurrency)


def merge_views(
    layout: Layout, candidates: Iterable[Detections], suppression: Suppression, *, report: ProgressFn = no_progress
) -> Detections:
    """The objects, from the candidates of every view of `from_the_top(layout)`."""
    sweep = _Sweep(layout, suppression)
    for done, (view, found) in enumerate(zip(from_the_top(layout), candidates, strict=True), 1):
        sweep.advance(view.source[1])
        sweep.add(found)
        report("Tiles", done, len(layout.views))
    return sweep.finish()


def _placement(view: View) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The scale and the offset that take a box from a window, as it is read, to the source."""
    return np.tile(np.divide(view.source[2:], view.target[2:]), 2), np.tile(np.array(view.source[:2], np.float64), 2)


def _alone(view: View, input_hw: tuple[int, int]) -> Layout:
    """A view as the layout of its own window. Tiles that differ only in place share one, and its buffers."""
    scale, offset = _placement(view)
    width, height = view.target[2:]
    x1, y1, x2, y2 = ((view.bounds - offset) / scale).round(3).tolist()
    local = View((0, 0, width, height), view.target, (x1, y1, x2, y2), view.min_side / float(scale.max()))
    return Layout((height, width), input_hw, (local,))


def _to_source(found: Detections, view: View) -> Detections:
    scale, offset = _placement(view)
    return replace(found, boxes=(found.boxes * scale + offset).astype(np.float32))


class _Sweep:
    """NMS over the candidates of all the views together, as for a picture in memory, but holding only a band of them.

    Views come from the top down. A box is settled once every candidate around it is known, and it is forgotten once
    every box around it is settled.
    """

    def __init__(self, layout: Layout, suppression: Suppression) -> None:
        self._suppression = replace(suppression, max_detections=MAX_BOXES)
        self._as_it_is = whole_layout(layout.source_hw, layout.source_hw)
        self._margin = _MARGIN * layout.input_hw[0]
        self._limit = detection_limit(layout, suppression)
        self._held, self._settled = [Detections.empty()], [Detections.empty()]
        self._settled_to = -math.inf  # boxes that end above this row are done
        self._truncated = False

    def add(self, candidates: Detections) -> None:
        self._truncated |= candidates.truncated
        self._held.append(candidates)

    def advance(self, top: float) -> None:
        """No candidate that is still to come starts above the row `top`."""
        start, end = self._settled_to, top - self._margin
        if end <= start:
            return
        held = Detections.joined(self._held)
        found = apply_nms(
            held.boxes[None], held.scores[None, :, None], self._as_it_is, self._suppression, held.class_ids[None]
        )
        self._settled.append(found.select((start <= found.boxes[:, 3]) & (found.boxes[:, 3] < end)))
        tops, bottoms = held.boxes[:, 1], held.boxes[:, 3]
        self._held = [held.select(bottoms + self._margin + 2 * (bottoms - tops) >= end)]
        self._settled_to = end

    def finish(self) -> Detections:
        self.advance(math.inf)
        found = Detections.joined(self._settled)
        best = np.argsort(-found.scores, kind="stable")[: self._limit]
        return replace(found.select(best), truncated=self._truncated or len(best) < len(found))
