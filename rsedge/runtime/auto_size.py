"""`--imgsz auto`: looking at a picture at a few sizes to choose one, and following that choice through a video."""

import logging
import math
import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TypeAlias

from rsedge.imaging.frames import Frame
from rsedge.ops.framing import Framing
from rsedge.ops.scaling import Evidence, weigh, worthwhile
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout

logger = logging.getLogger(__name__)

Probe: TypeAlias = Callable[[Layout], Detections]  # detects in the picture, whatever the user's settings
LayoutOf: TypeAlias = Callable[[Frame, Probe], Layout]
Resolution: TypeAlias = Callable[[], float | None]  # the picture's metres per pixel, if known

_AMPLE, _ENOUGH = 2.0, 0.35  # `Evidence.weight` that needs no second opinion, and the least that is believed
_AS_MUCH = 0.99  # of `Evidence.weight`: a larger size that shows less is not taken
_PROBE_STEP = 3  # between the sizes that are tried. A model knows each class over a wider range than this
_MAX_PROBE_TILES = 4
_NEAR = 1.3  # a size within this ratio of the best is as good
_MAX_DISAGREEMENT = 4  # between what a picture shows and what its ground resolution says
_CHECK_EVERY = 30  # frames
_SURVEY_SHARE = 0.04  # of a video's work
_LIVE_FRAME_S = 0.1


def survey(framing: Framing, hw: tuple[int, int], probe: Probe, resolution: Resolution, turn: int = 0) -> int | None:
    """The best size for a picture, or None if nothing tells. `turn` picks the tiles that sample a very large one.

    What the picture shows comes before its ground resolution, which rests on a height that is often wrong.
    """
    known, first = framing.object_sizes, framing.first_size(hw)
    assert known is not None
    metres = resolution() if known.metres_per_pixel else None
    from_ground = max(hw) * worthwhile(metres / known.metres_per_pixel) if metres and known.metres_per_pixel else None
    is_vast = max(hw) > _PROBE_STEP * first
    if from_ground and is_vast:
        return framing.allowed_size(hw, from_ground)

    @cache
    def look(size: int) -> Evidence:
        layout = framing.layout_at(hw, size)
        step = math.ceil(len(layout.views) / _MAX_PROBE_TILES)
        sample = replace(layout, views=layout.views[(step // 2 + turn) % step :: step])
        scale, weight = weigh(probe(sample), framing.info, max(hw))
        # Not the whole factor: false detections grow with the area too.
        return Evidence(scale, weight * step**0.5)

    seen_at = first
    if look(first).weight < _AMPLE or is_vast:
        others = [first / _PROBE_STEP, first]
        while others[-1] * _NEAR < max(hw):
            others.append(min(max(hw), others[-1] * _PROBE_STEP))
        seen_at = max([first, *(framing.allowed_size(hw, each) for each in others)], key=lambda size: look(size).weight)
    best = look(seen_at)
    if best.weight < _ENOUGH:
        return framing.allowed_size(hw, from_ground) if from_ground else None
    wanted = best.scale * max(hw)
    if from_ground:
        wanted = min(max(wanted, from_ground / _MAX_DISAGREEMENT), from_ground * _MAX_DISAGREEMENT)
    size = framing.allowed_size(hw, wanted)
    # A picture's own pixels need not hold detail, if it is soft or was enlarged. A sample of tiles cannot tell, and
    # nor can the evidence from below the first size, which is often false boxes.
    is_testable = first <= seen_at < size <= max(hw) and not framing.layout_at(hw, size).tiles
    return seen_at if is_testable and look(size).weight < _AS_MUCH * best.weight else size


def picture_layout(framing: Framing, frame: Frame, probe: Probe, resolution: Resolution) -> Layout:
    """For a picture by itself."""
    hw = frame.height, frame.width
    if framing.object_sizes is None:
        return framing.layout(hw, still=frame.still)
    return framing.layout_at(hw, survey(framing, hw, probe, resolution) or framing.first_size(hw))


class SizeFollower:
    """The size for each frame of one video. For a file it depends on the frames alone, so every run agrees."""

    def __init__(self, framing: Framing) -> None:
        self._framing, self._source, self._live = framing, "", False
        self._size = self._wanted = self._frames = self._surveys = 0
        self._credit = 0.0  # pixels that surveys may still use
        self._seconds_per_pixel = 0.0
        self._layout: Layout | None = None

    def layout(self, frame: Frame, probe: Probe, resolution: Resolution) -> Layout:
        """Call it for the frames of video in their order. A still stands by itself, and may come from any thread."""
        if frame.still or self._framing.object_sizes is None:
            return picture_layout(self._framing, frame, probe, resolution)
        hw = frame.height, frame.width
        if self._layout is None or self._layout.source_hw != hw or frame.source != self._source:
            self._source, self._live, self._surveys = frame.source, frame.captured_at is not None, 0
            self._wanted = self._survey(hw, probe, resolution) or self._framing.first_size(hw)
            self._frames, self._credit, self._layout = 0, 0.0, None
            self._use_wanted(hw, probe)
        elif self._frames % _CHECK_EVERY == 0 and self._credit >= 0 and not self._still_suits(self._layout, probe):
            size = self._survey(hw, probe, resolution)
            if size and not _is_near(size, self._wanted):
                self._wanted = size
                self._use_wanted(hw, probe)
        assert self._layout is not None
        self._frames += 1
        self._credit = min(0.0, self._credit + _SURVEY_SHARE * _pixels(self._layout))
        return self._layout

    def _still_suits(self, layout: Layout, probe: Probe) -> bool:
        scale, weight = weigh(probe(layout), self._framing.info, max(layout.source_hw))
        size = self._framing.allowed_size(layout.source_hw, scale * max(layout.source_hw))
        return weight >= _AMPLE and _is_near(size, self._wanted)

    def _survey(self, hw: tuple[int, int], probe: Probe, resolution: Resolution) -> int | None:
        def charged(layout: Layout) -> Detections:
            self._credit -= _pixels(layout)
            return probe(layout)

        self._surveys += 1
        return survey(self._framing, hw, charged, resolution, self._surveys - 1)

    def _use_wanted(self, hw: tuple[int, int], probe: Probe) -> None:
        size = self._affordable(hw, probe) if self._live else self._wanted
        if self._layout is not None and size == self._size:
            return
        self._size, self._layout = size, self._framing.layout_at(hw, size)
        logger.info("Detecting in %dx%d frames at --imgsz %d", *hw[::-1], size)
        if size < self._wanted:
            logger.warning(
                "These objects need --imgsz %d, at which this machine would detect under %d frames a second. "
                "The smallest may be missed: fly lower, zoom in, or give that --imgsz",
                *(self._wanted, round(1 / _LIVE_FRAME_S)),
            )

    def _affordable(self, hw: tuple[int, int], probe: Probe) -> int:
        framing, size = self._framing, self._wanted
        # The least of a few, since the first run at a size includes compiling for it.
        timed = framing.layout_at(hw, framing.first_size(hw))
        self._seconds_per_pixel = self._seconds_per_pixel or min(
            timeit.repeat(lambda: probe(timed), number=1, repeat=3)
        ) / _pixels(timed)
        while self._work(framing.layout_at(hw, size)) * self._seconds_per_pixel > _LIVE_FRAME_S:
            if (smaller := framing.allowed_size(hw, size / _NEAR)) >= size:
                break
            size = smaller
        return size

    def _work(self, layout: Layout) -> int:
        return sum(_pixels(each.layout) for each in self._framing.passes(layout, still=False))


def _is_near(size: int, other: int) -> bool:
    return max(size, other) <= _NEAR * min(size, other)


def _pixels(layout: Layout) -> int:
    return len(layout.views) * math.prod(layout.input_hw)
