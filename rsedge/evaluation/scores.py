"""How well a model did. Every figure runs from 0 to 1."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsedge.util.text_tables import format_table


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
    unscored_classes: tuple[str, ...] = ()  # those of the data that the model does not have

    def to_json(self) -> dict[str, Any]:
        """All but the arrays."""
        headline = ("map", "map50", "map75", "images", "objects", "conf", "precision", "recall", "duplicates")
        return {name: getattr(self, name) for name in headline} | {
            "by_class": {name: asdict(group) for name, group in self.by_class.items()},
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
        return (
            f"{format_table(rows)}\nAt scores from {self.conf:g}: precision {100 * self.precision:.1f}, "
            f"recall {100 * self.recall:.1f}, {self.duplicates} duplicates"
        )
