"""Checkpoints: safetensors files that describe themselves."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from rsedge.errors import InputError
from rsedge.util.files import write_atomically
from rsedge_train.models.detector import Detector
from rsedge_train.recipes import Recipe

FORMAT_VERSION = 2
_METADATA_KEY = "rsedge"
_EMA_PREFIX = "ema."


@dataclass
class RunState:
    """All that a run remembers besides tensors."""

    recipe: Recipe
    data: str
    class_names: tuple[str, ...]
    step: int = 0
    seconds: float = 0.0
    finished: bool = False  # with training; exporting may be still to do
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each validation

    def best(self) -> dict[str, float]:
        return max(self.history, key=lambda row: row[self.recipe.monitor])


@dataclass(frozen=True, eq=False)
class Checkpoint:
    state: RunState
    tensors: dict[str, Tensor]

    def detector(self) -> Detector:
        """With the EMA weights."""
        model = detector_for(self.state.recipe, len(self.state.class_names))
        model.load_state_dict({name: self.tensors[_EMA_PREFIX + name] for name in model.state_dict()})
        return model.eval()

    def weights_only(self) -> "Checkpoint":
        return Checkpoint(
            self.state, {key: value for key, value in self.tensors.items() if key.startswith(_EMA_PREFIX)}
        )

    def save(self, path: Path) -> None:
        described = json.dumps({"format_version": FORMAT_VERSION} | asdict(self.state))
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.tensors.items()}
        write_atomically(path, safetensors.torch.save(tensors, {_METADATA_KEY: described}))


def detector_for(recipe: Recipe, num_classes: int) -> Detector:
    return Detector(recipe.architecture(), num_classes, recipe.class_groups)


def _from_format_1(described: dict[str, Any], tensors: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Format 1 named three things otherwise, had no class groups, and took every view to be from straight above."""

    def renamed(name: str) -> str:
        name = re.sub(r"^average\.", _EMA_PREFIX, name.removeprefix("loss."))
        return re.sub(r"\.anchors$", ".heads.anchors", name)

    recipe = described["recipe"] | {"class_groups": [], "overhead": True}
    return described | {"recipe": recipe}, {renamed(name): tensor for name, tensor in tensors.items()}


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "pt") as file:
            described: dict[str, Any] = json.loads((file.metadata() or {})[_METADATA_KEY])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (not a dict)
        version = described.pop("format_version")
        if version == 1:
            described, tensors = _from_format_1(described, tensors)
        if version <= FORMAT_VERSION:
            typed: dict[str, Any] = {
                "recipe": Recipe.from_json(described["recipe"]),
                "class_names": tuple(described["class_names"]),
            }
            checkpoint = Checkpoint(RunState(**described | typed), tensors)
            checkpoint.detector()
            return checkpoint
    except (safetensors.SafetensorError, AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a checkpoint that `rsedge train` wrote") from error
    raise InputError(
        f"{path} has checkpoint format {version}; this rsedge reads up to {FORMAT_VERSION}. Upgrade rsedge"
    )
