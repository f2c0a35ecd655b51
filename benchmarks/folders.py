"""`rsedge run` on a folder, `eval` and an epoch of `train`, at the size of NWPU VHR-10's val and at ten times it.

python -m benchmarks.folders [--peer-python PATH]

Each is a whole command, and every image is a JPEG of its own size, about 900x700. With PATH, a Python that has
ultralytics, openvino and nncf, Ultralytics does the same, but for the longer training. The exit status is 1 if ten
times the images take rsedge over twelve times as long, or if `run` needs half as much memory again.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import run_job, serve_jobs

_USUAL = 130
_SCENES = 13


class Cost(NamedTuple):
    seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:>7.1f} s{self.peak_mb:>7.0f} MB"


def write_images(folder: str, split: str, count: int) -> dict:
    """Labels are shares of an image's sides, so they hold for a stretched copy."""
    import cv2
    import numpy as np
    import yaml

    from rsedge.synthetic import write_dataset

    root = write_dataset(folder, train=_SCENES * (split == "train"), val=_SCENES, hw=(700, 900))
    scenes = sorted((root / "images" / split).iterdir())
    for index, size in enumerate(np.random.default_rng(0).integers((700, 550), (1100, 850), (count - _SCENES, 2))):
        scene = scenes[index % _SCENES]
        cv2.imwrite(str(scene.with_stem(f"copy{index}")), cv2.resize(cv2.imread(str(scene)), size.tolist()))
        label = root / "labels" / split / f"{scene.stem}.txt"
        label.with_stem(f"copy{index}").write_bytes(label.read_bytes())
    cv2.imwrite(str(root / "scene.bmp"), cv2.imread(str(scenes[0])))
    return {"classes": len(yaml.safe_load((root / "data.yaml").read_bytes())["names"])}


def command(arguments: list[str]) -> dict:
    from rsedge.cli import main

    main([*arguments, "--device", "cpu"], standalone_mode=False)
    return {"ended_at": time.time()}


def cost(python: str | Path, module: str, job: str, **arguments: object) -> Cost:
    answer = run_job(python, module, job, **arguments)
    return Cost(answer["ended_at"] - answer["started_at"], answer["peak_mb"])


def measure(count: int, peer_python: Path | None) -> Iterator[tuple[str, Cost, Cost | None]]:
    """Each command's cost, and the peer's. Ours come after the model is compiled and cached."""
    ours = partial(cost, sys.executable, "benchmarks.folders", "command")
    write = partial(run_job, sys.executable, "benchmarks.folders", "write_images", count=count)

    def peer(job: str, **arguments: object) -> Cost | None:
        return peer_python and cost(peer_python, "benchmarks.ultralytics_jobs", job, **arguments)

    with tempfile.TemporaryDirectory() as name:
        scored, taught, small = (Path(name, part) for part in ("scored", "taught", "small"))
        classes = write(folder=scored, split="val")["classes"]
        write(folder=taught, split="train")
        model = None
        if peer_python:
            write(folder=small, split="train", count=_SCENES)
            model = run_job(
                peer_python, "benchmarks.ultralytics_jobs", "export", folder=small, image=small / "scene.bmp",
                classes=classes, format="openvino", quantize=8, data=small / "data.yaml", imgsz=640,
            )["model"]  # fmt: skip
        images = scored / "images" / "val"
        run = ["run", "--source", images, "--out", "found.jsonl"]
        ours(arguments=run)
        yield "run", ours(arguments=run), peer("folder", model=model, images=images)
        yield "eval", ours(arguments=["eval", "--data", scored]), peer("score", model=model, root=scored)
        train = ["train", "--data", taught, "--arch", "yolov5n-rca", "--imgsz", "640", "--epochs", "1"]
        yield "train", ours(arguments=train), peer("train", root=taught) if count == _USUAL else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer-python", type=Path)
    peer_python = parser.parse_args().peer_python

    usual, tenfold = {}, {}
    for count, costs in (_USUAL, usual), (10 * _USUAL, tenfold):
        for name, own, other in measure(count, peer_python):
            costs[name] = own
            beside = f"   Ultralytics{other}{other.seconds / own.seconds:>6.1f}x" if other else ""
            print(f"rsedge {name:<6}{count:>6,} images{own}{beside}", flush=True)
    too_slow = any(tenfold[name].seconds > 12 * usual[name].seconds for name in usual)
    sys.exit(too_slow or tenfold["run"].peak_mb > 1.5 * usual["run"].peak_mb)


if __name__ == "__main__":
    if sys.argv[1:2] in (["write_images"], ["command"]):
        serve_jobs(write_images, command)
    else:
        main()
