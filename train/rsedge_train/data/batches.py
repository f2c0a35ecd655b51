"""Batches. Each is a function of the seed and its step, so a resumed run sees what the whole run would have."""

import math
import random
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from rsedge_train.data.windows import WindowSampler
from rsedge_train.heads.base import Grid, Targets
from rsedge_train.machine import Machine
from rsedge_train.models.detector import Detector
from rsedge_train.recipes import Augmentation, Recipe

_MIN_WINDOWS = 4  # in a batch of the finish, for batch norm's sake
_FINISH_GROWTH = 2  # of a window's side
_ECHO_SPAN = 16  # recent batches to draw from, for each echo. They stay in the GPU's memory


class Batch(NamedTuple):
    windows: Tensor  # (B, side, side, 3) RGB uint8
    targets: Targets
    teacher_logits: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        targets = tuple(part.to(device, non_blocking=True) for part in self.targets)
        return self._replace(windows=self.windows.to(device, non_blocking=True), targets=targets)

    def images(self) -> Tensor:
        """The network's input, channels last."""
        return self.windows.permute(0, 3, 1, 2) / 255


def echoed(batches: Iterable[Batch], times: int, seed: int) -> Iterator[Batch]:
    """Data echoing: each new batch is followed by `times` - 1 recent ones. A resumed run has forgotten those."""
    recent: deque[Batch] = deque(maxlen=_ECHO_SPAN * (times - 1))
    rng = random.Random(seed)
    for batch in batches:
        recent.append(batch)
        yield batch
        yield from rng.choices(recent, k=times - 1)


class _Phase(NamedTuple):
    side: int
    windows: int
    augmentation: Augmentation
    grid: Grid


class Batches(Dataset[Batch]):
    def __init__(self, sampler: WindowSampler, model: Detector, recipe: Recipe, machine: Machine) -> None:
        self._sampler, self._heads = sampler, model.heads
        self._seed, self._machine = recipe.seed, machine
        full = recipe.on_stride(recipe.imgsz)
        crop = min(recipe.on_stride(recipe.crop or full), full)
        step_pixels = recipe.batch * crop**2
        # Attention pools over whole rows and columns, so it has to see the size at which it will be used.
        last = full if model.arch.attention else min(full, _FINISH_GROWTH * crop)
        last_windows = max(round(step_pixels / last**2), min(recipe.batch, _MIN_WINDOWS))
        self._phases = [
            _Phase(side, windows, how, model.heads.grid((side, side)))
            for side, windows, how in (
                (crop, recipe.batch, recipe.augmentation),
                (last, last_windows, recipe.augmentation.mild()),
            )
        ]
        self.input_shapes: set[tuple[int, ...]] = {(each.windows, 3, each.side, each.side) for each in self._phases}
        # An epoch is a full-size window for each image, or as many pixels in crops; a large scene counts for more.
        epoch_pixels = sum(max(full**2, scene.image[..., 0].size * scene.scale**2) for scene in sampler.scenes)
        self.steps_per_epoch = math.ceil(epoch_pixels / (step_pixels * machine.world_size))

    def __getitem__(self, key: tuple[int, bool]) -> Batch:
        step, finishing = key
        phase = self._phases[finishing]
        rng = np.random.default_rng([self._seed, self._machine.rank, step])
        windows, labels = np.empty((phase.windows, phase.side, phase.side, 3), np.uint8), []
        for window in windows:
            image, window_labels = self._sampler.draw(phase.side, phase.augmentation, rng)
            cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=window)
            labels.append(window_labels)
        return Batch(torch.from_numpy(windows), self._heads.targets(labels, phase.grid))

    def load(self, keys: Iterable[tuple[int, bool]]) -> Iterator[Batch]:
        """The batch of each (step, finishing), on the device. Where cores are spare, processes make them ahead."""
        workers = self._machine.loader_workers
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=keys,
            num_workers=workers,
            pin_memory=self._machine.device.type == "cuda",
            # Forked workers share the scenes; spawned ones would each be sent a copy.
            multiprocessing_context="fork" if workers else None,
        )
        return (batch.to(self._machine.device) for batch in loader)
