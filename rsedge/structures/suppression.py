"""The settings of NMS."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

import numpy as np

from rsedge.errors import InputError

# In the order of their numbers in plugins/include/rsedge.h.
METHODS = ("soft", "hard", "none")
OVERLAPS = ("siou", "iou")
MAX_BOXES = 1 << 24


@dataclass(frozen=True)
class Suppression:
    """How the network's candidates become detections. A candidate is a box with its best class."""

    min_score: float = 0.25
    method: Literal["soft", "hard", "none"] = "soft"
    overlap: Literal["siou", "iou"] = "siou"
    sigma: float = 0.3  # soft: a neighbour's score is multiplied by exp(-overlap^2 / sigma)
    threshold: float = 0.45  # hard: a neighbour that overlaps by more is dropped
    max_detections: int = 5000
    class_agnostic: bool = False  # boxes of different classes suppress each other too

    def __post_init__(self) -> None:
        is_count = isinstance(self.max_detections, Integral) and 1 <= self.max_detections <= MAX_BOXES
        for name, is_valid, wanted in (
            ("min_score", 0 <= self.min_score < math.inf, "0 or more"),
            ("method", self.method in METHODS, "'soft', 'hard' or 'none'"),
            ("overlap", self.overlap in OVERLAPS, "'siou' or 'iou'"),
            ("sigma", 0 < self.sigma < math.inf, "above 0"),
            ("threshold", 0 <= self.threshold <= 1, "from 0 to 1"),
            ("max_detections", is_count, f"a whole number from 1 to {MAX_BOXES:,}"),
            ("class_agnostic", self.class_agnostic in (False, True), "True or False"),
        ):
            if not is_valid:
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")
            if isinstance(value := getattr(self, name), np.ndarray):
                object.__setattr__(self, name, value.item())  # an array could not key a cache
