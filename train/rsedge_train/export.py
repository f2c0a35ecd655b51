"""Exporting a finished run: the model file, its scores and its pictures."""

import json
import logging
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
import torch

from rsedge.datasets import Dataset
from rsedge.evaluation import frames_of
from rsedge.export import store_ranges
from rsedge.imaging.letterbox import letterbox
from rsedge.model import ModelInfo, save_model
from rsedge.outputs.drawing import annotated_image
from rsedge.structures.layout import whole_view
from rsedge.structures.pixels import size_of
from rsedge.util.files import write_atomically
from rsedge_train.checkpoints import RunState, load_checkpoint
from rsedge_train.models.detector import Detector
from rsedge_train.onnx_graph import to_onnx
from rsedge_train.planning import object_sizes
from rsedge_train.plots import save_charts
from rsedge_train.run_folder import BEST, MODEL
from rsedge_train.validation import compare_suppression, runtime_for, validate

logger = logging.getLogger(__name__)

_SAMPLE_HW, _SAMPLE_GRID = (600, 800), (2, 3)


def describe_run(state: RunState, network: Detector) -> ModelInfo:
    arch = network.arch
    switches = {"name": arch.name, "activation": arch.activation, "attention": arch.attention, "pruned": arch.pruned}
    training = {"architecture": switches, "recipe": asdict(state.recipe)} | network.heads.settings()
    return ModelInfo(
        state.class_names,
        state.recipe.imgsz,
        network.stride,
        arch.name,
        arch.activation,
        head=network.heads.kind,
        bands=state.recipe.bands,
        training=training,
    )


def export_run(folder: Path, state: RunState, dataset: Dataset, device: torch.device) -> Path:
    network = load_checkpoint(folder / BEST).detector().to(device)
    info = describe_run(state, network)
    logger.info("Choosing soft-NMS's sigma and measuring INT8 ranges")
    info = replace(info, sigma=compare_suppression(network, info, dataset).sigma)
    info = replace(info, object_sizes=object_sizes(dataset.split("train"), state.recipe, len(state.class_names)))
    # The threshold is chosen for video, which gets one pass. It also steers --imgsz auto, and so the mAP.
    info = replace(info, conf=validate(network, info, dataset, tta=False).best_conf or info.conf)
    scores = validate(network, info, dataset)
    outcome = {"steps": state.step, "epoch": state.best()["epoch"], "map": scores.map, "map50": scores.map50}
    graph = to_onnx(network)
    info = store_ranges(graph, replace(info, training=info.training | outcome), dataset)

    results = scores.to_json() | {"history": state.history}
    write_atomically(folder / "results.json", json.dumps(results, indent=1).encode())
    save_model(graph, info, folder / MODEL)
    save_charts(folder, state.history, scores)
    _save_predictions(folder / "predictions.jpg", network, info, dataset)
    logger.info("mAP %.1f, mAP50 %.1f on %d val images", 100 * scores.map, 100 * scores.map50, scores.images)
    return folder / MODEL


def _save_predictions(path: Path, network: Detector, info: ModelInfo, dataset: Dataset) -> None:
    samples = dataset.split("val")
    chosen = [samples[index] for index in np.linspace(0, len(samples) - 1, int(np.prod(_SAMPLE_GRID)), dtype=int)]
    with runtime_for(network, info) as runtime:
        results = runtime.detect_frames(frames_of(chosen, runtime.bands))
        drawn = [annotated_image(result, max(_SAMPLE_HW)) for result in results]
    panels = [letterbox(image, whole_view(size_of(image), _SAMPLE_HW), _SAMPLE_HW) for image in drawn]
    sheet = np.vstack([np.hstack(list(row)) for row in np.reshape(panels, (*_SAMPLE_GRID, *_SAMPLE_HW, 3))])
    write_atomically(path, cv2.imencode(".jpg", sheet)[1].tobytes())
