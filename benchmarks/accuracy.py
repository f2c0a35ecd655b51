"""Accuracy against time a frame at each input size, and `--imgsz auto` against the best of them.

python -m benchmarks.accuracy --data DATA --clip CLIP [--peer NAME FLOAT INT8]... [--chart FILE]

Scores are for DATA's val split, and times for CLIP from the file to detections. A peer is two exports of a fixed size:
FLOAT is scored and INT8 is timed, so that our quantiser costs it nothing. The exit status is 1 if `auto` misses.
"""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from benchmarks.harness import run_job
from rsedge import Runtime
from rsedge.datasets import Dataset, Sample, load_dataset
from rsedge.evaluation import EVAL_CONF, Scores, evaluate
from rsedge.model import load_model

_SIZES = (640, 960, 1280, 1600, 1920, 2560)
_MAX_LOSS, _MAX_SLOWDOWN = 0.01, 1.1


class Point(NamedTuple):
    label: str
    ms: float
    map: float


def scores_of(model: str | None, imgsz: int | None, dataset: Dataset, tta: bool | None = None) -> Scores:
    with Runtime(model, device="cpu", imgsz=imgsz, tile=False if imgsz else None, tta=tta, conf=EVAL_CONF) as runtime:
        return evaluate(runtime, dataset)


def times_of(runs: list[dict[str, Any]], clip: Path, rounds: int) -> list[float]:
    """The runs take turns, so that a busy moment slows them all."""

    def timed(options: dict[str, Any]) -> float:
        return run_job(sys.executable, "benchmarks.rsedge_jobs", "video", clip=clip, **options)["ms"]

    return list(map(statistics.median, zip(*([timed(run) for run in runs] for _ in range(rounds)), strict=True)))


def resized(dataset: Dataset, factor: float, folder: Path) -> Dataset:
    def written(index: int, sample: Sample) -> Sample:
        how = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
        image = cv2.resize(cv2.imread(str(sample.path)), None, fx=factor, fy=factor, interpolation=how)
        cv2.imwrite(str(path := folder / f"{index}.jpg"), image)
        height, width = image.shape[:2]
        boxes = {"boxes": sample.boxes * factor, "ignored": sample.ignored * factor}
        return replace(sample, path=path, width=width, height=height, **boxes)

    return replace(dataset, splits={"val": [written(*each) for each in enumerate(dataset.split("val"))]})


def auto_holds(name: str, dataset: Dataset, fixed: dict[int, Scores]) -> bool:
    """Judged at one pass, since fusing several would hide a bad choice of size."""
    best = max(fixed, key=lambda imgsz: fixed[imgsz].map)
    default, auto = scores_of(None, None, dataset), scores_of(None, None, dataset, tta=False)
    print(
        f"Pictures {name}: default {100 * default.map:.1f}, with --no-tta {100 * auto.map:.1f}, "
        f"--imgsz {best} {100 * fixed[best].map:.1f}",
        flush=True,
    )
    return auto.map >= fixed[best].map - _MAX_LOSS


def save_chart(lines: dict[str, list[Point]], path: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure((6.4, 3.4), layout="constrained")).subplots()
    for name, points in lines.items():
        axes.plot([each.ms for each in points], [100 * each.map for each in points], marker="o", label=name)
        for each in points:
            axes.annotate(each.label, (each.ms, 100 * each.map), (5, -11), textcoords="offset points", size=8)
    axes.margins(0.1)
    axes.set(xlabel="Milliseconds a frame, from video to detections", ylabel="mAP", xlim=0)
    axes.legend(loc="lower right", title="Points give --imgsz")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, type=Path)
    parser.add_argument("--clip", required=True, type=lambda text: Path(text).resolve())
    parser.add_argument("--peer", action="append", default=[], nargs=3, metavar=("NAME", "FLOAT", "INT8"))
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    dataset = load_dataset(options.data)

    runs = [("rsedge drone", "drone", "drone", imgsz) for imgsz in _SIZES]
    for name, scored, timed in options.peer:
        runs.append((name, scored, str(Path(timed).resolve()), load_model(timed).info.imgsz))
    with Runtime(device="cpu") as runtime:
        chosen = statistics.mode(result.imgsz for result in runtime.stream(options.clip))
    timed_runs = [{"model": model, "imgsz": imgsz} for _, _, model, imgsz in runs]
    at_default = [{"model": None} | each for each in ({"imgsz": None}, {"imgsz": chosen}, {"imgsz": None, "tta": True})]
    *times, auto_ms, chosen_ms, tta_ms = times_of(timed_runs + at_default, options.clip, options.rounds)

    lines, own = defaultdict(list), {}

    def add(name: str, label: str, ms: float, scores: Scores) -> None:
        lines[name].append(Point(label, ms, scores.map))
        print(f"{name:<20}{label:>6}{ms:8.1f} ms  mAP {100 * scores.map:.1f}, mAP50 {100 * scores.map50:.1f}")

    for (name, model, _, imgsz), ms in zip(runs, times, strict=True):
        add(name, str(imgsz), ms, scores := scores_of(model, imgsz, dataset))
        own |= {imgsz: scores} if model == "drone" else {}
    add("rsedge drone --tta", "auto", tta_ms, scores_of(None, None, dataset, tta=True))
    if options.chart:
        save_chart(lines, options.chart)

    print(f"The clip: auto {auto_ms:.2f} ms, and {chosen_ms:.2f} ms at its choice of {chosen}")
    holds = [auto_ms <= _MAX_SLOWDOWN * chosen_ms, auto_holds("as they are", dataset, own)]
    for name, factor in (("shrunk by 2", 0.5), ("enlarged by 3", 3)):
        with tempfile.TemporaryDirectory() as folder:
            other = resized(dataset, factor, Path(folder))
            fixed = {imgsz: scores_of(None, imgsz, other) for imgsz in _SIZES if imgsz >= 1280}
            holds.append(auto_holds(name, other, fixed))
    sys.exit(not all(holds))


if __name__ == "__main__":
    main()
