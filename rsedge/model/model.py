"""A model is one ONNX file that describes itself.

Input `images` is [B, 3, H, W] RGB in 0..1. Outputs are `boxes` [B, N, 4] (xyxy, input pixels) and `scores` [B, N, C].
All three are FP32, and B is always free.
"""

import json
import math
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from rsedge.errors import InputError
from rsedge.model.onnx_file import check_graph
from rsedge.util.files import write_atomically

if TYPE_CHECKING:
    import onnx

FORMAT_VERSION = 1
METADATA_KEY = "rsedge"
MAX_CLASSES = 4096
MAX_SIDE = 8192

Precision: TypeAlias = Literal["fp32", "fp16", "int8"]


@dataclass(frozen=True)
class ModelInfo:
    class_names: tuple[str, ...]
    imgsz: int  # the longer side to which a whole image is scaled: that of training, unless export changed it
    stride: int  # the input's sides are multiples of it
    arch: str = ""
    activation: str = ""
    conf: float = 0.25
    sigma: float = 0.3
    nms_free: bool = False  # the network was trained to give one box for each object
    precision: Precision = "fp32"
    input_hw: tuple[int, int] | None = None  # set where the input's size is fixed
    ranges: dict[str, float] = field(default_factory=dict)  # tensor name -> the magnitude at which INT8 clips it
    int8_report: dict[str, Any] | None = None  # what was measured with those ranges
    training: dict[str, Any] = field(default_factory=dict)  # anchors, recipe and scores
    format_version: int = FORMAT_VERSION

    @property
    def int8_proven(self) -> bool:
        """Whether the stored ranges passed the accuracy gate."""
        return bool(self.ranges and self.int8_report and self.int8_report.get("passed") is True)

    @classmethod
    def from_dict(cls, described: object, path: Path) -> "ModelInfo":
        """Check a description that was read from `path`. Keys that a later release has added are skipped."""
        if not isinstance(described, dict):
            raise InputError(f"{path} has a damaged description. Copy or export it again.")
        version = described.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"{path} has model format {version}, and this rsedge reads up to {FORMAT_VERSION}. Upgrade rsedge."
            )
        known = {key: described.get(key) for key in _RULES if key in described or key in _REQUIRED}
        for key, value in known.items():
            expected, holds = _RULES[key]
            if not holds(value):
                raise InputError(f"In the description of {path}, {key} must be {expected}. Export it again.")
        values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in known.items()}
        return cls(**values)


def _is_side(value: object) -> bool:
    return type(value) is int and 0 < value <= MAX_SIDE


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < math.inf


def _is_list_of(value: object, holds: Callable[[object], bool], least: int, most: int) -> bool:
    return isinstance(value, list) and least <= len(value) <= most and all(map(holds, value))


def _is_text(value: object) -> bool:
    """JSON can spell half of a surrogate pair, which no output could then write."""
    return isinstance(value, str) and not re.search("[\ud800-\udfff]", value)


_REQUIRED = ("format_version", "class_names", "imgsz", "stride")
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "format_version": (str(FORMAT_VERSION), lambda value: value == FORMAT_VERSION),
    "class_names": (f"1 to {MAX_CLASSES} names", lambda value: _is_list_of(value, _is_text, 1, MAX_CLASSES)),
    "imgsz": (f"1 to {MAX_SIDE}", _is_side),
    "stride": (f"1 to {MAX_SIDE}", _is_side),
    "arch": ("text", _is_text),
    "activation": ("text", _is_text),
    "conf": ("above 0 and at most 1", lambda value: _is_positive(value) and value <= 1),
    "sigma": ("above 0", _is_positive),
    "nms_free": ("true or false", lambda value: isinstance(value, bool)),
    "precision": ("fp32, fp16 or int8", lambda value: value in ("fp32", "fp16", "int8")),
    "input_hw": (f"two sides of 1 to {MAX_SIDE}", lambda value: value is None or _is_list_of(value, _is_side, 2, 2)),
    "ranges": ("positive numbers", lambda value: isinstance(value, dict) and all(map(_is_positive, value.values()))),
    "int8_report": ("a mapping", lambda value: value is None or isinstance(value, dict)),
    "training": ("a mapping", lambda value: isinstance(value, dict)),
}


@dataclass(frozen=True, eq=False)
class Model:
    path: Path
    info: ModelInfo
    content: bytes  # the ONNX graph, with rsedge's inputs and outputs
    # Set where rsedge chose INT8 and the user did not, so that a runner for which INT8 is slower can decline it.
    float_source: "Model | None" = field(default=None, kw_only=True)

    @cached_property
    def graph(self) -> "onnx.ModelProto":
        """Shared between callers: copy it before changing it."""
        import onnx

        graph = onnx.load_from_string(self.content)
        check_graph(self.path, graph)
        return graph


def describe(graph: "onnx.ModelProto", info: ModelInfo) -> bytes:
    """The content of a model file: `graph` with `info` as its metadata. What else it said, such as a licence, stays."""
    import onnx

    others = {entry.key: entry.value for entry in graph.metadata_props}
    onnx.helper.set_model_props(graph, others | {METADATA_KEY: json.dumps(asdict(info))})
    return graph.SerializeToString()


def save_model(graph: "onnx.ModelProto", info: ModelInfo, path: Path) -> None:
    write_atomically(path, describe(graph, info))
