"""The `Backend` around any `DeviceRunner`."""

import weakref
from collections.abc import Iterator, Sequence

from rsedge.backends.cuda_pipeline.slot_pool import SlotPool
from rsedge.backends.device_runner import DeviceRunner
from rsedge.backends.runner import Predictions
from rsedge.cuda.network import DeviceNetwork, even_batch_size
from rsedge.cuda.staging import wait_until_readable
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import DeviceImage, Pixels
from rsedge.structures.suppression import Suppression
from rsedge.util.stopwatch import Stopwatch


class CudaPipeline:
    concurrency = 2  # one frame is copied and uploaded while the last is in the network

    def __init__(self, runner: DeviceRunner) -> None:
        self.runner, self.gpu = runner, runner.gpu
        self._pool = SlotPool(runner, self.concurrency)
        # pycuda's own clean-up leaks whatever is collected in a thread other than the one that made the context.
        weakref.finalize(self, self._pool.close)

    @property
    def description(self) -> str:
        return self.runner.description

    def detect(self, pictures: Sequence[Pixels], layout: Layout, suppression: Suppression) -> list[Detections]:
        if not pictures:
            return []
        with self._pool.slot_for(layout) as slot:
            network = self._prepare(pictures, layout)
            at_once = even_batch_size(len(pictures), max(1, network.max_batch(layout.input_hw) // len(layout.views)))
            groups = (pictures[first : first + at_once] for first in range(0, len(pictures), at_once))
            return [found for group in groups for found in slot.detect(network, group, layout, suppression)]

    def predict(self, pictures: Sequence[Pixels], layout: Layout) -> Iterator[Predictions]:
        """The raw predictions for a layout of one view, copied to the host. It is for checks."""
        for picture in pictures:
            with self._pool.slot_for(layout) as slot:
                slot.detect(self._prepare([picture], layout), [picture], layout, Suppression())
                predictions = slot.first_predictions()
            yield predictions

    def time_stages(self, picture: Pixels, layout: Layout, suppression: Suppression, watch: Stopwatch) -> None:
        with self._pool.slot_for(layout) as slot:
            slot.time_stages(self._prepare([picture], layout), picture, layout, suppression, watch.laps_ms)

    def close(self) -> None:
        """A build that is under way, in any thread, stops at its next step."""
        self._pool.close()

    def _prepare(self, pictures: Sequence[Pixels], layout: Layout) -> DeviceNetwork:
        for picture in pictures:
            if isinstance(picture, DeviceImage):
                wait_until_readable(picture, self.gpu)
        inputs = len(pictures) * len(layout.views)
        return self.runner.network_for(layout.input_hw, inputs, lambda *progress: self._pool.check_open())
