"""What rsedge has to know of a family of detectors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rsedge.model.importers.editor import GraphEditor

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Adapter:
    """The network's first input gets `(RGB in 0..1 - mean) / std`, and then `bgr` reverses the channels."""

    name: str
    # Returns the names of boxes [B, N, 4], as x1, y1, x2, y2 in input pixels, and of scores [B, N, C], from 0 to 1.
    decode: Callable[[GraphEditor], tuple[str, str]]
    mean: Sequence[float] = (0, 0, 0)
    std: Sequence[float] = (1, 1, 1)
    bgr: bool = False
    inputs: Mapping[str, Callable[[GraphEditor], str]] = field(default_factory=dict)  # what any further input gets
    info: Mapping[str, Any] = field(default_factory=dict)  # fields of `ModelInfo`, such as `fit` and `nms_free`
    classes: int | None = None  # C, where the graph's shapes do not tell
    spare_class: bool = False  # the last of the C may be one that stands for no object
    per_image: bool = False  # only the first axis of a Reshape holds the batch, so a fixed batch can be freed
