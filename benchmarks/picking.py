"""Do 200 pictures from `rsedge pick` teach a model as much as 300 taken at random?

python -m benchmarks.picking --data HIT-UAV [--model MODEL] -- TRAINING OPTIONS

The pictures come from the train split, with their true labels, and the models are scored on val. Each seed sets aside
other pictures for the trainer's own validation. The exit status is 1 if the picked ones give the lower mean mAP50.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import yaml

from rsedge import Runtime
from rsedge.datasets import Dataset, Sample, load_dataset
from rsedge.datasets.writing import as_yolo
from rsedge.evaluation import EVAL_CONF, Scores, evaluate
from rsedge.picking import pick_frames
from rsedge.util.files import write_atomically

_SET_ASIDE = 40


def picked(pool: list[Sample], count: int, model: str | None) -> list[Sample]:
    with tempfile.TemporaryDirectory() as name, Runtime(model) as runtime:
        (links := Path(name, "pool")).mkdir()
        for index, sample in enumerate(pool):
            (links / f"{index}{sample.path.suffix}").symlink_to(sample.path)
        return [pool[int(each.path.stem)] for each in pick_frames(runtime, [links], Path(name, "out"), count).samples]


def train_and_score(dataset: Dataset, splits: dict[str, list[Sample]], options: list[str]) -> Scores:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for split, samples in splits.items():
            moved = [replace(s, path=Path("images", split, f"{i}{s.path.suffix}")) for i, s in enumerate(samples)]
            (root / "images" / split).mkdir(parents=True)
            for sample, link in zip(samples, moved, strict=True):
                (root / link.path).symlink_to(sample.path)
            for path, text in as_yolo(moved, dataset.class_names).items():
                write_atomically(root / path, text.encode())
        description = {split: f"images/{split}" for split in splits} | {"names": list(dataset.class_names)}
        (root / "data.yaml").write_text(yaml.safe_dump(description))
        command = [sys.executable, "-m", "rsedge", "train", "--data", name, "--out", str(root / "run"), *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with Runtime(root / "run/best.onnx", conf=EVAL_CONF) as runtime:
            return evaluate(runtime, dataset, "val")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--model", help="the one that picks; default: the bundled model")
    parser.add_argument("--picked", type=int, default=200)
    parser.add_argument("--random", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("training", nargs="*", help="options of `rsedge train`, after --")
    options = parser.parse_args()
    dataset = load_dataset(options.data)
    results: dict[str, list[float]] = {"picked": [], "random": []}
    for seed in range(options.seeds):
        shuffled = random.Random(seed).sample(dataset.split("train"), len(dataset.split("train")))
        val, pool = shuffled[:_SET_ASIDE], shuffled[_SET_ASIDE:]
        for way, train in (("picked", picked(pool, options.picked, options.model)), ("random", pool[: options.random])):
            scores = train_and_score(dataset, {"train": train, "val": val}, ["--seed", str(seed), *options.training])
            results[way].append(scores.map50)
            boxes = sum(len(sample.boxes) for sample in train)
            figures = f"mAP50 {100 * scores.map50:.1f}, mAP {100 * scores.map:.1f}"
            print(f"seed {seed}, {len(train)} {way}, {boxes} boxes: {figures}", flush=True)
    sys.exit(statistics.mean(results["picked"]) < statistics.mean(results["random"]))


if __name__ == "__main__":
    main()
