"""The ways to run a model: a pipeline does the letterbox and NMS, and a runner does the network between them."""

from collections.abc import Sequence
from typing import Protocol

from rsedge.cuda.context import Gpu
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import Pixels
from rsedge.structures.suppression import Suppression
from rsedge.util.stopwatch import Stopwatch


class Backend(Protocol):
    """A pipeline with its runner. Every method may be called from any thread, at any time."""

    @property
    def description(self) -> str:
        """What runs the network, for people: 'CPU (OpenVINO 2026.5, INT8)'."""

    @property
    def concurrency(self) -> int:
        """How many simultaneous calls of `detect` keep the device busy."""

    @property
    def gpu(self) -> Gpu | None:
        """The GPU whose memory it reads frames from, if it runs on one."""

    def detect(self, pictures: Sequence[Pixels], layout: Layout, suppression: Suppression) -> list[Detections]:
        """Detect in pictures of `layout.source_hw`: one result each, with all its views merged and boxes clipped."""

    def time_stages(self, picture: Pixels, layout: Layout, suppression: Suppression, watch: Stopwatch) -> None:
        """Do the work of `detect` for a layout of one view, one stage at a time, with a lap after each."""

    def close(self) -> None:
        """Release the device's memory. Safe to call twice."""
