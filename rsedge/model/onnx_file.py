"""Reading an ONNX file that may be damaged, or not be one at all."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rsedge.errors import InputError

if TYPE_CHECKING:
    import onnx

MAX_FILE_BYTES = 1 << 30
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".safetensors")


def read_model_file(path: Path) -> bytes:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"The model {path} {problem}. Name an .onnx file, such as the best.onnx of a training run.")
    if path.suffix.lower() in _CHECKPOINT_SUFFIXES:
        raise InputError(
            f"{path} is a training checkpoint. Name the best.onnx that `rsedge train` writes at the end of its run, "
            "or export another tool's model as ONNX with that tool."
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 30} GiB, which is the limit for a model.")
    return path.read_bytes()


def parse_onnx(path: Path, content: bytes) -> "onnx.ModelProto":
    """A graph whose weights name no other file."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_from_string(content)
    except DecodeError:
        model = None
    if model is None or not model.graph.node or not model.opset_import:
        raise InputError(f"{path} is not an ONNX file, or is cut short. Copy or export it again.")
    if any(tensor.external_data or tensor.data_location == tensor.EXTERNAL for tensor in _tensors(model.graph)):
        raise InputError(
            f"{path} keeps weights in another file, which rsedge never opens. If you trust it, "
            "join the two: onnx.save(onnx.load('in.onnx'), 'joined.onnx')"
        )
    return model


def check_graph(path: Path, model: "onnx.ModelProto") -> None:
    """The thorough check, which only those who go on to use the graph need pay for."""
    import onnx

    try:
        onnx.checker.check_model(model)
        for tensor in _tensors(model.graph):
            onnx.numpy_helper.to_array(tensor)  # the checker lets a tensor hold more values than its shape says
    except (onnx.checker.ValidationError, KeyError, TypeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{path} holds a damaged graph: {cause!r}. Copy or export it again.") from error


def shape_of(value: "onnx.ValueInfoProto") -> list[int | None]:
    """The declared shape of an input or an output, with None where a size is free."""
    return [dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim]


def list_shapes(model: "onnx.ModelProto") -> str:
    """The inputs and outputs, for an error message."""
    inputs, outputs = (
        ", ".join(f"{value.name!r} {shape_of(value)}".replace("None", "?") for value in values[:8])
        for values in (model.graph.input, model.graph.output)
    )
    return f"input {inputs} and output {outputs}"


def _tensors(graph: "onnx.GraphProto") -> "Iterator[onnx.TensorProto]":
    yield from graph.initializer
    for found in (found for node in graph.node for found in node.attribute):
        yield from [found.t, *found.tensors] if found.HasField("t") else found.tensors


def refuse_what_is_not_plain(path: Path, model: "onnx.ModelProto") -> None:
    graph = model.graph
    for node in graph.node:
        nested = any(found.HasField("g") or found.graphs or found.HasField("sparse_tensor") for found in node.attribute)
        if nested or node.domain not in ("", "ai.onnx"):
            raise InputError(
                f"{path} uses the operator {node.op_type!r}, and rsedge runs only standard operators with no "
                "branches or loops. Export the plain float model, and simplify it with onnxslim."
            )
    if model.functions or graph.sparse_initializer:
        raise InputError(f"{path} defines its own functions or sparse weights. Export the plain float model.")
