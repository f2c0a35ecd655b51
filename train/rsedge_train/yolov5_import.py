"""Reading the weights of a YOLOv5 .pt file without running its pickle."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rsedge.errors import InputError
from rsedge_train.architectures import architecture
from rsedge_train.models.detector import Detector


class _Inert:
    """Stands for every class and function that the file names. It keeps their data and does nothing."""

    def __init__(self, *_: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: object) -> None:
        self.state = state


def _unpickle(path: Path) -> Any:
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(type("Inert", (_Inert,), {}), name) for name in names]):
        return torch.load(path, "cpu", weights_only=True)


def _tensors(module: _Inert) -> Iterator[tuple[str, Tensor]]:
    for name, tensor in (*module.state["_parameters"].items(), *module.state["_buffers"].items()):
        if tensor is not None and name != "anchor_grid":
            yield name, tensor.detach()
    for child in module.state["_modules"].values():
        yield from _tensors(child)


def import_yolov5(path: Path) -> tuple[Detector, tuple[str, ...]]:
    """The model and its class names. Our layers are declared in YOLOv5's order, so tensors pair up by position."""
    try:
        saved = _unpickle(path)
        network = saved.get("ema") or saved["model"]
        named = list(_tensors(network))
        names = network.state["names"]
        class_names = tuple(str(names[index]) for index in range(len(names)))
        (anchors,) = (tensor for name, tensor in named if name == "anchors")
        weights = [tensor for name, tensor in named if name != "anchors"]
        model = Detector(architecture({16: "yolov5n", 32: "yolov5s"}[len(weights[0])]), len(class_names))
        keys = [key for key in model.state_dict() if key != "heads.anchors"]
        in_pixels = anchors.float() * torch.tensor(model.arch.strides)[:, None, None]
        model.load_state_dict(dict(zip(keys, weights, strict=True)) | {"heads.anchors": in_pixels})
    except (
        pickle.UnpicklingError,
        AttributeError,
        EOFError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path} is not a YOLOv5n or YOLOv5s checkpoint of release 6.0 or later") from error
    return model.eval(), class_names
