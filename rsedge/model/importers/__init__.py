"""Giving other tools' ONNX detectors rsedge's inputs, outputs and description. Nothing in a network is changed."""

from rsedge.model.importers.adapter import IMAGENET_MEAN, IMAGENET_STD, Adapter
from rsedge.model.importers.editor import GraphEditor
from rsedge.model.importers.importing import import_onnx

__all__ = ["IMAGENET_MEAN", "IMAGENET_STD", "Adapter", "GraphEditor", "import_onnx"]
