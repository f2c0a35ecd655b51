"""Opening a model file of any kind."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rsedge.errors import InputError
from rsedge.model.catalogue import WEIGHTS, bundled_name
from rsedge.model.manifest import load_engine
from rsedge.model.model import METADATA_KEY, Model, ModelInfo, describe
from rsedge.model.onnx_file import list_shapes, parse_onnx, read_model_file, refuse_what_is_not_plain, shape_of
from rsedge.util import cache

if TYPE_CHECKING:
    import onnx


def load_model(path: str | Path | None = None, names: Sequence[str] | None = None) -> Model:
    """Open one of rsedge's models or engines, another tool's ONNX detector, or a bundled model by its name.

    `names` are the class names of a file that has none, or take the place of its own.
    """
    path = WEIGHTS / f"{name}.onnx" if (name := bundled_name(path)) else Path(path or "")
    if path.suffix.lower() == ".engine":
        engine = load_engine(path)
        return replace(engine, info=_renamed(engine.info, names, path))

    # Checking a file needs the onnx package, whose import takes longer than all the rest of a start from the cache.
    content = read_model_file(path)
    key = cache.key_of("checked", content, names and list(names), packages=("rsedge.model", "rsedge_calibration"))
    if (entry := cache.load(key)) is not None:
        described, _, converted = entry.partition(b"\n")
        return Model(path, ModelInfo.from_dict(json.loads(described), path), converted or content)
    model = _open(path, content, names)
    cache.store(
        key, json.dumps(asdict(model.info)).encode() + b"\n" + (b"" if model.content is content else model.content)
    )
    return model


def _open(path: Path, content: bytes, names: Sequence[str] | None) -> Model:
    graph = parse_onnx(path, content)
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    if METADATA_KEY not in metadata:
        from rsedge.model.importers.importing import import_graph

        return import_graph(path, graph, None, names)

    refuse_what_is_not_plain(path, graph)
    try:
        described = json.loads(metadata[METADATA_KEY])
    except (ValueError, RecursionError):
        described = None
    info = ModelInfo.from_dict(described, path)
    _check_interface(path, graph, info)
    info = _renamed(info, names, path)
    return Model(path, info, content if names is None else describe(graph, info))


def _renamed(info: ModelInfo, names: Sequence[str] | None, path: Path) -> ModelInfo:
    if names is None:
        return info
    if len(names) != len(info.class_names):
        raise InputError(f"{path} has {len(info.class_names)} classes, but --names gives {len(names)}.")
    return ModelInfo.from_dict(asdict(info) | {"class_names": list(names)}, path)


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
