"""Model files: rsedge's own, other tools' ONNX exports, TensorRT engines, and the bundled weights."""

from rsedge.model.loading import load_model
from rsedge.model.model import MAX_CLASSES, MAX_SIDE, HeadKind, Model, ModelInfo, ObjectSizes, describe, save_model

__all__ = [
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
