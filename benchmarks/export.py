"""INT8 export at the usual size and at ten times it, beside Ultralytics' INT8 export, which checks nothing.

python -m benchmarks.export --data DATASET --clip VIDEO [--peer-python PATH]

The usual size is the first 50 images of each split. Ten times it is ten links to each image, or to the clip.
Times are those of a whole process, from a cold cache.
The exit status is 1 if ten times the input takes over twelve times as long, or over one and a half times the memory.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

from benchmarks.harness import run_job, serve_jobs

_IMAGES = 50
_MAX_TIME, _MAX_MEMORY = 12, 1.5


def multiply(data: str, clip: str, folder: str, times: int) -> dict[str, Any]:
    """Write a data set in YOLO form, and a folder of clips, that hold `times` links to each file."""
    from rsedge.datasets import load_dataset
    from rsedge.synthetic.writing import yolo_lines
    from rsedge.util.files import write_atomically

    dataset, root = load_dataset(data), Path(folder)
    for name in ("images/train", "images/val", "clips"):
        (root / name).mkdir(parents=True)
    for copy in range(times):
        (root / "clips" / f"{copy}{Path(clip).suffix}").symlink_to(clip)
        for split in ("train", "val"):
            for index, sample in enumerate(dataset.split(split)[:_IMAGES]):
                (root / "images" / split / f"{copy}-{index}{sample.path.suffix}").symlink_to(sample.path)
                lines = yolo_lines(sample.boxes, sample.class_ids, (sample.height, sample.width))
                write_atomically(root / "labels" / split / f"{copy}-{index}.txt", lines.encode())
    described = {"path": folder, "train": "images/train", "val": "images/val", "names": list(dataset.class_names)}
    (root / "data.yaml").write_text(yaml.safe_dump(described))
    return {"image": str(sample.path), "classes": len(dataset.class_names)}


def export(model: str | None, check: bool = True, **paths: str) -> dict[str, Any]:
    from rsedge.export import ExportOptions, export_model

    os.environ["RSEDGE_CACHE"] = "cache"
    given = {name: Path(path) for name, path in paths.items()}
    # No limit, so that the time is that of one pass whatever the model loses.
    export_model(model, ExportOptions("int8", Path("int8.onnx"), max_drop=100, check=check, device="cpu", **given))
    return {}


def measure(options: argparse.Namespace, times: int) -> dict[str, tuple[float, float]]:
    """Seconds and megabytes for each way to export."""
    found = {}

    def timed(name: str, python: str | Path, module: str, **arguments: Any) -> None:
        answer = run_job(python, module, "export", **arguments)
        found[name] = time.time() - answer["started_at"], answer["peak_mb"]

    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        sizes = {"data": options.data.resolve(), "clip": options.clip.resolve(), "folder": root, "times": times}
        made = run_job(sys.executable, "benchmarks.export", "multiply", **sizes)
        ways = {
            "stored ranges": {},
            "--calib images --no-check": {"calib": root / "images" / "val", "check": False},
            "--calib images": {"calib": root / "images" / "val"},
            "--calib video": {"calib": root / "clips"},
            "--calib and --data": {"calib": root / "data.yaml", "data": root / "data.yaml"},
        }
        for way, arguments in ways.items():
            timed(
                way, sys.executable, "benchmarks.export", model=options.model and options.model.resolve(), **arguments
            )
        if options.peer_python:
            settings = {"format": "openvino", "quantize": 8, "data": root / "data.yaml", "folder": root}
            peer = options.peer_python, "benchmarks.ultralytics_jobs"
            timed("Ultralytics, val images", *peer, image=made["image"], classes=made["classes"], **settings)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, type=Path)
    parser.add_argument("--clip", required=True, type=Path)
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    parser.add_argument("--peer-python", type=Path)
    options = parser.parse_args()

    usual, tenfold = measure(options, 1), measure(options, 10)
    print(f"{'':<28}{'usual':>16}{'ten times':>18}")
    missed = False
    for way, (seconds, megabytes) in usual.items():
        longer, larger = tenfold[way]
        misses = not way.startswith("Ultralytics") and (
            longer > _MAX_TIME * seconds or larger > _MAX_MEMORY * megabytes
        )
        print(f"{way:<28}{seconds:6.1f} s{megabytes:5.0f} MB{longer:8.1f} s{larger:5.0f} MB{' MISSED' * misses}")
        missed |= misses
    sys.exit(missed)


if __name__ == "__main__":
    if sys.argv[1:2] in (["multiply"], ["export"]):
        serve_jobs(multiply, export)
    else:
        main()
