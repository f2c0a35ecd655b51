"""The `Backend` that runs on a GPU."""

import weakref
from collections.abc import Sequence

from rsedge.backends.tensorrt.engine_set import EngineSet, even_batch_size
from rsedge.backends.tensorrt.pool import SlotPool
from rsedge.backends.tensorrt.stream_slot import StreamSlot
from rsedge.cuda.context import current_context
from rsedge.cuda.staging import wait_until_readable
from rsedge.engines.library import tensorrt_version
from rsedge.engines.requirements import supported_gpu
from rsedge.model import Model
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import DeviceImage, Pixels
from rsedge.structures.suppression import Suppression
from rsedge.util.stopwatch import Stopwatch


class TensorRtBackend:
    """Runs an `Engine`, or builds and caches the engines of an ONNX model as jobs call for them."""

    concurrency = 2

    def __init__(self, model: Model, index: int = 0) -> None:
        self._gpu = gpu = supported_gpu(index)
        self.description = f"GPU {index} ({gpu.name}, {tensorrt_version()}, {model.info.precision.upper()})"
        with current_context(gpu):
            self._engines = EngineSet(model, gpu)
            self._pool = SlotPool(gpu, [StreamSlot(gpu) for _ in range(self.concurrency)], self._engines)
        # pycuda's own clean-up leaks whatever is collected in a thread other than the one that made the context.
        weakref.finalize(self, self._pool.close)

    def detect(self, pictures: Sequence[Pixels], layout: Layout, suppression: Suppression) -> list[Detections]:
        if not pictures:
            return []
        with self._pool.slot_for(layout) as slot:
            for picture in pictures:
                if isinstance(picture, DeviceImage):
                    wait_until_readable(picture, self._gpu)
            engine = self._engines.engine_for(layout.input_hw, len(pictures) * len(layout.views), self._stop_if_closed)
            at_once = even_batch_size(len(pictures), max(1, engine.manifest.profile.batch // len(layout.views)))
            groups = (pictures[first : first + at_once] for first in range(0, len(pictures), at_once))
            return [found for group in groups for found in slot.detect(engine, group, layout, suppression)]

    def time_stages(self, picture: Pixels, layout: Layout, suppression: Suppression, watch: Stopwatch) -> None:
        with self._pool.slot_for(layout) as slot:
            engine = self._engines.engine_for(layout.input_hw, len(layout.views), self._stop_if_closed)
            slot.time_stages(engine, picture, layout, suppression, watch.laps_ms)

    def close(self) -> None:
        """A build that is under way, in any thread, stops at its next step."""
        self._pool.close()

    def _stop_if_closed(self, what: str, done: float, total: float | None) -> None:
        self._pool.check_open()
