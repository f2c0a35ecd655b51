"""Zones and lines, drawn where they now lie in the picture, with their counts."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.geo.view import GroundView
from rsedge.outputs.canvas import Canvas
from rsedge.outputs.lettering import legible_name
from rsedge.survey.lines import segments_of
from rsedge.survey.plan import Line, Zone
from rsedge.survey.tally import Tally

ZONE_COLOUR, LINE_COLOUR = (255, 255, 255), (255, 232, 0)
_MAP_PIECES = 8  # a straight line on the map bends over hills and through a lens
_MAX_LABELS = 40


class Window(NamedTuple):
    """Where a picture of size `source_wh` lies on the canvas."""

    source_wh: tuple[int, int]
    xywh: tuple[int, int, int, int]


def draw_zones(canvas: Canvas, tally: Tally, view: GroundView | None, window: Window, text_height: int) -> None:
    totals = list(tally.totals())
    if not totals:
        return
    marks = tuple(mark for mark, _, _ in totals)
    pieces, owners = _pieces(marks)
    on_map = np.array([mark.on_map for mark in marks])[owners]
    ends = np.full((len(pieces), 2, 3), np.nan)
    if tally.from_first is not None:
        ends[~on_map] = pieces[~on_map] @ tally.from_first[:, :2].T + tally.from_first[:, 2]
    if view is not None and on_map.any():
        ends[on_map] = view.project(pieces[on_map].reshape(-1, 2)[:, ::-1]).reshape(-1, 2, 3)
    segments, shown = _clipped(ends, window.source_wh)
    segments, owners = segments * np.divide(window.xywh[2:], window.source_wh) + window.xywh[:2], owners[shown]
    is_line = np.array([isinstance(mark, Line) for mark in marks])[owners]
    thickness = max(2, text_height // 8)
    canvas.segments(segments[~is_line], ZONE_COLOUR, thickness)
    canvas.segments(segments[is_line], LINE_COLOUR, thickness)
    for owner in np.unique(owners)[:_MAX_LABELS].tolist():
        (mark, first, second), own = totals[owner], segments[owners == owner]
        name = legible_name(mark.name, owner)
        corners = own.reshape(-1, 2)
        if isinstance(mark, Line):
            arrow = _arrow(own[len(own) // 2], 1.5 * text_height)
            canvas.segments(arrow, LINE_COLOUR, thickness)
            text, colour = f"{name}: {first} forward, {second} back", LINE_COLOUR
            points = np.concatenate([corners, arrow[0]])
            x, y = points[points[:, 1].argmax()] + (0, 2 * thickness)  # below it, so as to hide none of it
        else:
            text, colour = f"{name}: {first} now, {second} in all", ZONE_COLOUR
            x, y = corners[corners.sum(axis=1).argmin()]
        x = max(0, min(x, canvas.width - canvas.label_width(text, colour, text_height)))
        y = max(0, min(y, canvas.height - text_height))
        canvas.label(text, colour, text_height, int(x) // 2 * 2, int(y) // 2 * 2)


@lru_cache(maxsize=8)
def _pieces(marks: Sequence[Zone | Line]) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """(N, 2, 2) straight pieces, and the index of the mark that each belongs to."""
    parts = []
    for mark in marks:
        segments = segments_of(mark.shape)
        points = np.linspace(segments[:, 0], segments[:, 1], (_MAP_PIECES if mark.on_map else 1) + 1, axis=1)
        parts.append(np.stack([points[:, :-1], points[:, 1:]], axis=2).reshape(-1, 2, 2))
    return np.concatenate(parts), np.repeat(np.arange(len(marks)), list(map(len, parts)))


def _clipped(ends: NDArray[np.float64], wh: tuple[int, int]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The parts of homogeneous segments that are in the picture, and so in front of the camera; and which have one."""
    inside = np.concatenate([ends[..., :2], ends[..., 2:] * wh - ends[..., :2]], axis=-1)  # of each of the four edges
    start, end = inside[:, 0], inside[:, 1]
    with np.errstate(divide="ignore", invalid="ignore"):
        crossing = start / (start - end)
    enters, leaves = np.where(start < 0, crossing, 0).max(axis=1), np.where(end < 0, crossing, 1).min(axis=1)
    shown = (enters < leaves) & ~((start < 0) & (end < 0)).any(axis=1) & np.isfinite(ends).all(axis=(1, 2))
    shares = np.column_stack([enters, leaves])[shown, :, None]
    clipped = ends[shown, :1] * (1 - shares) + ends[shown, 1:] * shares
    return clipped[..., :2] / clipped[..., 2:], shown


def _arrow(segment: NDArray[np.float64], length: float) -> NDArray[np.float64]:
    """From a segment's middle, in the direction that counts as forward."""
    along = (segment[1] - segment[0]) * length / max(float(np.hypot(*(segment[1] - segment[0]))), 1e-9)
    forward, middle = np.array([along[1], -along[0]]), segment.mean(axis=0)
    tip = middle + forward
    return np.array([(middle, tip), (tip, tip - 0.4 * forward + 0.3 * along), (tip, tip - 0.4 * forward - 0.3 * along)])
