"""The two ways to measure a model: against labels, and against what the float model finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from rsedge.datasets import Dataset, Sample
from rsedge.errors import InputError
from rsedge.evaluation import Scores, evaluate, score
from rsedge.export.verdict import MIN_OBJECTS, Run
from rsedge.imaging.bands import Bands
from rsedge.imaging.frames import Frame
from rsedge.runtime import Runtime
from rsedge.structures.detections import Detections
from rsedge.structures.pixels import Image
from rsedge.util.progress import ProgressFn

# Between these multiples of the threshold, a detection comes and goes with any noise, and may be found or missed.
_BORDERLINE = (0.5, 1.2)


@dataclass(frozen=True, eq=False)
class LabelCheck:
    against: ClassVar[Literal["labels"]] = "labels"

    dataset: Dataset
    tile: bool | None = None
    bands: Bands | None = None

    def measure(self, runtime: Runtime, report: ProgressFn) -> Scores:
        return evaluate(runtime, self.dataset, "val", report=report)

    def summarise(self, name: str, scores: Scores) -> Run:
        small = scores.by_size.get("small")
        return Run(name, scores.map, scores.map50, small.ap if small else None, scores.recall)


@dataclass(eq=False)
class AgreementCheck:
    """The first model that it measures supplies the labels."""

    against: ClassVar[Literal["float model"]] = "float model"
    tile: ClassVar[bool] = False  # the pictures are network inputs already
    bands: ClassVar[None] = None

    pictures: Sequence[Image]
    _samples: list[Sample] = field(default_factory=list)

    def measure(self, runtime: Runtime, report: ProgressFn) -> Scores:
        frames = (
            Frame(index, 0.0, "", image.shape[1], image.shape[0], image) for index, image in enumerate(self.pictures)
        )
        found = []
        for result in runtime.detect_frames(frames):
            found.append(result.detections)
            report("Scoring", len(found), len(self.pictures))
        if not self._samples:
            self._samples = self._label(found, runtime.info.conf)
        return score(self._samples, found, runtime.class_names, runtime.info.conf)

    def summarise(self, name: str, scores: Scores) -> Run:
        """Classes weigh by their objects here, since a rare one may be nothing but two stray boxes."""
        classes, small = scores.by_class.values(), scores.by_size.get("small")
        strict, loose = np.average([(c.ap, c.ap50) for c in classes], axis=0, weights=[c.objects for c in classes])
        return Run(name, float(strict), float(loose), small.ap50 if small else None, scores.recall)

    def _label(self, found: list[Detections], conf: float) -> list[Sample]:
        samples = []
        for image, detections in zip(self.pictures, found, strict=True):
            kept = detections.select(detections.scores >= _BORDERLINE[0] * conf)
            borderline, ignored = kept.scores < _BORDERLINE[1] * conf, np.empty((0, 4), np.float32)
            height, width = image.shape[:2]
            samples.append(Sample(Path(), width, height, kept.boxes, kept.class_ids, borderline, ignored))
        objects = sum(int((~sample.difficult).sum()) for sample in samples)
        if objects < MIN_OBJECTS:
            raise InputError(
                f"The float model finds only {objects} objects in the {len(samples)} images held out for the check, so "
                "they can prove nothing. Give --calib images like those that the model is meant for, add --data, "
                "or accept an unmeasured model with --no-check."
            )
        return samples


Check: TypeAlias = LabelCheck | AgreementCheck
