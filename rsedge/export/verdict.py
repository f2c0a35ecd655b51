"""What the accuracy gate measured, and whether that is good enough."""

from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Annotated, Any, Literal

import msgspec

from rsedge.errors import InputError, RsedgeError
from rsedge.model import Model

DEFAULT_MAX_DROP = 1.0  # mAP points
MAX_RECALL_DROP = 2.0  # points, for recall and for small-object AP; a looser `max_drop` loosens it in proportion
# Agreement at IoU 0.5 falls about as far as true mAP does. Averaged up to IoU 0.95, it counts jitter of a fraction of a
# pixel, which costs no true mAP, so that figure is there only to catch boxes that have really moved.
MAX_STRICT_AGREEMENT_DROP = 15.0
MAX_SHARE_LOST = 0.2  # of mAP or recall: a weak model could lose all that it has within a limit in points
MIN_BASELINE_MAP = 1.0  # points
MIN_OBJECTS = 10  # that the baseline finds
MIN_SMALL_OBJECTS = 100  # under this, one object moves their AP by a point, so it is shown and not judged


@dataclass(frozen=True)
class Run:
    """One model on one back end. The figures run from 0 to 1."""

    name: str
    map: float
    map50: float
    small_ap: float | None  # None where there are no small objects
    recall: float  # at the model's default threshold


@dataclass(frozen=True)
class Verdict:
    against: Literal["labels", "float model"]
    images: int
    objects: Annotated[int, msgspec.Meta(ge=0, le=2**53)]
    small_objects: int
    conf: float
    imgsz: int
    runs: Annotated[tuple[Run, ...], msgspec.Meta(min_length=2)]  # the first is the baseline
    max_drop: float = DEFAULT_MAX_DROP
    stored: bool = False  # measured when the ranges were stored, and not by this export
    calibration: str = ""  # how the ranges were found
    float_layers: tuple[str, ...] = ()  # returned to FP16
    sensitivity: dict[str, float] = field(default_factory=dict)  # each layer's error, worst first, if it came to that

    @property
    def failures(self) -> list[str]:
        """Each limit that a run passed, in words."""
        if self.unproven:
            return [self.unproven]
        leeway = max(1.0, self.max_drop / DEFAULT_MAX_DROP)
        limits = {"map": ("mAP", self.max_drop)}
        if self.against != "labels":
            limits = {"map50": ("mAP50", self.max_drop), "map": ("mAP", leeway * MAX_STRICT_AGREEMENT_DROP)}
        if self.small_objects >= MIN_SMALL_OBJECTS:
            limits["small_ap"] = ("small-object AP", leeway * MAX_RECALL_DROP)
        limits["recall"] = ("recall", leeway * MAX_RECALL_DROP)
        failures = []
        for run, (figure, (label, limit)) in product(self.runs[1:], limits.items()):
            before, after = (100 * (getattr(each, figure) or 0) for each in (self.runs[0], run))
            if self.against == "labels" and figure != "small_ap":
                limit = min(limit, leeway * MAX_SHARE_LOST * before)
            if not before - after <= limit:
                failures.append(
                    f"{run.name} loses {before - after:.2f} points of {label}, and the limit is {limit:.3g}"
                )
        return failures

    @property
    def unproven(self) -> str | None:
        """Why no run could fail, where the baseline has next to nothing to lose."""
        baseline = self.runs[0]
        found = baseline.recall * self.objects
        if 100 * baseline.map > MIN_BASELINE_MAP and found > MIN_OBJECTS - 0.5:
            return None
        return (
            f"The check proves nothing: before any conversion, the model finds {found:.0f} of {self.objects:,} objects "
            f"and has a mAP of {100 * baseline.map:.1f}, where it needs {MIN_OBJECTS} and over {MIN_BASELINE_MAP:g}"
        )

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_json(self) -> dict[str, Any]:
        return {"passed": self.passed, "failures": self.failures, **asdict(self)}

    @classmethod
    def stored_in(cls, model: Model, max_drop: float | None) -> "Verdict":
        """What was measured when the model's ranges were stored, judged again if a `max_drop` is given."""
        try:
            verdict = msgspec.convert(model.info.int8_report, cls)
        except msgspec.ValidationError as error:
            raise InputError(
                f"{model.path} holds no readable measurement of its INT8 accuracy. "
                "Measure it now: add --data with a labelled data set, or --calib with images or a video."
            ) from error
        return replace(verdict, stored=True, max_drop=verdict.max_drop if max_drop is None else max_drop)


class AccuracyError(RsedgeError):
    """An export lost more accuracy than it may, so nothing was written."""

    def __init__(self, verdict: Verdict, fix: str) -> None:
        super().__init__(f"{verdict.failures[0]}. Nothing was written. {fix}")
        self.verdict = verdict
