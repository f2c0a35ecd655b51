"""A stream with all the memory that a job needs. While one slot's network runs, the other fills and uploads."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from rsedge.backends.tensorrt.network import ExecutionContext, LoadedEngine
from rsedge.backends.tensorrt.pipeline import BatchSpec, CudaPipeline
from rsedge.cuda.capture import no_capture, try_capture
from rsedge.cuda.context import Gpu, import_pycuda
from rsedge.cuda.memory import DeviceBuffer, SharedBuffer
from rsedge.cuda.staging import stage
from rsedge.errors import DeviceError
from rsedge.native import cuda as kernels
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import Pixels
from rsedge.structures.suppression import Suppression
from rsedge.util.stopwatch import Stopwatch

_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING: others may use the default stream, even during a capture

log = logging.getLogger(__name__)


class StreamSlot:
    """For one thread at a time, while its GPU is current. It keeps the CUDA graph of its latest job only."""

    def __init__(self, gpu: Gpu) -> None:
        self.stream = import_pycuda().Stream(_NON_BLOCKING)
        self.frames, self.results = SharedBuffer(mapped=gpu.integrated), SharedBuffer(mapped=gpu.integrated)
        self._scratch = DeviceBuffer()
        self.networks: dict[LoadedEngine, ExecutionContext] = {}
        self.pipeline: CudaPipeline | None = None
        self._graph: kernels.Graph | None = None
        self._capture_failed = False

    def is_set_for(self, layout: Layout) -> bool:
        return self.pipeline is not None and self.pipeline.job.source_hw == layout.source_hw

    def detect(
        self, engine: LoadedEngine, pictures: Sequence[Pixels], layout: Layout, suppression: Suppression
    ) -> list[Detections]:
        staged = stage(pictures, layout, self.frames)
        job = BatchSpec(
            engine, len(pictures), len(layout.views), layout.source_hw, layout.input_hw, staged, suppression
        )
        try:
            # A job is captured when it comes a second time: TensorRT sets itself up during the first run of a shape.
            if (pipeline := self.pipeline) and pipeline.job == job:
                self._capture_once(pipeline)
                self._queue(pipeline)
            else:
                with no_capture():
                    pipeline = self._set_up(job)
                    self._queue(pipeline)
        except BaseException:
            self._forget_job()
            raise
        self.stream.synchronize()
        return pipeline.read()

    def time_stages(
        self, engine: LoadedEngine, picture: Pixels, layout: Layout, suppression: Suppression, laps_ms: dict[str, float]
    ) -> None:
        """Add to `laps_ms` the time of each stage, run as a graph of its own and waited for."""

        def timed(name: str, work: Callable[[], object]) -> None:
            watch = Stopwatch()
            work()
            self.stream.synchronize()
            watch.lap(name)
            laps_ms[name] += watch.laps_ms[name]

        self.detect(engine, [picture], layout, suppression)
        assert self.pipeline
        timed("copy", partial(stage, [picture], layout, self.frames))
        timed("upload", partial(self.frames.upload, self.stream))
        for name, step in self.pipeline.steps():
            if self._capture_failed:
                timed(name, step)
                continue
            with closing(kernels.Graph(self.stream.handle, step)) as graph:
                graph.launch(self.stream.handle)  # a graph's first launch uploads it
                self.stream.synchronize()
                timed(name, partial(graph.launch, self.stream.handle))
        timed("download", partial(self.results.download, self.stream))

    def _set_up(self, job: BatchSpec) -> CudaPipeline:
        self._forget_job()
        if job.engine not in self.networks:
            self.networks[job.engine] = ExecutionContext(job.engine)
        network = self.networks[job.engine]
        self.pipeline = CudaPipeline(job, network, job.suppression, self._scratch, self.results, self.stream)
        return self.pipeline

    def _capture_once(self, pipeline: CudaPipeline) -> None:
        if self._graph or self._capture_failed:
            return
        try:
            with try_capture() as is_safe:
                if is_safe:
                    self._graph = kernels.Graph(self.stream.handle, pipeline.enqueue)
        except DeviceError as error:
            self._capture_failed = True
            log.warning("Kernels are launched one by one, which is slower: no CUDA graph could be made. %s", error)

    def _queue(self, pipeline: CudaPipeline) -> None:
        self.frames.upload(self.stream)
        if self._graph:
            self._graph.launch(self.stream.handle)
        else:
            pipeline.enqueue()
        self.results.download(self.stream)

    def _forget_job(self) -> None:
        graph, self._graph, self.pipeline = self._graph, None, None
        self.stream.synchronize()  # nothing may still be reading the buffers
        if graph:
            graph.close()

    def close(self) -> None:
        self._forget_job()
        for network in self.networks.values():
            network.close()
        for buffer in (self.frames, self.results, self._scratch):
            buffer.free()
        del self.stream  # pycuda can destroy it only while its context is current
