"""How well a model did. Every figure runs from 0 to 1."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsedge.evaluation.review import ERROR_KINDS, Review
from rsedge.util.text_tables import format_table

THRESHOLDS = np.arange(1, 100) / 100
_NEAR_BEST_F1 = 0.99  # F1 is flat at its top, so the middle of the top is a steadier choice than its very peak


@dataclass(frozen=True, eq=False)
class ScoreCurve:
    """What each of the THRESHOLDS would give, at IoU 0.5."""

    objects: int
    true: NDArray[np.intp]  # detections of at least each threshold
    false: NDArray[np.intp]

    @property
    def precision(self) -> NDArray[np.float64]:
        """NaN where nothing is detected."""
        return self.true / np.where(self.true + self.false, self.true + self.false, np.nan)

    @property
    def recall(self) -> NDArray[np.float64]:
        return self.true / max(self.objects, 1)

    @property
    def f1(self) -> NDArray[np.float64]:
        return 2 * self.true / np.maximum(self.objects + self.true + self.false, 1)

    @property
    def best(self) -> int | None:
        """The index of the threshold with the best F1. None if no threshold finds anything."""
        top = np.flatnonzero(self.f1 >= _NEAR_BEST_F1 * self.f1.max())
        return int(top[len(top) // 2]) if self.true.any() else None

    @property
    def best_conf(self) -> float | None:
        return None if self.best is None else float(THRESHOLDS[self.best])

    def to_json(self) -> dict[str, Any]:
        precision = [None if np.isnan(value) else value for value in self.precision.round(4).tolist()]
        return {"precision": precision, "recall": self.recall.round(4).tolist()}


@dataclass(frozen=True)
class GroupScores:
    """The scores of one class or one size. An AP is averaged over IoU 0.5 to 0.95, as COCO's is."""

    objects: int
    ap: float
    ap50: float
    ap75: float
    recall: float  # at IoU 0.5, among detections of at least `Scores.conf`


@dataclass(frozen=True, eq=False)
class Scores:
    images: int
    objects: int  # those that a model is asked to find, so not the difficult ones
    map: float
    map50: float
    map75: float
    by_class: dict[str, GroupScores]  # a class or size without objects is absent, and is in no mean
    by_size: dict[str, GroupScores]
    conf: float  # the next four count the detections of at least this score, matched at IoU 0.5
    precision: float
    recall: float
    duplicates: int  # further detections on an object that was found already
    confusion: NDArray[np.int64]  # [true class, detected class]; the last row and column are the background
    class_names: tuple[str, ...]  # the confusion matrix's
    pr_curves: dict[str, NDArray[np.float64]]  # by class: precision at recall 0, 0.01, ... 1, at IoU 0.5
    score_curves: dict[str, ScoreCurve]  # by class, including those that have only false detections
    reviews: list[Review]  # one for each image
    unscored_classes: tuple[str, ...] = ()  # those of the data that the model does not have

    @property
    def score_curve(self) -> ScoreCurve:
        """All the classes together."""
        curves = self.score_curves.values()
        true, false = np.sum([(curve.true, curve.false) for curve in curves], axis=0)
        return ScoreCurve(self.objects, true, false)

    @property
    def best_conf(self) -> float | None:
        """The threshold with the best F1 over all objects. None if no threshold finds anything."""
        return self.score_curve.best_conf

    @property
    def errors(self) -> dict[str, int]:
        """How many objects are missed, and how many detections false, confused or badly placed, at `conf`."""
        by_image = [review.errors for review in self.reviews]
        return {kind: sum(errors[kind] for errors in by_image) for kind in ERROR_KINDS}

    def to_json(self) -> dict[str, Any]:
        """All but the arrays."""
        headline = ("map", "map50", "map75", "images", "objects", "conf", "precision", "recall", "duplicates")
        return {name: getattr(self, name) for name in (*headline, "errors", "best_conf")} | {
            "by_class": {
                name: asdict(group) | {"best_conf": self.score_curves[name].best_conf}
                for name, group in self.by_class.items()
            },
            "by_size": {name: asdict(group) for name, group in self.by_size.items()},
            "unscored_classes": list(self.unscored_classes),
        }

    def to_text(self) -> str:
        """A table in points, from 0 to 100, as papers give them."""
        overall = GroupScores(self.objects, self.map, self.map50, self.map75, self.recall)
        rows: list[tuple[object, ...]] = [(f"{self.images} images", "objects", "mAP", "mAP50", "mAP75", "recall")]
        for groups in ({"all": overall}, self.by_class, self.by_size):
            for name, group in groups.items():
                figures = group.ap, group.ap50, group.ap75, group.recall
                rows.append((name, group.objects, *(f"{100 * figure:.1f}" for figure in figures)))
            rows.append(("",) * 6)
        errors = ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in self.errors.items())
        lines = [
            format_table(rows),
            f"At scores from {self.conf:g}: precision {100 * self.precision:.1f}, recall {100 * self.recall:.1f}, "
            f"{self.duplicates} duplicates",
            f"Errors: {errors}",
        ]
        curve = self.score_curve
        if (best := curve.best) is not None:
            lines.append(
                f"F1 is best from {curve.best_conf:g}: precision {100 * curve.precision[best]:.1f}, "
                f"recall {100 * curve.recall[best]:.1f}"
            )
        return "\n".join(lines)
