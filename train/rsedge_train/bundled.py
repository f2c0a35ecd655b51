"""How the bundled models are made: `python -m rsedge_train.bundled NAME DATA --out DIR`. See docs/models.md."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click
import cv2
import numpy as np
import torch

from rsedge.datasets import NWPU_CLASSES, Dataset, Sample, find_class, load_dataset
from rsedge.evaluation import frames_of
from rsedge.model import ObjectSizes, load_model, save_model
from rsedge.model.catalogue import BUNDLED_CLASSES
from rsedge.runtime import Runtime
from rsedge.structures.boxes import iou
from rsedge.synthetic import FlyOver, render_scene
from rsedge_train.architectures import TEACHER
from rsedge_train.checkpoints import load_checkpoint
from rsedge_train.data.hard_negatives import mine_hard_negatives
from rsedge_train.data.labels import Boxes
from rsedge_train.data.scenes import ExtraData
from rsedge_train.data.viewpoint import overhead_views
from rsedge_train.models.detector import Detector
from rsedge_train.planning import object_sizes
from rsedge_train.pretrained import Pretrained, equalise_filters, load_pretrained
from rsedge_train.recipes import Augmentation, Recipe
from rsedge_train.run_folder import BEST, LAST, MODEL
from rsedge_train.teacher import imagenet_start
from rsedge_train.training import resume, train

DRONE_CLASSES, THERMAL_CLASSES = BUNDLED_CLASSES["drone"], BUNDLED_CLASSES["thermal"]

_CAR, _VAN, _TRUCK, _BUS = (DRONE_CLASSES.index(name) for name in ("car", "van", "truck", "bus"))
_ANY_VEHICLE = len(DRONE_CLASSES)  # the first class group, for sets that do not tell a van from a car
_UNSURE = -1  # neither an object nor background
_SIMD_VEHICLES = ("car", "truck", "van", "longvehicle", "bus", "stairtruck", "pushbacktruck")
_SIMD_AIRCRAFT = ("airliner", "propeller", "trainer", "chartered", "fighter")
_SYNTHETIC_SCENES = 60
_MAX_CONF = 0.35  # other cameras' pictures score lower than the validation split, which chose the threshold

_TEACHER_SHARE = 0.25  # of the student's epochs or minutes
_TEACHER_LR = 0.0008

_DEGRADATION = Augmentation(blur=0.1, noise=0.05, compress=0.15, light=0.3, low_res=0.1)


class Plan(NamedTuple):
    dataset: Dataset
    recipe: Recipe
    extra: Sequence[ExtraData] = ()
    object_sizes: ObjectSizes | None = None  # in place of the trainer's


def _relabelled(samples: Sequence[Sample], names: Sequence[str], ours: Mapping[str, int | None]) -> list[Sample]:
    """Classes that `ours` does not name become background."""
    named = np.array([ours.get(name) is not None for name in names])
    new_ids = np.array([ours[name] if known else _UNSURE for name, known in zip(names, named, strict=True)], np.int32)

    def relabel(sample: Sample) -> Sample:
        class_ids = new_ids[sample.class_ids]
        sure = class_ids != _UNSURE
        ignored = np.concatenate([sample.ignored, sample.boxes[named[sample.class_ids] & ~sure]])
        kept = {"boxes": sample.boxes[sure], "class_ids": class_ids[sure], "difficult": sample.difficult[sure]}
        return replace(sample, ignored=ignored, **kept)

    return [relabel(sample) for sample in samples]


def _train_split(folder: Path, ours: Mapping[str, int]) -> list[Sample]:
    source = load_dataset(folder)
    return _relabelled(source.split("train"), source.class_names, ours)


def _synthetic(folder: Path) -> list[Sample]:
    """With NWPU's classes."""
    folder.mkdir(parents=True, exist_ok=True)
    samples = []
    for seed in range(1, _SYNTHETIC_SCENES + 1):  # seed 0 is the demo's
        image, boxes, class_ids, *_ = render_scene(seed) if seed % 4 else FlyOver(seed, frames=61, objects=150)[seed]
        path = folder / f"{seed}.png"
        cv2.imwrite(str(path), image)
        height, width = image.shape[:2]
        samples.append(Sample(path, width, height, boxes, class_ids, np.zeros(len(boxes), bool), boxes[:0]))
    return samples


def _scouted(samples: list[Sample], scout: str) -> list[Sample]:
    """NWPU and SIMD have many cars that nobody labelled, and a model that takes them for background is blind to car
    parks. So an earlier model looks for them, and its finds are ignored.
    """

    def with_ignored(sample: Sample, cars: Boxes) -> Sample:
        unlabelled = iou(cars[:, None], sample.boxes).max(axis=1, initial=0) < 0.1
        return replace(sample, ignored=np.concatenate([sample.ignored, cars[unlabelled]]))

    with Runtime(scout, imgsz=1024, tile=False, conf=0.3, classes=["vehicle"]) as runtime:
        results = runtime.detect_frames(frames_of(samples))
        return [with_ignored(sample, result.detections.boxes) for sample, result in zip(samples, results, strict=True)]


def _is_held_out(sample: Sample) -> bool:
    """One VisDrone flight in eleven. Its own `val` is kept for published figures."""
    return int(sample.path.name.partition("_")[0]) % 11 == 3


def drone(data: Path, out: Path, scout: str) -> Plan:
    visdrone = load_dataset(data / "visdrone")
    ours = {name: find_class(name, DRONE_CLASSES) for name in visdrone.class_names}
    samples = _relabelled(visdrone.split("train"), visdrone.class_names, ours)
    own = [sample for sample in samples if not _is_held_out(sample)]
    splits = {"train": own, "val": [sample for sample in samples if _is_held_out(sample)]}
    overhead = [sample for sample, is_overhead in zip(own, overhead_views(own), strict=True) if is_overhead]
    simd_ids = dict.fromkeys(_SIMD_VEHICLES, _ANY_VEHICLE) | {"car": _CAR, "bus": _BUS, "other": _UNSURE}
    simd = _scouted(_train_split(data / "simd", simd_ids), scout)
    nwpu = _scouted(_train_split(data / "nwpu", {"vehicle": _ANY_VEHICLE}), scout)
    synthetic = _relabelled(_synthetic(out / "synthetic"), NWPU_CLASSES, {"vehicle": _ANY_VEHICLE})
    mistaken = [
        each
        for pictures, imgsz in ((own, 800), (own[::2], 1600), (own[1::2], 2560))
        for each in mine_hard_negatives(pictures, "drone", imgsz, out / "hard-negatives")
    ]
    recipe = Recipe(
        imgsz=1280,
        class_groups=((_CAR, _VAN, _TRUCK, _BUS),),
        crop=256,
        batch=14,
        finish=0.12,
        epochs=120,
        validate_every=5,
        lr=0.003,
        weight_decay=0.04,
        augmentation=replace(
            _DEGRADATION,
            scale=(0.55, 2.1),
            near_object=0.8,
            rotate=0.1,
            mosaic=0.25,
            pack=0.02,
            clutter=0.15,
            analog=0.05,
            shadow=0.06,
            recolour=0.08,
        ),
    )
    extra = [
        ExtraData(overhead, share=0.04, scale=0.4),
        ExtraData(own[::3], share=0.02, scale=2.5),
        # At these scales the people that neither set labels are smaller than any that the model should find,
        ExtraData(simd + [sample for sample in nwpu if len(sample.boxes)], share=0.09, scale=0.55),
        # and so are the cars in NWPU's coarser pictures, which leaves roofs, trees and fields.
        ExtraData([sample for sample in nwpu if not len(sample.boxes)], share=0.025, scale=0.36),
        ExtraData(synthetic, share=0.015, scale=1.1),
        ExtraData(mistaken, share=0.06, scale=1.0),
    ]
    # Many of VisDrone's objects are too small at the training size, so the held-out flights score best well above it.
    usual = object_sizes(own, recipe, len(DRONE_CLASSES), percentile=65).usual
    known = ObjectSizes(usual, longest=400, metres_per_pixel=0.07)  # at which a car is 64 px long, and a person 10
    return Plan(replace(visdrone, class_names=DRONE_CLASSES, splits=splits), recipe, extra, known)


def thermal(data: Path, out: Path, scout: str) -> Plan:
    """From HIT-UAV alone, whose licence allows any use."""
    hit = load_dataset(data / "hit-uav")
    ours = {name: find_class(name, THERMAL_CLASSES) for name in hit.class_names} | {"OtherVehicle": _UNSURE}
    splits = {name: _relabelled(hit.split(name), hit.class_names, ours) for name in ("train", "val")}
    recipe = Recipe(
        imgsz=896,
        crop=224,
        batch=14,
        epochs=45,
        validate_every=5,
        lr=0.004,
        augmentation=replace(_DEGRADATION, scale=(0.5, 1.9), mosaic=0.15, noise=0.15, light=0.0, invert=0.4),
    )
    return Plan(replace(hit, class_names=THERMAL_CLASSES, splits=splits), recipe)


def satellite(data: Path, out: Path, scout: str) -> Plan:
    nwpu = load_dataset(data / "nwpu")
    airplane, ship, vehicle = (NWPU_CLASSES.index(name) for name in ("airplane", "ship", "vehicle"))
    simd_ids = dict.fromkeys(_SIMD_VEHICLES, vehicle) | dict.fromkeys(_SIMD_AIRCRAFT, airplane)
    simd = _train_split(data / "simd", simd_ids | {"boat": ship, "other": _UNSURE, "helicopter": _UNSURE})
    splits = {"train": _scouted(list(nwpu.split("train")), scout), "val": nwpu.split("val")}
    recipe = Recipe(
        imgsz=768,
        overhead=True,
        crop=320,
        batch=8,
        finish=0.2,
        epochs=300,
        validate_every=25,
        lr=0.004,
        weight_decay=0.08,
        augmentation=replace(
            _DEGRADATION, scale=(0.45, 2.0), near_object=0.8, rotate=0.1, mosaic=0.35, pack=0.05, recolour=0.1
        ),
    )
    extra = [
        ExtraData(_scouted(simd, scout), share=0.17, scale=0.65),
        ExtraData(_synthetic(out / "synthetic"), 0.04),
    ]
    return Plan(replace(nwpu, splits=splits), recipe, extra)


_PLANS: dict[str, Callable[[Path, Path, str], Plan]] = {"drone": drone, "thermal": thermal, "satellite": satellite}


def gpu_recipe(recipe: Recipe) -> Recipe:
    """Steps large enough to keep a GPU busy, and more of them than its processor could prepare."""
    assert recipe.crop
    larger = replace(recipe, crop=recipe.crop * 5 // 4, batch=6 * recipe.batch, lr=1.5 * recipe.lr, echo=4)
    return replace(larger, epochs=2 * recipe.epochs, validate_every=8 * recipe.validate_every)


def teacher_recipe(recipe: Recipe) -> Recipe:
    """Shorter, and in smaller steps, since it starts from ImageNet's weights."""
    return replace(
        recipe,
        arch=TEACHER.name,
        batch=recipe.batch // 2,
        echo=1,
        lr=_TEACHER_LR,
        epochs=round(recipe.epochs * _TEACHER_SHARE),
        minutes=recipe.minutes and recipe.minutes * _TEACHER_SHARE,
    )


def fit(plan: Plan, folder: Path, init: Pretrained | None, teacher: Detector | None = None, **options: Any) -> Detector:
    """Train, or carry on where an earlier call stopped. Returns the best weights."""
    options |= {"extra": plan.extra, "teacher": teacher}
    if (folder / LAST).exists():
        resume(folder, plan.dataset, changes=vars(plan.recipe), **options)
    else:
        train(plan.dataset, plan.recipe, folder, init=init, **options)
    return load_checkpoint(folder / BEST).detector()


@click.command()
@click.argument("name", type=click.Choice(list(_PLANS)))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="In place of the recipe's epochs.")
@click.option("--init", help="Weights to start from.")
@click.option("--lr", type=click.FloatRange(0, min_open=True), help="In place of the recipe's.")
@click.option("--seed", type=click.IntRange(0), help="A run that goes on from another's weights needs a new one.")
@click.option(
    "--imagenet",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A ResNet-34's .safetensors, from which a teacher is trained first.",
)
@click.option("--scout", default="satellite", show_default=True, help="The model that finds unlabelled cars.")
def main(name: str, data: Path, out: Path, init: str | None, imagenet: Path | None, scout: str, **changes: Any) -> None:
    """Train a bundled model, or carry on where an earlier call stopped. It ends up as OUT/NAME.onnx."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rsedge_train").setLevel(logging.INFO)
    plan, teacher = _PLANS[name](data, out, scout), None
    recipe = gpu_recipe(plan.recipe) if torch.cuda.is_available() else plan.recipe
    plan = plan._replace(recipe=replace(recipe, **{key: value for key, value in changes.items() if value is not None}))
    if imagenet:
        teachers_plan = plan._replace(recipe=teacher_recipe(plan.recipe))
        teacher = fit(teachers_plan, out / "teacher", imagenet_start(imagenet), export=False)
    fit(plan, out / "run", equalise_filters(load_pretrained(init)) if init else None, teacher)
    model = load_model(out / "run" / MODEL)
    known = plan.object_sizes or model.info.object_sizes
    save_model(
        model.graph, replace(model.info, conf=min(model.info.conf, _MAX_CONF), object_sizes=known), out / f"{name}.onnx"
    )


if __name__ == "__main__":
    main()
