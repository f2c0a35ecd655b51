"""Running a layout over a raster that is too large to hold, one view at a time."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsedge.backends import Backend
from rsedge.imaging.frames import Raster
from rsedge.structures.boxes import overlaps
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout, View
from rsedge.structures.pixels import Image
from rsedge.structures.suppression import Suppression
from rsedge.util.prefetch import prefetch_map
from rsedge.util.progress import ProgressFn, no_progress

_MAX_IN_MEMORY_PIXELS = (
    4096 * 4096
)  # up to this many pixels, a raster goes the way of any other picture, with the same result
_DUPLICATE_IOU = 0.5  # the IoU from which boxes of one class from two views are one object


def detect_raster(
    raster: Raster, layout: Layout, backend: Backend, suppression: Suppression, *, report: ProgressFn = no_progress
) -> Detections:
    """Detect in a raster of `layout.source_hw`. In a large one, the limit on detections applies to each view."""
    height, width = layout.source_hw
    if height * width <= _MAX_IN_MEMORY_PIXELS:
        image = raster.read((0, 0, width, height))
        return Detections.empty() if image is None else backend.detect([image], layout, suppression)[0]

    def read_views() -> Iterator[tuple[View, Image | None]]:
        for view in layout.views:
            yield view, raster.read(view.source, (view.target[3], view.target[2]))

    def detect(item: tuple[View, Image | None]) -> Detections:
        view, image = item
        if image is None:
            return Detections.empty()
        return _to_source(backend.detect([image], _alone(view, layout.input_hw), suppression)[0], view)

    mosaic = _TileMerger(len(layout.views))
    with closing(prefetch_map(detect, read_views(), backend.concurrency)) as results:
        for done, found in enumerate(results, 1):
            mosaic.add(found)
            report("Tiles", done, len(layout.views))
    return mosaic.merged()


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


class _TileMerger:
    """The detections of many views. An object that several report is kept from the one that scores it best."""

    def __init__(self, views: int) -> None:
        self._parts: list[Detections] = []
        self._extents = np.empty((views, 4), np.float32)
        self._truncated = False

    def add(self, found: Detections) -> None:
        self._truncated |= found.truncated
        if len(found) == 0:
            return
        extent = np.concatenate([found.boxes[:, :2].min(axis=0), found.boxes[:, 2:].max(axis=0)])
        x1, y1, x2, y2 = self._extents[: len(self._parts)].T
        for index in np.flatnonzero((x1 < extent[2]) & (x2 > extent[0]) & (y1 < extent[3]) & (y2 > extent[1])):
            earlier = self._parts[index]
            old, new = _duplicate_pairs(earlier, found)
            new_wins = found.scores[new] > earlier.scores[old]
            self._parts[index], found = _without(earlier, old[new_wins]), _without(found, new[~new_wins])
        self._extents[len(self._parts)] = extent
        self._parts.append(found)

    def merged(self) -> Detections:
        parts = [Detections.empty(), *self._parts]
        scores = np.concatenate([part.scores for part in parts])
        boxes = np.concatenate([part.boxes for part in parts])
        class_ids = np.concatenate([part.class_ids for part in parts])
        return Detections(boxes, scores, class_ids, self._truncated).select(np.argsort(-scores, kind="stable"))


def _duplicate_pairs(a: Detections, b: Detections) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The pairs of indices at which two views show one object."""
    in_a, in_b, _ = overlaps(a.boxes, b.boxes, _DUPLICATE_IOU)
    same_class = a.class_ids[in_a] == b.class_ids[in_b]
    return in_a[same_class], in_b[same_class]


def _without(found: Detections, dropped: NDArray[np.intp]) -> Detections:
    return found.select(np.delete(np.arange(len(found)), dropped))
