"""Model files: rsedge's own, other tools' ONNX exports, TensorRT engines, and the bundled weights."""

from rsedge.model.loading import BUNDLED_MODEL, load_model
from rsedge.model.model import MAX_CLASSES, MAX_SIDE, HeadKind, Model, ModelInfo, ObjectSizes, describe, save_model

__all__ = [
    "BUNDLED_MODEL",
    "MAX_CLASSES",
    "MAX_SIDE",
    "HeadKind",
    "Model",
    "ModelInfo",
    "ObjectSizes",
    "describe",
    "load_model",
    "save_model",
]
