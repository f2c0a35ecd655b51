"""Loading and scoring at the size of NWPU VHR-10, at ten times it or more, and on ever denser scenes.

python -m benchmarks.data

Scoring is compared with faster-coco-eval given whole images, as it is usually run. Each figure is the CPU time
of a fresh process. The exit status is 1 if ten times the work takes over fifteen times as long.
"""

import json
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import run_job, serve_jobs
from fixtures import dataset_writers as writers
from fixtures.scoring_cases import NAMES, found, random_boxes, sample, whole_image_coco
from rsedge.datasets import load_dataset
from rsedge.evaluation import score
from rsedge.util.text_tables import format_table

_BOXES = [(index % 2, (10 * index, 10, 10 * index + 9, 30)) for index in range(6)]
_MAX_PAIRS_FOR_THE_PEER = 1e8  # it keeps every detection's overlap with every object of its image


def load(form: str, images: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        root, (image, label_file, text, _) = Path(folder), writers.FORMATS[form]
        for index in range(images):
            writers.put((root / image).with_stem(str(index)))
            if form != "COCO":
                writers.put((root / label_file).with_stem(str(index)), text(_BOXES))
        if form == "COCO":
            writers.put(root / label_file, json.dumps(writers.coco([f"{i}.jpg" for i in range(images)], _BOXES)))
        start = time.process_time()
        load_dataset(root)
        return {"s": time.process_time() - start}


def scoring(images: int, objects: int, detections: int, peer: bool) -> dict[str, Any]:
    rng, extent = np.random.default_rng(0), 200 * objects**0.5
    samples, results = [], []
    for _ in range(images):
        samples.append(truth := sample(random_boxes(rng, objects, extent), rng.integers(2, size=objects)))
        false = detections - objects
        boxes = np.vstack([truth.boxes + rng.uniform(-3, 3, (objects, 4)), random_boxes(rng, false, extent)])
        scores = np.r_[rng.random(objects), rng.random(false) ** 8]
        results.append(found(boxes, scores, np.r_[truth.class_ids, rng.integers(2, size=false)]))
    start = time.process_time()
    value = whole_image_coco(samples, results)[0] if peer else score(samples, results, NAMES).map
    return {"s": time.process_time() - start, "map": value}


def main() -> None:
    def run(job: str, **arguments: Any) -> dict[str, Any]:
        return run_job(sys.executable, "benchmarks.data", job, **arguments)

    def cost(answer: dict[str, Any]) -> str:
        return f"{answer['s']:.2f} s, {answer['peak_mb']:.0f} MB"

    rows, series = [("", "rsedge", "whole images")], []
    for form in ("YOLO", "Pascal VOC", "COCO"):
        series.append([])
        for images in (650, 6500):
            series[-1].append(answer := run("load", form=form, images=images))
            rows.append((f"load {images} images, {form}", cost(answer), ""))
    for sizes in ([(130 * n, 6, 100) for n in (1, 10, 100)], [(3, 300 * n, 900 * n) for n in (1, 10, 100)]):
        series.append([])
        for images, objects, detections in sizes:
            work = {"images": images, "objects": objects, "detections": detections}
            series[-1].append(ours := run("scoring", **work, peer=False))
            peer = (
                run("scoring", **work, peer=True) if images * objects * detections <= _MAX_PAIRS_FOR_THE_PEER else None
            )
            if peer and abs(peer["map"] - ours["map"]) > 1e-9:
                sys.exit(f"mAP is {ours['map']}, but {peer['map']} on whole images")
            name = f"score {images} images, each {objects} objects and {detections} detections"
            rows.append((name, cost(ours), cost(peer) if peer else "not run"))
    print(format_table(rows))
    sys.exit(any(large["s"] > 15 * small["s"] for answers in series for small, large in pairwise(answers)))


if __name__ == "__main__":
    serve_jobs(load, scoring) if len(sys.argv) > 1 else main()
