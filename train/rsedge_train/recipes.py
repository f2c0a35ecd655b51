"""How to train, as data: rsedge's own recipe and those of the two papers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from rsedge.errors import InputError
from rsedge.structures.layout import round_up
from rsedge_train.architectures import Activation, Architecture, architecture

BoxLossName = Literal["ciou", "siou", "wiou1", "wiou2", "wiou3", "awiou"]
AnchorMethod = Literal["de", "kmeans"]


@dataclass(frozen=True)
class Augmentation:
    """Each field but `scale` is the chance that a training window gets that treatment."""

    scale: tuple[float, float] = (0.6, 1.6)  # the least and the greatest zoom
    near_object: float = 0.85  # a window holds an object, rare classes favoured; otherwise it is shifted anywhere
    flip: float = 0.5
    quarter_turns: float = 1.0
    rotate: float = 0.0  # by any angle
    mosaic: float = 0.0
    hsv: float = 1.0
    copy_small: float = 0.0  # copies of small objects, scattered
    pack: float = 0.0  # copies of small objects, in tight rows
    cutout: float = 0.0
    blur: float = 0.0
    noise: float = 0.0
    compress: float = 0.0

    def mild(self) -> "Augmentation":
        """For the finish, where images should look as they will in use."""
        least, greatest = self.scale
        return replace(self, scale=(least**0.5, greatest**0.5), rotate=0.0, mosaic=self.mosaic / 2, cutout=0.0)


@dataclass(frozen=True)
class Recipe:
    arch: str = "yolov5s-rca"
    activation: Activation = "silu"
    attention: bool | None = None  # None: as the architecture has it
    pruned: bool | None = None
    anchors: AnchorMethod = "de"
    box_loss: BoxLossName = "siou"

    imgsz: int = 640
    bands: tuple[int, ...] | None = None  # of multi-band imagery; None for the runtime's rule
    crop: int | None = 192  # the side of a training window; None for `imgsz`
    finish: float = 0.1  # the last share of the run, at full size, so that attention pools over what it will in use
    batch: int = 24  # windows a step, in each process
    epochs: int = 200
    minutes: float | None = None  # in place of `epochs`

    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: float = 0.004
    weight_decay: float = 0.05

    validate_every: int = 10  # epochs
    monitor: Literal["map", "map50"] = "map"
    patience: int | None = None  # stop after this many epochs without a better `monitor`
    seed: int = 0
    augmentation: Augmentation = field(default_factory=Augmentation)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Recipe":
        augmentation = saved["augmentation"] | {"scale": tuple(saved["augmentation"]["scale"])}
        bands = saved["bands"] and tuple(saved["bands"])
        return replace(cls(**saved), augmentation=Augmentation(**augmentation), bands=bands)

    def on_stride(self, side: int) -> int:
        """The side that the network takes in place of this one."""
        return round_up(side, max(architecture(self.arch).strides))


_RCA_PAPER = Recipe(
    box_loss="awiou",
    crop=None,
    finish=0.0,
    batch=16,
    optimizer="sgd",
    lr=0.0025,
    weight_decay=0.0005,
    validate_every=2,
    monitor="map50",
    patience=20,
    augmentation=Augmentation(scale=(0.5, 1.5), near_object=0.0, quarter_turns=0.0, mosaic=1.0),
)

RECIPES = {
    "default": Recipe(),
    "rca": _RCA_PAPER,
    # The paper gives its loss and names its augmentations. The schedule and the chances are our choice.
    "yolo-hr": replace(
        _RCA_PAPER,
        arch="yolo-hr-s",
        anchors="kmeans",
        box_loss="siou",
        imgsz=1024,
        lr=0.01,
        monitor="map",
        patience=None,
        augmentation=Augmentation(
            scale=(0.5, 1.5), near_object=0.0, rotate=0.2, mosaic=1.0, copy_small=0.3, cutout=0.2, blur=0.1, noise=0.1
        ),
    ),
}


_FINE_TUNING_LR_FACTOR = 0.25  # of the default recipe's own


def adapt(
    recipe: Recipe, changes: Mapping[str, Any], augment: Sequence[str] = (), init: Architecture | None = None
) -> Recipe:
    """`recipe` with a user's `changes` and NAME=CHANCE settings.

    What they leave open follows the `init` weights, except that a paper's recipe keeps its methods and its rate.
    """
    if init is not None and recipe == RECIPES["default"]:
        recipe = replace(recipe, activation=init.activation, lr=recipe.lr * _FINE_TUNING_LR_FACTOR)
        if "arch" not in changes:
            recipe = replace(recipe, arch=init.name, attention=init.attention, pruned=init.pruned)
    elif init is not None:
        recipe = replace(recipe, activation=init.activation, arch=architecture(recipe.arch).name_at_width(init.width))
    return replace(recipe, augmentation=replace(recipe.augmentation, **chances(augment)), **changes)


def conflict(saved: Recipe, asked: Mapping[str, Any]) -> str | None:
    """How a run's recipe differs from `asked`: fields of a recipe or of its augmentation, or a name under "recipe"."""
    if saved.minutes is not None and "epochs" in asked and "minutes" not in asked:
        return f"minutes {saved.minutes:g}, not epochs"
    # No option sets these two fields, and they tell the named recipes apart.
    names = {(each.optimizer, each.monitor): name for name, each in RECIPES.items()}
    kept = vars(saved) | vars(saved.augmentation) | {"recipe": names.get((saved.optimizer, saved.monitor))}
    for name, value in asked.items():
        if kept[name] not in (value, saved.on_stride(value) if name == "imgsz" else value):
            return f"{name} {kept[name]}, not {value}"
    return None


def chances(augment: Sequence[str]) -> dict[str, Any]:
    return dict(map(_chance, augment))


def _chance(setting: str) -> tuple[str, float]:
    names = [each.name for each in fields(Augmentation) if each.name != "scale"]
    name, _, chance = (part.strip() for part in setting.lower().replace("-", "_").partition("="))
    if name not in names or not re.fullmatch(r"0|0?\.\d+|1(\.0*)?", chance):
        raise InputError(f"--augment {setting}: give a chance from 0 to 1 for one of {', '.join(names)}")
    return name, float(chance)
