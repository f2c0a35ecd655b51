"""A model is one ONNX file that describes itself.

Input `images` is [B, 3, H, W] RGB in 0..1. Outputs are `boxes` [B, N, 4] (xyxy, input pixels) and `scores` [B, N, C].
All three are FP32, and B is free, up to any `max_batch`.
"""

import json
import sys
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta

from rsedge.errors import InputError
from rsedge.model.onnx_file import check_graph
from rsedge.util.files import write_atomically

if TYPE_CHECKING:
    import onnx

FORMAT_VERSION = 1
METADATA_KEY = "rsedge"
LOGITS, PRIORS = "decode.logits", "decode.priors"  # in a model that rsedge trained, the tensors that decoding reads
MAX_CLASSES = 10_000
MAX_SIDE = 8192

Precision: TypeAlias = Literal["fp32", "fp16", "int8"]
HeadKind: TypeAlias = Literal["anchors", "anchor-free"]
# The limits that msgspec holds a description to. JSON can spell half of a surrogate pair, which no output could write.
Text: TypeAlias = Annotated[str, Meta(pattern=r"\A[^\ud800-\udfff]*\Z")]
Side: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
Positive: TypeAlias = Annotated[float, Meta(gt=0, le=sys.float_info.max)]


@dataclass(frozen=True)
class ObjectSizes:
    """The sizes that a model was trained on, as the longer sides of boxes in pixels of its input."""

    usual: tuple[Annotated[float, Meta(ge=0, le=MAX_SIDE)], ...]  # what to bring each class to; 0 if it had no objects
    longest: Positive
    metres_per_pixel: Positive | None = None  # the ground resolution that gives such sizes, where that is known
    tolerance: Positive = 1.0  # the model's own size is kept while the best is within this ratio of it


@dataclass(frozen=True)
class ModelInfo:
    class_names: Annotated[tuple[Text, ...], Meta(min_length=1, max_length=MAX_CLASSES)]
    imgsz: Side  # the longer side to which a whole image is scaled: that of training, unless export changed it
    stride: Side  # the input's sides are multiples of it
    arch: Text = ""
    activation: Text = ""
    conf: Annotated[float, Meta(gt=0, le=1)] = 0.25  # the lowest score that is reported, unless the user gives one
    sigma: Positive = 0.3
    nms_free: bool = False  # the network was trained to give one box for each object
    precision: Precision = "fp32"
    input_hw: tuple[Side, Side] | None = None  # set where the input's size is fixed
    ranges: dict[str, Positive] = field(default_factory=dict)  # tensor name -> the magnitude at which INT8 clips it
    int8_report: dict[str, Any] | None = None  # what was measured with those ranges
    training: dict[str, Any] = field(default_factory=dict)  # anchors, recipe and scores
    head: HeadKind = "anchors"  # how a row of `LOGITS` is laid out, where the graph has that tensor
    format_version: int = FORMAT_VERSION
    bands: tuple[Annotated[int, Meta(ge=1)], ...] | None = None  # those that it was trained on, as --bands gives them
    object_sizes: ObjectSizes | None = None  # what `--imgsz auto` aims for; without them it means `imgsz`
    # What other tools' models ask for.
    fit: Literal["letterbox", "corner", "stretch"] = "letterbox"  # how a whole picture goes into the input
    short_side: Side | None = None  # with "stretch": the picture keeps its shape, and `imgsz` only caps its longer side
    antialias: bool = False  # a whole picture is scaled with Pillow's bilinear filter, and not with OpenCV's
    nms_iou: Annotated[float, Meta(ge=0, le=1)] | None = None  # set where the default is hard NMS, at this plain IoU
    class_agnostic: bool = False  # by default, boxes of different classes suppress each other too
    max_batch: Annotated[int, Meta(ge=1)] | None = None

    def __post_init__(self) -> None:
        if self.object_sizes and len(self.object_sizes.usual) != len(self.class_names):
            raise ValueError("object_sizes must have a size for each class")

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
        if version != FORMAT_VERSION:
            raise InputError(f"In the description of {path}, format_version must be {FORMAT_VERSION}. Export it again.")
        match described:
            case {"training": {"recipe": {"bands": bands}}} if described.get("bands") is None:
                described = described | {"bands": bands}  # where release 0.1 keeps them
        try:
            return msgspec.convert(described, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"The description of {path} is wrong: {error}. Export it again.") from error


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
