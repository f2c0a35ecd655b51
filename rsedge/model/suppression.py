"""The settings of NMS for a model: its own, but for those that are given."""

from typing import Literal

from rsedge.errors import InputError
from rsedge.model.model import ModelInfo
from rsedge.structures.suppression import Suppression


def suppression_for(
    info: ModelInfo,
    conf: float | None = None,
    nms: Literal["soft", "hard", "none"] | None = None,
    overlap: Literal["siou", "iou"] | None = None,
    sigma: float | None = None,
    nms_threshold: float | None = None,
    max_detections: int = Suppression.max_detections,
    class_agnostic: bool | None = None,
) -> Suppression:
    usual = Suppression(method="none" if info.nms_free and not class_agnostic else "soft")
    if info.nms_iou is not None and nms in (None, "hard"):
        usual = Suppression(method="hard", overlap="iou", threshold=info.nms_iou)
    return Suppression(
        min_score=checked_conf(info, conf),
        method=nms or usual.method,
        overlap=overlap or usual.overlap,
        sigma=info.sigma if sigma is None else sigma,
        threshold=usual.threshold if nms_threshold is None else nms_threshold,
        max_detections=max_detections,
        class_agnostic=info.class_agnostic if class_agnostic is None else class_agnostic,
    )


def checked_conf(info: ModelInfo, conf: float | None) -> float:
    if conf is not None and not 0 <= conf <= 1:
        raise InputError(f"conf must be from 0 to 1, not {conf!r}")
    return info.conf if conf is None else conf
