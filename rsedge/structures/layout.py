"""Which parts of a picture the network sees, and where in its input they land."""

import math
from dataclasses import dataclass

PAD_GREY = 114
_ASPECTS = (9 / 16, 3 / 4, 1)


@dataclass(frozen=True)
class View:
    """One network input: a window of the source, scaled into a rectangle of an otherwise grey canvas."""

    source: tuple[int, int, int, int]  # x, y, width, height, in source pixels
    target: tuple[int, int, int, int]  # x, y, width, height, in input pixels
    # Where several views cover one picture, each answers for some boxes only: those that lie inside `bounds`
    # (x1, y1, x2, y2) and whose longer side is at least `min_side`, both in source pixels.
    bounds: tuple[float, float, float, float] = (-math.inf, -math.inf, math.inf, math.inf)
    min_side: float = 0.0
    antialias: bool = False  # on the CPU, scale with Pillow's filter, as some models were trained


@dataclass(frozen=True)
class Layout:
    """All the views of a picture of one size. Their boxes are suppressed together. Hashable, to key buffers."""

    source_hw: tuple[int, int]
    input_hw: tuple[int, int]
    views: tuple[View, ...]

    @property
    def tiles(self) -> int:
        """How many of the views show only a part of the picture."""
        return sum(view.source[2:] != self.source_hw[::-1] for view in self.views)

    @property
    def imgsz(self) -> int:
        """The length of the picture's longer side, as the finest views show it to the network."""
        finest = self.views[0]
        return round(max(self.source_hw) * max(finest.target[2:]) / max(finest.source[2:]))


def fit_input(source_hw: tuple[int, int], long_side: int, stride: int) -> tuple[int, int]:
    """The smallest input that holds the source at `long_side`, in multiples of `stride`: 384x640 for 16:9 at 640.

    Inputs come in five shapes (16:9 and 4:3, either way up, and square), since each shape is compiled for.
    """
    needed = round(long_side * min(source_hw) / max(source_hw))
    short = next(side for aspect in _ASPECTS if (side := round_up(long_side * aspect, stride)) >= needed)
    long = round_up(long_side, stride)
    return (short, long) if source_hw[0] <= source_hw[1] else (long, short)


def round_up(side: float, stride: int) -> int:
    return math.ceil(side / stride) * stride


def whole_view(source_hw: tuple[int, int], input_hw: tuple[int, int]) -> View:
    """The letterbox: all of the source, as large as it fits, in the middle of the input."""
    scale = min(input_hw[0] / source_hw[0], input_hw[1] / source_hw[1])
    height, width = (max(1, round(side * scale)) for side in source_hw)
    return View(
        source=(0, 0, source_hw[1], source_hw[0]),
        target=((input_hw[1] - width) // 2, (input_hw[0] - height) // 2, width, height),
    )


def whole_layout(source_hw: tuple[int, int], input_hw: tuple[int, int]) -> Layout:
    return Layout(source_hw, input_hw, (whole_view(source_hw, input_hw),))
