"""Scoring a model while it is still in torch, through the Runtime that will deploy it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from rsedge.datasets import Dataset
from rsedge.evaluation import EVAL_CONF, Scores, evaluate, frames_of, score
from rsedge.imaging.letterbox import letterbox, to_tensor
from rsedge.model import Model, ModelInfo
from rsedge.ops.nms import apply_nms, soft_nms
from rsedge.runtime import Runtime
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import Pixels
from rsedge.structures.suppression import Suppression
from rsedge_train.models.detector import Detector

_SIGMAS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.5)
_MAX_CANDIDATES = 50_000  # in an image


@dataclass(frozen=True)
class _TorchBackend:
    network: Detector
    model: Model
    suppression: Suppression
    description: str = "torch"
    concurrency: int = 1

    @torch.inference_mode()
    def detect(self, pictures: Sequence[Pixels], layout: Layout) -> list[Detections]:
        found = []
        for picture in pictures:
            assert isinstance(picture, np.ndarray)
            tensors = (to_tensor(letterbox(picture, view, layout.input_hw)[None]) for view in layout.views)
            outputs = [self.network.predict(torch.from_numpy(each).to(self.network.anchors.device)) for each in tensors]
            boxes, scores = (torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True))
            found.append(apply_nms(boxes, scores, layout, self.suppression))
        return found

    def close(self) -> None:
        """The network belongs to the trainer."""


def runtime_for(network: Detector, info: ModelInfo, **options: Any) -> Runtime:
    model, bands = Model(Path(info.arch), info, b""), info.training["recipe"]["bands"]
    return Runtime(model, bands=bands, backend=partial(_TorchBackend, network), **options)


def validate(network: Detector, info: ModelInfo, dataset: Dataset) -> Scores:
    with runtime_for(network, info, conf=EVAL_CONF) as runtime:
        return evaluate(runtime, dataset)


class Comparison(NamedTuple):
    hard: Scores  # hard NMS by plain IoU
    soft: Scores
    sigma: float


def compare_suppression(network: Detector, info: ModelInfo, dataset: Dataset) -> Comparison:
    """Soft-NMS gets the sigma with the best mAP, of those that leave no more duplicates than hard NMS does."""
    samples = dataset.split("val")
    with runtime_for(network, info, conf=EVAL_CONF, nms="none", max_detections=_MAX_CANDIDATES) as runtime:
        candidates = [result.detections for result in runtime.detect_frames(frames_of(samples, runtime.bands))]

    def scores_with(**rule: Any) -> Scores:
        detections = []
        for found in candidates:
            keep, scores = soft_nms(found.boxes, found.scores, found.class_ids, min_score=EVAL_CONF, **rule)
            detections.append(replace(found.select(keep), scores=scores))
        return score(samples, detections, info.class_names, info.conf)

    hard, soft = scores_with(method="hard", overlap="iou"), {sigma: scores_with(sigma=sigma) for sigma in _SIGMAS}
    allowed = [sigma for sigma in _SIGMAS if soft[sigma].duplicates <= hard.duplicates]
    sigma = max(allowed, key=lambda sigma: soft[sigma].map, default=_SIGMAS[0])
    return Comparison(hard, soft[sigma], sigma)
