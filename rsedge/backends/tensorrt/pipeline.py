"""The work on the GPU for one kind of job: letterbox, network, NMS."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rsedge.backends.tensorrt.engine_set import even_batch_size
from rsedge.backends.tensorrt.network import ExecutionContext, LoadedEngine, Tensor
from rsedge.cuda.context import import_pycuda
from rsedge.cuda.memory import DeviceBuffer, SharedBuffer, aligned
from rsedge.cuda.staging import StagedBatch
from rsedge.engines import plugin
from rsedge.errors import InputError
from rsedge.native import cuda as kernels
from rsedge.structures.detections import Detections
from rsedge.structures.suppression import MAX_BOXES, Suppression


@dataclass(frozen=True)
class BatchSpec:
    """All that a CUDA graph fixes. Pixels, their format and their place may change from one launch to the next.

    Either every view of its pictures fits in one batch of the engine, or it has one picture.
    """

    engine: LoadedEngine
    pictures: int
    views: int  # of each picture
    source_hw: tuple[int, int]
    input_hw: tuple[int, int]
    staged: StagedBatch
    suppression: Suppression


class CudaPipeline:
    """Making one sizes the buffers. After that it only queues work, so a CUDA graph can capture it."""

    def __init__(
        self,
        job: BatchSpec,
        network: ExecutionContext,
        suppression: Suppression,
        scratch: DeviceBuffer,
        results: SharedBuffer,
        stream: Any,
    ) -> None:
        self.job, self._network, self._results, self._stream = job, network, results, stream
        manifest, inputs = job.engine.manifest, job.pictures * job.views
        self._batch = (
            even_batch_size(inputs, manifest.profile.batch) if manifest.profile.flexible else manifest.profile.batch
        )
        network.bind(self._batch, job.input_hw, stream)

        tensors = network.tensors
        boxes, scores = tensors["boxes"], tensors["scores"]
        classes = scores.shape[2]
        self._class_ids: int | None = None
        if job.views == 1 and manifest.plugin == suppression:
            # The plugin has suppressed already. What is left is to map to the source, clip, cut and flag.
            boxes, scores, classes = tensors[plugin.BOXES], tensors[plugin.SCORES], 1
            self._class_ids, suppression = tensors[plugin.CLASSES].address, replace(suppression, method="none")
        self._outputs = self._selected_from = boxes, scores
        self._shape = job.pictures, job.views, boxes.shape[1], classes

        candidates = job.views * boxes.shape[1]
        if candidates > MAX_BOXES:
            raise InputError(
                f"A picture of {job.source_hw[1]}x{job.source_hw[0]} makes {job.views:,} tiles, more than the GPU "
                f"takes at once ({MAX_BOXES // boxes.shape[1]:,}). Save it as a TIFF, which is read in parts"
            )
        self._suppression = replace(suppression, max_detections=min(suppression.max_detections, candidates))
        self._block = kernels.ResultBlock(job.pictures, self._suppression.max_detections)
        results.reserve(self._block.nbytes)
        self._workspace = self._reserve(scratch, aligned(kernels.workspace_bytes(job.pictures, candidates)))

    def _reserve(self, scratch: DeviceBuffer, workspace_bytes: int) -> int:
        """NMS's workspace. Behind it, where the views need several runs, lie the outputs of them all."""
        if self.job.views <= self._batch:
            return scratch.reserve(workspace_bytes)
        boxes, scores = (Tensor(0, (self.job.views, *output.shape[1:])) for output in self._outputs)
        start = scratch.reserve(workspace_bytes + boxes.nbytes + scores.nbytes)
        end = start + workspace_bytes
        self._selected_from = boxes._replace(address=end), scores._replace(address=end + boxes.nbytes)
        return start

    def steps(self) -> Iterator[tuple[str, Callable[[], None]]]:
        """The stage of each step, and the call that queues it."""
        for first in range(0, self.job.views, self._batch):
            count = min(self._batch, self.job.views - first)
            yield "letterbox", partial(self._letterbox, first, count)
            yield "network", partial(self._network.enqueue, self._stream)
            if count < self.job.views:
                yield "network", partial(self._gather, first, count)
        yield "suppress", self._nms

    def enqueue(self) -> None:
        for _, step in self.steps():
            step()

    def _letterbox(self, first_view: int, count: int) -> None:
        job, images = self.job, self._network.tensors["images"].address
        shape = job.pictures, count, *job.input_hw
        kernels.letterbox(job.staged.records, job.staged.cuts[first_view], images, shape, self._stream.handle)

    def _gather(self, first_view: int, count: int) -> None:
        """Copy a run's outputs aside. Pointing TensorRT at a new place for each run would void the capture."""
        for output, gathered in zip(self._outputs, self._selected_from, strict=True):
            view_bytes = output.nbytes // self._batch
            import_pycuda().memcpy_dtod_async(
                gathered.address + first_view * view_bytes, output.address, count * view_bytes, self._stream
            )

    def _nms(self) -> None:
        boxes, scores = self._selected_from
        kernels.nms(
            boxes.address,
            scores.address,
            self._shape,
            self._suppression,
            results=self._results.address,
            workspace=self._workspace,
            stream=self._stream.handle,
            views=self.job.staged.views,
            source_hw=self.job.source_hw,
            class_ids=self._class_ids,
        )

    def read(self) -> list[Detections]:
        """Once the results have been downloaded."""
        return self._block.read(self._results.host)
