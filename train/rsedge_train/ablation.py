"""The papers' ablations: each row adds one method to the row before, and is trained with several seeds."""

import json
import logging
import multiprocessing
import statistics
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import cv2
import torch

from rsedge.datasets import load_dataset
from rsedge.errors import InputError
from rsedge.util.files import write_atomically
from rsedge.util.progress import ProgressFn, no_progress
from rsedge_train.checkpoints import load_checkpoint
from rsedge_train.export import describe_run
from rsedge_train.machine import torch_device
from rsedge_train.recipes import Recipe
from rsedge_train.run_folder import BEST, LAST
from rsedge_train.training import resume, train
from rsedge_train.validation import compare_suppression

logger = logging.getLogger(__name__)

Key = TypeVar("Key")


@dataclass(frozen=True)
class Row:
    title: str
    run: str  # rows that differ only in suppression share their runs
    papers_map: float
    changes: Mapping[str, Any] = field(default_factory=dict)
    soft_nms: bool = False


def rows_of(paper: str, size: str) -> list[Row]:
    if paper == "rca":
        return [
            Row("YOLOv5", "baseline", 62.6, {"arch": f"yolov5{size}", "anchors": "kmeans", "box_loss": "ciou"}),
            Row("+ DE anchors", "de", 63.7, {"anchors": "de"}),
            Row("+ AW-IoU", "awiou", 64.0, {"box_loss": "awiou"}),
            Row("+ RCA-CSP", "rca", 64.2, {"arch": f"yolov5{size}-rca"}),
            Row("+ S-IoU soft-NMS", "rca", 65.1, soft_nms=True),
        ]
    return [
        Row("YOLOv5", "baseline", 62.8, {"arch": f"yolov5{size}", "anchors": "kmeans", "box_loss": "siou"}),
        Row("+ seven heads", "heads", 65.12, {"arch": f"yolo-hr-{size}", "attention": False}),
        Row("+ MAB", "mab", 65.0, {"attention": True}),
    ]


def _measure(data: Path, recipe: Recipe, folder: Path, device: str, workers: int | None) -> dict[str, dict[str, float]]:
    """One run's scores under both kinds of suppression. What an earlier call has done is not done again."""
    if (folder / LAST).exists():
        if load_checkpoint(folder / LAST).state.data != str(data.absolute()):
            raise InputError(f"{folder} was trained on other data. Choose another --out")
        resume(folder, changes=vars(recipe), device=device, workers=workers, export=False)
    else:
        train(data, recipe, folder, device=device, workers=workers, export=False)
    best = load_checkpoint(folder / BEST)
    network = best.detector().to(torch_device(device))
    hard, soft, sigma = compare_suppression(network, describe_run(best.state, network), load_dataset(data))
    return {"hard": hard.to_json(), "soft": soft.to_json() | {"sigma": sigma}}


def _share_cores(jobs: int) -> None:
    torch.set_num_threads(max(1, torch.get_num_threads() // jobs))
    cv2.setNumThreads(0)
    logging.getLogger("rsedge.datasets").setLevel(logging.ERROR)  # its notes have been shown once


def _results(pool: Executor, calls: Mapping[Key, Callable[[], Any]], jobs: int) -> Iterator[tuple[Key, Any]]:
    """Each call's result, as it ends. None is queued ahead: the pool would run it even after Ctrl-C or an error."""
    waiting = iter(calls)
    running: dict[Future[Any], Key] = {}
    while running := running | {pool.submit(calls[key]): key for key in islice(waiting, jobs - len(running))}:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()


def ablate(
    rows: list[Row],
    data: Path,
    recipe: Recipe,
    out: Path,
    *,
    seeds: int,
    jobs: int = 1,
    device: str = "auto",
    workers: int | None = None,
    report: ProgressFn = no_progress,
) -> str:
    """Train `jobs` runs at a time. Returns a Markdown table, and leaves every figure in `out`/ablation.json."""
    base, recipes = recipe, {}
    for row in rows:
        recipes[row.run] = recipe = replace(recipe, **row.changes)
    load_dataset(data, report)  # for its errors, and its note of a split that had to be drawn
    calls = {
        (run, seed): partial(_measure, data, replace(each, seed=seed), out / f"{run}-{seed}", device, workers)
        for seed in range(seeds)
        for run, each in recipes.items()
    }
    measured = {}
    report("Training", 0, len(calls))
    # Spawned, because a forked process cannot use CUDA.
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), partial(_share_cores, jobs)) as pool:
        for key, result in _results(pool, calls, jobs):
            measured[key] = result
            report("Training", len(measured), len(calls))
            logger.info("%s, seed %d: mAP %.1f", *key, 100 * result["hard"]["map"])
    scores = {
        row.title: [measured[row.run, seed]["soft" if row.soft_nms else "hard"] for seed in range(seeds)]
        for row in rows
    }
    write_atomically(out / "ablation.json", json.dumps({"recipe": asdict(base), "rows": scores}, indent=1).encode())
    return _table(rows, scores)


def _spread(values: list[float], sign: str = "") -> str:
    deviation = f" ± {100 * statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{100 * statistics.mean(values):{sign}.1f}{deviation}"


def _table(rows: list[Row], scores: dict[str, list[dict[str, float]]]) -> str:
    lines = ["| Model | mAP | Gain | mAP50 | Paper's mAP | Paper's gain |", "|---|---|---|---|---|---|"]
    for before, row in zip([None, *rows], rows, strict=False):
        gain = papers_gain = ""
        if before:
            pairs = zip(scores[row.title], scores[before.title], strict=True)
            gain = _spread([this["map"] - that["map"] for this, that in pairs], "+")
            papers_gain = f"{row.papers_map - before.papers_map:+.1f}"
        maps, maps50 = (_spread([each[name] for each in scores[row.title]]) for name in ("map", "map50"))
        lines.append(f"| {row.title} | {maps} | {gain} | {maps50} | {row.papers_map:.1f} | {papers_gain} |")
    return "\n".join(lines)
