"""How the bundled model is made: `python -m rsedge_train.bundled DATA --out DIR`. See docs/model-card.md."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import click
import cv2
import numpy as np

from rsedge.datasets import NWPU_CLASSES, Dataset, Sample, load_dataset
from rsedge.evaluation import frames_of
from rsedge.structures.boxes import iou
from rsedge.structures.detections import Detections
from rsedge.synthetic import FlyOver, render_scene
from rsedge_train.checkpoints import load_checkpoint
from rsedge_train.export import describe_run
from rsedge_train.machine import torch_device
from rsedge_train.recipes import Augmentation, Recipe
from rsedge_train.run_folder import BEST, LAST
from rsedge_train.training import resume, train
from rsedge_train.validation import runtime_for

RECIPE = Recipe(
    arch="yolov5n-rca",
    activation="relu",
    crop=320,
    batch=48,
    finish=0.15,
    epochs=400,
    validate_every=50,
    weight_decay=0.1,
    augmentation=Augmentation(
        scale=(0.45, 2.2),
        near_object=0.75,
        rotate=0.15,
        mosaic=0.4,
        copy_small=0.1,
        pack=0.12,
        cutout=0.1,
        blur=0.15,
        noise=0.05,
        compress=0.25,
    ),
)

_AIRPLANE, _SHIP, _VEHICLE = (NWPU_CLASSES.index(name) for name in ("airplane", "ship", "vehicle"))
_UNSURE = -1  # neither an object nor background
_SIMD = (
    dict.fromkeys(["car", "truck", "van", "longvehicle", "bus", "stairtruck", "pushbacktruck"], _VEHICLE)
    | dict.fromkeys(["airliner", "propeller", "trainer", "chartered", "fighter"], _AIRPLANE)
    | {"boat": _SHIP, "other": _UNSURE, "helicopter": _UNSURE}
)
_VISDRONE = dict.fromkeys(["car", "van", "truck", "bus"], _VEHICLE) | dict.fromkeys(
    ["tricycle", "awning-tricycle", "motor"], _UNSURE
)
# Folder, split, its classes as ours, and how many times over. The tiny sets repeat so that they are drawn at all.
_SMALL_SETS = (
    ("roboflow", "train", dict.fromkeys("0123", _VEHICLE), 1),
    ("visdrone", "all", _VISDRONE, 5),
    ("dota", "all", {"small-vehicle": _VEHICLE, "large-vehicle": _VEHICLE}, 6),
)
_SYNTHETIC_SCENES = 40
_SCOUT = replace(RECIPE, epochs=40, augmentation=replace(RECIPE.augmentation, pack=0.3))
_MIN_SCOUTED = 12  # pixels at training scale; smaller cars are specks, and stay background


def _as_ours(sample: Sample, names: tuple[str, ...], ours: Mapping[str, int]) -> Sample:
    """Classes that `ours` does not name become background."""
    named = np.array([name in ours for name in names])[sample.class_ids]
    class_ids = np.array([ours.get(name, _UNSURE) for name in names], np.int32)[sample.class_ids]
    sure = class_ids != _UNSURE
    ignored = np.concatenate([sample.ignored, sample.boxes[named & ~sure]])
    return replace(
        sample, boxes=sample.boxes[sure], class_ids=class_ids[sure], difficult=sample.difficult[sure], ignored=ignored
    )


def _borrowed(folder: Path, split: str, ours: Mapping[str, int]) -> list[Sample]:
    source = load_dataset(folder)
    return [_as_ours(sample, source.class_names, ours) for sample in source.split(split)]


def _synthetic(folder: Path) -> list[Sample]:
    folder.mkdir(parents=True, exist_ok=True)
    samples = []
    for seed in range(1, _SYNTHETIC_SCENES + 1):  # seed 0 is the demo's
        image, boxes, class_ids, *_ = render_scene(seed) if seed % 4 else FlyOver(seed, frames=60, objects=150)[seed]
        path = folder / f"{seed}.png"
        cv2.imwrite(str(path), image)
        height, width = image.shape[:2]
        samples.append(Sample(path, width, height, boxes, class_ids, np.zeros(len(boxes), bool), boxes[:0]))
    return samples


def _with_cars_ignored(sample: Sample, found: Detections) -> Sample:
    sides = (found.boxes[:, 2:] - found.boxes[:, :2]).max(axis=1) * RECIPE.imgsz / max(sample.width, sample.height)
    unlabelled = iou(found.boxes[:, None], sample.boxes).max(axis=1, initial=0) < 0.1
    cars = found.boxes[(found.class_ids == _VEHICLE) & (sides >= _MIN_SCOUTED) & unlabelled]
    return replace(sample, ignored=np.concatenate([sample.ignored, cars]))


def _train(nwpu: Dataset, samples: list[Sample], recipe: Recipe, out: Path, *, export: bool) -> None:
    mix = replace(nwpu, splits={"train": samples, "val": nwpu.split("val")})
    if (out / LAST).exists():
        resume(out, mix, changes=vars(recipe), export=export)
    else:
        train(mix, recipe, out, export=export)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--epochs", type=click.IntRange(1), default=RECIPE.epochs, show_default=True)
def main(data: Path, out: Path, epochs: int) -> None:
    """Train the bundled model, or carry on where an earlier call stopped. It ends up as OUT/final/best.onnx."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rsedge_train").setLevel(logging.INFO)
    nwpu = load_dataset(data / "nwpu")
    simd = _borrowed(data / "simd", "train", _SIMD)
    complete = _synthetic(out / "synthetic")
    for folder, split, ours, repeats in _SMALL_SETS:
        complete += _borrowed(data / "formats" / folder, split, ours) * repeats

    # NWPU and SIMD are full of cars that nobody labelled, and a model that takes them for background is blind to car
    # parks. So a scout, trained briefly and where cars are best labelled, finds them, and the model ignores them.
    with_cars = [sample for sample in nwpu.split("train") if _VEHICLE in sample.class_ids]
    _train(nwpu, complete + with_cars + simd, _SCOUT, out / "scout", export=False)
    scout = load_checkpoint(out / "scout" / BEST)
    network = scout.detector().to(torch_device("auto"))
    partial = nwpu.split("train") + simd
    with runtime_for(network, describe_run(scout.state, network)) as runtime:
        results = runtime.detect_frames(frames_of(partial))
        scouted = [
            _with_cars_ignored(sample, result.detections) for sample, result in zip(partial, results, strict=True)
        ]
    _train(nwpu, complete + scouted, replace(RECIPE, epochs=epochs), out / "final", export=True)


if __name__ == "__main__":
    main()
