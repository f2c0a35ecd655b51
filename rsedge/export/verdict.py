"""What the accuracy gate measured, and whether that is good enough."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from rsedge.errors import InputError, RsedgeError
from rsedge.model import Model

DEFAULT_MAX_DROP = 1.0  # mAP points
MAX_RECALL_DROP = 2.0  # points, for recall and for small-object AP; a looser `max_drop` loosens it in proportion
# Agreement at IoU 0.5 falls about as far as true mAP does. Averaged up to IoU 0.95, it counts jitter of a fraction of a
# pixel, which costs no true mAP, so that figure is there only to catch boxes that have really moved.
MAX_STRICT_AGREEMENT_DROP = 15.0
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
    objects: int
    small_objects: int
    conf: float
    imgsz: int
    runs: tuple[Run, ...]  # the first is the baseline
    max_drop: float = DEFAULT_MAX_DROP
    stored: bool = False  # measured when the ranges were stored, and not by this export
    calibration: str = ""  # how the ranges were found
    float_layers: tuple[str, ...] = ()  # returned to FP16
    sensitivity: dict[str, float] = field(default_factory=dict)  # each layer's error, worst first, if it came to that

    @property
    def failures(self) -> list[str]:
        """Each limit that a run passed, in words."""
        leeway = max(1.0, self.max_drop / DEFAULT_MAX_DROP)
        limits = {"map": ("mAP", self.max_drop)}
        if self.against != "labels":
            limits = {"map50": ("mAP50", self.max_drop), "map": ("mAP", leeway * MAX_STRICT_AGREEMENT_DROP)}
        if self.small_objects >= MIN_SMALL_OBJECTS:
            limits["small_ap"] = ("small-object AP", leeway * MAX_RECALL_DROP)
        limits["recall"] = ("recall", leeway * MAX_RECALL_DROP)
        return [
            f"{run.name} loses {drop:.2f} points of {label}, and the limit is {limit:g}"
            for run in self.runs[1:]
            for figure, (label, limit) in limits.items()
            if not (drop := 100 * (getattr(self.runs[0], figure) - getattr(run, figure))) <= limit
        ]

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_json(self) -> dict[str, Any]:
        return {"passed": self.passed, "failures": self.failures, **asdict(self)}

    @classmethod
    def stored_in(cls, model: Model, max_drop: float | None) -> "Verdict":
        """What was measured when the model's ranges were stored, judged again if a `max_drop` is given."""
        stored = model.info.int8_report or {}
        try:
            baseline, first, *others = (_run_from(run) for run in stored["runs"])
            verdict = cls(
                against="labels" if stored["against"] == "labels" else "float model",
                images=int(stored["images"]),
                objects=int(stored["objects"]),
                small_objects=int(stored["small_objects"]),
                conf=float(stored["conf"]),
                imgsz=int(stored["imgsz"]),
                runs=(baseline, first, *others),
                max_drop=float(stored["max_drop"]) if max_drop is None else max_drop,
                stored=True,
                calibration=str(stored["calibration"]),
                float_layers=tuple(map(str, stored["float_layers"])),
            )
            verdict.to_json()
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{model.path} holds no readable measurement of its INT8 accuracy. "
                "Measure it now: add --data with a labelled data set, or --calib with images or a video."
            ) from error
        return verdict


def _run_from(stored: dict[str, Any]) -> Run:
    small_ap = None if stored["small_ap"] is None else float(stored["small_ap"])
    return Run(str(stored["name"]), float(stored["map"]), float(stored["map50"]), small_ap, float(stored["recall"]))


class AccuracyError(RsedgeError):
    """An export lost more accuracy than it may, so nothing was written."""

    def __init__(self, verdict: Verdict, fix: str) -> None:
        super().__init__(f"{verdict.failures[0]}. Nothing was written. {fix}")
        self.verdict = verdict
