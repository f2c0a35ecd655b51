"""Fitting a whole picture into a network's input in the way that the model was trained with."""

from dataclasses import replace

from rsedge.model import ModelInfo
from rsedge.structures.layout import Layout, whole_view


def stretched_input(info: ModelInfo, source_hw: tuple[int, int], long_side: int) -> tuple[int, int]:
    """For a model of free size that takes no padding: a square or, with a `short_side`, the picture's own shape."""
    if info.short_side is None:
        return long_side, long_side
    short, long = sorted(source_hw)
    wanted = min(info.short_side if long_side == info.imgsz else long_side, long_side * short / long)
    sides = max(1, round(wanted)), int(wanted * long / short)
    return sides if source_hw[0] <= source_hw[1] else sides[::-1]


def fitted_layout(info: ModelInfo, source_hw: tuple[int, int], input_hw: tuple[int, int]) -> Layout:
    view = replace(whole_view(source_hw, input_hw), antialias=info.antialias)
    if info.fit == "stretch":
        view = replace(view, target=(0, 0, input_hw[1], input_hw[0]))
    elif info.fit == "corner":
        scale = min(input_hw[0] / source_hw[0], input_hw[1] / source_hw[1])
        view = replace(view, target=(0, 0, max(1, int(source_hw[1] * scale)), max(1, int(source_hw[0] * scale))))
    return Layout(source_hw, input_hw, (view,))
