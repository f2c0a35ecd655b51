"""Several models on the same images: accuracy beside speed."""

import logging
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rsedge.datasets import Dataset, Sample, class_key
from rsedge.errors import MissingNamesError
from rsedge.evaluation.label_doubts import label_doubts
from rsedge.evaluation.running import EVAL_CONF, evaluate, frames_of
from rsedge.evaluation.scores import THRESHOLDS, Scores
from rsedge.imaging.bands import Bands
from rsedge.runtime import Runtime
from rsedge.runtime.settings import Names, model_for
from rsedge.util.progress import ProgressFn, no_progress

logger = logging.getLogger(__name__)

_TIMED_IMAGES, _TIMING_S = 20, 5.0  # timing ends at whichever comes first


@dataclass(frozen=True, eq=False)
class Evaluation:
    model: str
    device: str
    bands: Bands | None
    scores: Scores
    ms: float | None  # the median time for one decoded image; measured only where models are compared

    def to_json(self) -> dict[str, Any]:
        curves = {name: curve.to_json() for name, curve in self.scores.score_curves.items()}
        return self.scores.to_json() | {
            "model": self.model,
            "device": self.device,
            "ms": self.ms,
            "by_score": {"thresholds": THRESHOLDS.tolist(), "classes": curves},
            "label_doubts": [doubt.to_json() for doubt in label_doubts(self.scores)],
        }


def evaluate_models(
    models: Sequence[str | None],
    dataset: Dataset,
    split: str = "val",
    *,
    names: Names | None = None,
    conf: float | None = None,
    rename: Mapping[str, str] | None = None,
    report: ProgressFn = no_progress,
    **settings: Any,
) -> list[Evaluation]:
    """Score each model, or the bundled one for None. `settings` are further arguments of `Runtime`.

    Among several, `names` goes to the files that have none, and a renaming to the models that have its class.
    """
    several, opened = len(models) > 1, []
    for given in models:  # all are opened first, so that a wrong one does not cost the others' time
        try:
            opened.append(model_for(given, None if several else names))
        except MissingNamesError:
            opened.append(model_for(given, names))
    known = [{class_key(name) for name in model.info.class_names} for model in opened]
    evaluations = []
    for given, model, own in zip(models, opened, known, strict=True):
        others = set().union(*known) - own
        renames = {old: new for old, new in (rename or {}).items() if class_key(new) not in others}
        with Runtime(model, conf=EVAL_CONF, **settings) as runtime:
            scores = evaluate(runtime, dataset, split, conf=conf, rename=renames, report=report)
            runtime.conf = scores.conf
            ms = _median_ms(runtime, dataset.split(split), report) if several else None
            evaluations.append(Evaluation(given or model.path.stem, runtime.description, runtime.bands, scores, ms))
    if len({each.scores.unscored_classes for each in evaluations}) > 1:
        logger.warning("The models are not scored on the same classes, so compare them class by class")
    return evaluations


def comparison_rows(evaluations: Sequence[Evaluation]) -> list[list[str]]:
    """A column for each model. Figures are in points."""

    def points(value: float | None) -> str:
        return "-" if value is None else f"{100 * value:.1f}"

    classes = dict.fromkeys(name for each in evaluations for name in each.scores.by_class)
    columns = []
    for each in evaluations:
        scores, small = each.scores, each.scores.by_size.get("small")
        by_class = {name: scores.by_class[name].ap50 if name in scores.by_class else None for name in classes}
        columns.append(
            {
                f"{scores.images} images": each.model,
                "objects": str(scores.objects),
                "mAP": points(scores.map),
                "mAP50": points(scores.map50),
                "small AP": points(small.ap if small else None),
                "threshold": f"{scores.conf:g}",
                "precision": points(scores.precision),
                "recall": points(scores.recall),
                "best threshold": f"{scores.best_conf or '-'}",
                **({"ms an image": f"{each.ms:.1f}"} if each.ms else {}),
                "runs on": each.device,
                **{f"AP50, {name}": points(value) for name, value in by_class.items()},
            }
        )
    return [[heading, *(column[heading] for column in columns)] for heading in columns[0]]


def _median_ms(runtime: Runtime, samples: Sequence[Sample], report: ProgressFn) -> float:
    chosen, times = samples[:: max(1, len(samples) // _TIMED_IMAGES)][:_TIMED_IMAGES], list[float]()
    for frame in frames_of(chosen, runtime.bands):
        report("Timing", frame.index, len(chosen))
        runtime.detect_frame(frame)  # the first of a size compiles the model
        start = time.perf_counter()
        runtime.detect_frame(frame)
        times.append(time.perf_counter() - start)
        if sum(times) > _TIMING_S:
            break
    return 1000 * statistics.median(times)
