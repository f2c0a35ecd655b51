"""The arithmetic of `--imgsz auto`: at what size a picture's objects are those that a model knows.

A size here is the length that the picture's longer side has as the network sees it, whole or in tiles.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.model import ModelInfo
from rsedge.ops.tiling import training_scale
from rsedge.structures.detections import Detections

_STEPS = (1, 1.25, 1.5)  # the sizes in an octave. There are few, since each is compiled for
_SMALL_SHARE = 0.25  # of a picture's objects, how many may be smaller than is usual for their class
_LARGE_SHARE = 0.05  # and how many may be longer than any that the model knows
_ENLARGING_POWER = 0.7
_MAX_EVIDENCE_CONF = 0.25


class Evidence(NamedTuple):
    """What the detections at one size say."""

    scale: float  # the best, in network pixels for each of the picture's
    weight: float  # about 0.5 for each object of which the model is sure


def evidence_conf(info: ModelInfo) -> float:
    """Objects that are too small score low, so a model's own high threshold would hide the sign to enlarge."""
    return min(info.conf, _MAX_EVIDENCE_CONF)


def weigh(found: Detections, info: ModelInfo, side: int) -> Evidence:
    """For a picture whose longer side is `side`. A detection counts for what it scores above `evidence_conf`."""
    known, weights = info.object_sizes, found.scores - evidence_conf(info)
    assert known is not None
    lengths = (found.boxes[:, 2:] - found.boxes[:, :2]).max(axis=1, initial=0)
    usual = np.array(known.usual)[found.class_ids]
    counted = (weights > 0) & (lengths > 0) & (usual > 0)
    if not counted.any():
        return Evidence(1.0, 0.0)
    weights, lengths, usual = weights[counted], lengths[counted], usual[counted]

    def exceeded_by(share: float, values: NDArray[np.floating]) -> float:
        order = np.argsort(-values, kind="stable")
        return float(values[order[np.searchsorted(weights[order].cumsum(), share * weights.sum())]])

    scale = worthwhile(exceeded_by(_SMALL_SHARE, usual / lengths))
    own = info.imgsz / side
    # Below the model's own size there is little time to save, and people beside large cars would be lost.
    scale = max(scale, math.sqrt(scale * own))
    # Not `own`: shrunk to that, a large scene would show only its largest objects.
    trained = training_scale((side, side), info.imgsz)
    if 1 / known.tolerance < scale / trained < known.tolerance:
        scale = trained
    return Evidence(min(scale, known.longest / exceeded_by(_LARGE_SHARE, lengths)), float(weights.sum()))


def worthwhile(scale: float) -> float:
    """Enlarging adds no detail, so it is worth less than its cost sooner than keeping pixels is."""
    return min(scale, scale**_ENLARGING_POWER)


def nearest_size(size: float, imgsz: int) -> int:
    """The nearest of the sizes that `auto` uses, which are simple multiples of the model's own."""
    octave = math.floor(math.log2(size / imgsz))
    sizes = [round(imgsz * 2.0**octave * step) for step in (*_STEPS, 2)]
    return min(sizes, key=lambda each: abs(math.log(max(each, 1) / size)))
