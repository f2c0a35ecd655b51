"""The work on the GPU for one kind of job: letterbox, network, NMS."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rsedge.cuda.context import import_pycuda
from rsedge.cuda.memory import DeviceBuffer, SharedBuffer, Tensor, aligned
from rsedge.cuda.network import DeviceNetwork, NetworkContext, even_batch_size
from rsedge.cuda.staging import StagedBatch
from rsedge.errors import InputError
from rsedge.native import cuda as kernels
from rsedge.structures.detections import Detections
from rsedge.structures.suppression import MAX_BOXES, Suppression


@dataclass(frozen=True)
class BatchSpec:
    """All that a CUDA graph fixes. Pixels, their format and their place may change from one launch to the next.

    Either every view of its pictures fits in one batch of the network, or it has one picture.
    """

    network: DeviceNetwork
    pictures: int
    views: int  # of each picture
    source_hw: tuple[int, int]
    input_hw: tuple[int, int]
    staged: StagedBatch
    suppression: Suppression


class LaunchPlan:
    """Making one sizes the buffers. After that it only queues work, so a CUDA graph can capture it."""

    def __init__(
        self, spec: BatchSpec, context: NetworkContext, scratch: DeviceBuffer, results: SharedBuffer, stream: Any
    ) -> None:
        self.spec, self._context, self._results, self._stream = spec, context, results, stream
        most = spec.network.max_batch(spec.input_hw)
        self._batch = most if spec.network.fixed_batch else even_batch_size(spec.pictures * spec.views, most)
        context.bind(self._batch, spec.input_hw)

        self._outputs = self._nms_inputs = context.tensors["boxes"], context.tensors["scores"]
        _, rows, classes = context.tensors["scores"].shape
        self._shape = spec.pictures, spec.views, rows, classes
        candidates = spec.views * rows
        if candidates > MAX_BOXES:
            raise InputError(
                f"A picture of {spec.source_hw[1]}x{spec.source_hw[0]} makes {spec.views:,} tiles, more than the GPU "
                f"takes at once ({MAX_BOXES // rows:,}). Save it as a TIFF, which is read in parts"
            )
        self._suppression = replace(spec.suppression, max_detections=min(spec.suppression.max_detections, candidates))
        self._block = kernels.ResultBlock(spec.pictures, self._suppression.max_detections)
        results.reserve(self._block.nbytes)
        self._workspace = self._reserve(scratch, aligned(kernels.workspace_bytes(spec.pictures, candidates)))

    def steps(self) -> Iterator[tuple[str, Callable[[], None]]]:
        """The stage of each step, and the call that queues it."""
        for first in range(0, self.spec.views, self._batch):
            count = min(self._batch, self.spec.views - first)
            yield "letterbox", partial(self._letterbox, first, count)
            yield "network", self._context.enqueue
            if count < self.spec.views:
                yield "network", partial(self._gather, first, count)
        yield "suppress", self._nms

    def enqueue(self) -> None:
        for _, step in self.steps():
            step()

    def read(self) -> list[Detections]:
        """Once the results have been downloaded."""
        return self._block.read(self._results.host)

    def _reserve(self, scratch: DeviceBuffer, workspace_bytes: int) -> int:
        """The workspace of NMS. Behind it, where the views need several runs, lie the outputs of them all."""
        if self.spec.views <= self._batch:
            return scratch.reserve(workspace_bytes)
        boxes, scores = (Tensor(0, (self.spec.views, *output.shape[1:])) for output in self._outputs)
        start = scratch.reserve(workspace_bytes + boxes.nbytes + scores.nbytes)
        end = start + workspace_bytes
        self._nms_inputs = boxes._replace(address=end), scores._replace(address=end + boxes.nbytes)
        return start

    def _letterbox(self, first_view: int, count: int) -> None:
        spec, images = self.spec, self._context.tensors["images"].address
        shape = spec.pictures, count, *spec.input_hw
        kernels.letterbox(spec.staged.records, spec.staged.cuts[first_view], images, shape, self._stream.handle)

    def _gather(self, first_view: int, count: int) -> None:
        """Copy a run's outputs aside. Pointing the network at a new place for each run would void the capture."""
        for output, gathered in zip(self._outputs, self._nms_inputs, strict=True):
            view_bytes = output.nbytes // self._batch
            import_pycuda().memcpy_dtod_async(
                gathered.address + first_view * view_bytes, output.address, count * view_bytes, self._stream
            )

    def _nms(self) -> None:
        boxes, scores = self._nms_inputs
        kernels.nms(
            boxes.address,
            scores.address,
            self._shape,
            self._suppression,
            results=self._results.address,
            workspace=self._workspace,
            stream=self._stream.handle,
            views=self.spec.staged.views,
            source_hw=self.spec.source_hw,
        )
