"""Opening a model file of any kind."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from rsedge.errors import InputError
from rsedge.model.manifest import load_engine
from rsedge.model.model import METADATA_KEY, Model, ModelInfo
from rsedge.model.onnx_file import list_shapes, parse_onnx, read_model_file, shape_of
from rsedge.util import cache

if TYPE_CHECKING:
    import onnx

BUNDLED_MODEL = Path(__file__).parent / "weights" / "aerial.onnx"


def load_model(path: str | Path | None = None) -> Model:
    """Open one of rsedge's models or engines, an ONNX file of YOLOv5's or Ultralytics', or the bundled model."""
    path = BUNDLED_MODEL if path is None else Path(path)
    if path.suffix.lower() == ".engine":
        return load_engine(path)

    # Checking a file needs the onnx package, whose import takes longer than all the rest of a start from the cache.
    content = read_model_file(path)
    key = cache.key_of("checked", content, packages=("rsedge.model", "rsedge_calibration"))
    if (entry := cache.load(key)) is not None:
        described, _, converted = entry.partition(b"\n")
        return Model(path, ModelInfo.from_dict(json.loads(described), path), converted or content)
    model = _open(path, content)
    cache.store(
        key, json.dumps(asdict(model.info)).encode() + b"\n" + (b"" if model.content is content else model.content)
    )
    return model


def _open(path: Path, content: bytes) -> Model:
    graph = parse_onnx(path, content)
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    if METADATA_KEY not in metadata:
        from rsedge.model.yolo_import import import_yolo_onnx

        return import_yolo_onnx(path, content)

    try:
        described = json.loads(metadata[METADATA_KEY])
    except (ValueError, RecursionError):
        described = None
    info = ModelInfo.from_dict(described, path)
    _check_interface(path, graph, info)
    return Model(path, info, content)


def _check_interface(path: Path, graph: "onnx.ModelProto", info: ModelInfo) -> None:
    found = [(value.name, shape_of(value)) for value in (*graph.graph.input, *graph.graph.output)]
    sides = list(info.input_hw or (None, None))
    if (
        [(name, len(shape)) for name, shape in found] != [("images", 4), ("boxes", 3), ("scores", 3)]
        or found[0][1][1:] != [3, *sides]
        or found[1][1][2] not in (None, 4)
        or found[2][1][2] not in (None, len(info.class_names))
    ):
        raise InputError(
            f"{path} has {list_shapes(graph)}, which do not fit its description, with its "
            f"{len(info.class_names)} classes. Export it again."
        )
