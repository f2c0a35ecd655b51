"""Scoring a model while it is still in torch, through the Runtime that will deploy it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rsedge.backends.runner import BlockingRunner, Predictions
from rsedge.datasets import Dataset
from rsedge.evaluation import EVAL_CONF, Scores, evaluate, frames_of, score
from rsedge.imaging.letterbox import to_tensor
from rsedge.model import Model, ModelInfo
from rsedge.ops.nms import soft_nms
from rsedge.runtime import Runtime
from rsedge.structures.pixels import Image
from rsedge_train.models.detector import Detector

_SIGMAS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.5)
_MAX_CANDIDATES = 50_000  # in an image


class TorchRunner(BlockingRunner):
    description = "torch"
    streams = 0  # torch uses every core for one image, so nothing is gained by overlapping two

    def __init__(self, network: Detector) -> None:
        self._network = network
        self._device = next(network.parameters()).device

    @torch.inference_mode()
    def run(self, image: Image) -> Predictions:
        boxes, scores = self._network.predict(torch.from_numpy(to_tensor(image[None])).to(self._device))
        return Predictions(boxes.cpu().numpy(), scores.cpu().numpy())


def runtime_for(network: Detector, info: ModelInfo, **options: Any) -> Runtime:
    return Runtime(
        Model(Path(info.arch), info, b""), bands=info.bands, runner=lambda _: TorchRunner(network), **options
    )


def validate(network: Detector, info: ModelInfo, dataset: Dataset, tta: bool | None = None) -> Scores:
    with runtime_for(network, info, conf=EVAL_CONF, tta=tta) as runtime:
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
