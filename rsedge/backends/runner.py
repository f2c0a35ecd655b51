"""A runner takes letterboxed images and gives the network's raw predictions, here in host memory."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rsedge.structures.pixels import Image


class Predictions(NamedTuple):
    """The raw outputs for V network inputs, in the network's order and pixels."""

    boxes: NDArray[np.float32]  # (V, N, 4)
    scores: NDArray[np.float32]  # (V, N, C)


class Request(Protocol):
    """One run of the network on one image. The letterbox writes straight into its input buffer."""

    @property
    def canvas(self) -> NDArray[np.uint8]:
        """The input, in either of the layouts that `fill_canvas` writes."""

    def start(self, min_score: float) -> None:
        """Begin the run. Rows that score under `min_score` may be left out of its predictions."""

    def wait(self) -> Predictions:
        """Valid until `release`."""

    def release(self) -> None:
        """Give the request back to its runner."""


class Runner(Protocol):
    """Any thread may call it, and several may do so at once."""

    @property
    def description(self) -> str:
        """For people: 'CPU (OpenVINO 2026.5, INT8)'."""

    @property
    def streams(self) -> int:
        """How many requests it runs side by side."""

    def request(self, input_hw: tuple[int, int]) -> Request:
        """An idle request. The first of a size may take seconds, while the model is compiled for it."""

    def close(self) -> None:
        """Safe to call twice, and while requests run."""


class BlockingRunner(ABC):
    """The base of a runner that is one blocking call. Subclasses give `description` and `run`."""

    description: str
    streams = 1

    @abstractmethod
    def run(self, image: Image) -> Predictions:
        """The predictions for one (h, w, 3) BGR network input."""

    def request(self, input_hw: tuple[int, int]) -> Request:
        return _BlockingRequest(self, np.empty((*input_hw, 3), np.uint8))

    def close(self) -> None:  # noqa: B027
        """Override it if there is something to release."""


class _BlockingRequest(NamedTuple):
    runner: BlockingRunner
    canvas: Image

    def start(self, min_score: float) -> None:
        pass

    def wait(self) -> Predictions:
        return self.runner.run(self.canvas)

    def release(self) -> None:
        pass
