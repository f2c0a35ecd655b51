"""Scoring a model on a data set, through the runtime that users deploy."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rsedge.datasets.class_names import find_class, match_classes
from rsedge.datasets.dataset import Dataset, Sample
from rsedge.evaluation.scores import Scores
from rsedge.evaluation.scoring import score
from rsedge.imaging.bands import Bands
from rsedge.imaging.frames import Frame
from rsedge.imaging.images import open_still
from rsedge.model.catalogue import group_members
from rsedge.structures.detections import Detections
from rsedge.util.progress import ProgressFn, no_progress

if TYPE_CHECKING:
    from rsedge.runtime import Runtime

EVAL_CONF = 0.001  # mAP rewards the whole ranking, so a Runtime that is to be scored is made with this `conf`

logger = logging.getLogger(__name__)


def evaluate(
    runtime: "Runtime",
    dataset: Dataset,
    split: str = "val",
    *,
    conf: float | None = None,
    rename: Mapping[str, str] | None = None,
    report: ProgressFn = no_progress,
) -> Scores:
    """Score `Runtime(conf=EVAL_CONF)` on the classes that the model and the data share by name.

    `rename` gives the model's name for a class of the data. Precision and recall are counted at `conf`, by default
    the model's own threshold.
    """
    conf = runtime.info.conf if conf is None else conf
    class_names, merged = _with_groups(runtime.class_names, [*dataset.class_names, *(rename or {}).values()])
    model_ids = match_classes(dataset.class_names, class_names, rename or {})
    samples = [_relabelled(sample, model_ids) for sample in dataset.split(split)]
    tiled = cut = 0

    def detections() -> Iterator[Detections]:
        nonlocal tiled, cut
        for done, result in enumerate(runtime.detect_frames(frames_of(samples, runtime.bands)), 1):
            tiled += result.tiles > 0
            cut += result.detections.truncated and result.detections.scores.min(initial=1) > conf
            report("Scoring", done, len(samples))
            # Nobody labelled the model's other classes here, so their detections are neither right nor wrong.
            found = replace(result.detections, class_ids=merged[result.detections.class_ids])
            yield found.select(np.isin(found.class_ids, model_ids))

    scores = score(samples, detections(), class_names, conf)
    if tiled:
        logger.info("%d of %d images were cut into tiles", tiled, len(samples))
    if cut:
        logger.warning("%d images have more confident detections than --max-detections allows. Raise it", cut)
    unscored = tuple(name for name, class_id in zip(dataset.class_names, model_ids, strict=True) if class_id < 0)
    return replace(scores, unscored_classes=unscored)


def _with_groups(class_names: Sequence[str], asked: Sequence[str]) -> tuple[list[str], NDArray[np.int32]]:
    """The model's class names and each one's new id, where the data has a group in place of all its classes."""
    names, merged = list(class_names), np.arange(len(class_names), dtype=np.int32)
    for name in asked:
        members = group_members(name, class_names)
        if (
            members
            and find_class(name, names) is None
            and all(find_class(names[each], asked) is None for each in members)
        ):
            logger.info("Scoring %r as any of %s", name, ", ".join(names[each] for each in members))
            names[members[0]], merged[members] = name, members[0]
    return names, merged


def frames_of(samples: Iterable[Sample], bands: Bands | None = None) -> Iterator[Frame]:
    """Each sample's image, opened when it is asked for, and just as `rsedge run` opens it."""
    for index, sample in enumerate(samples):
        yield open_still(sample.path, index, str(sample.path), bands)


def _relabelled(sample: Sample, model_ids: NDArray[np.int32]) -> Sample:
    class_ids = model_ids[sample.class_ids]
    known = class_ids >= 0
    return replace(sample, boxes=sample.boxes[known], class_ids=class_ids[known], difficult=sample.difficult[known])
