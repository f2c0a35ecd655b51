"""An engine on the GPU, and an execution context of it with its tensors."""

from contextlib import nullcontext
from typing import Any

from rsedge.cuda.capture import no_capture
from rsedge.cuda.context import Gpu, import_pycuda
from rsedge.cuda.memory import DeviceBuffer, Tensor
from rsedge.engines.library import import_tensorrt, logger, take_errors, tensorrt_version
from rsedge.engines.plugin import bypassed, load_plugin
from rsedge.errors import DeviceError, RunnerError
from rsedge.model.manifest import Engine


class LoadedEngine:
    """A `DeviceNetwork`."""

    capturable = True

    def __init__(self, engine: Engine, gpu: Gpu) -> None:
        engine.check_runs_on(tensorrt_version(), str(gpu))
        self.manifest = engine.manifest
        self.fixed_batch = not self.manifest.profile.flexible
        if self.manifest.plugin:
            try:
                load_plugin()
            except DeviceError as error:
                raise RunnerError(f"{engine.path} ends in the plugin, but {error}. {engine.fix}") from error
        take_errors()
        with no_capture():
            self.cuda_engine = import_tensorrt().Runtime(logger()).deserialize_cuda_engine(engine.content)
        if self.cuda_engine is None:
            raise RunnerError(f"{tensorrt_version()} cannot load {engine.path} ({take_errors()}). {engine.fix}")

    def max_batch(self, input_hw: tuple[int, int]) -> int:
        return self.manifest.profile.batch

    def new_context(self, stream: Any) -> "ExecutionContext":
        return ExecutionContext(self, stream)

    def close(self) -> None:
        self.cuda_engine = None  # now, while its GPU is current, whoever may still hold this object


class ExecutionContext:
    """A `NetworkContext`."""

    def __init__(self, engine: LoadedEngine, stream: Any) -> None:
        self._context, self._stream = engine.cuda_engine.create_execution_context(), stream
        if self._context is None:
            raise RunnerError(
                f"{tensorrt_version()} cannot start the engine ({take_errors()}). "
                "If memory ran out, use a smaller --imgsz or stop other jobs"
            )
        self._has_plugin = engine.manifest.plugin is not None
        names = map(engine.cuda_engine.get_tensor_name, range(engine.cuda_engine.num_io_tensors))
        self._buffers = {name: DeviceBuffer() for name in names}
        self.tensors: dict[str, Tensor] = {}

    def bind(self, batch: int, input_hw: tuple[int, int]) -> None:
        _check(self._context.set_input_shape("images", (batch, 3, *input_hw)), f"take a batch of {batch} at {input_hw}")
        for name, buffer in self._buffers.items():
            shape = tuple(self._context.get_tensor_shape(name))
            _check(min(shape, default=0) > 0, f"tell the size of {name} from the size of its input")
            self.tensors[name] = buffer.tensor(shape)
            _check(self._context.set_tensor_address(name, self.tensors[name].address), f"use the memory of {name}")
        # A fixed batch may be larger than the job, and its spare rows should not hold NaNs.
        images = self.tensors["images"]
        import_pycuda().memset_d8_async(images.address, 0, images.nbytes, self._stream)

    def enqueue(self, *, run_plugin: bool = False) -> None:
        """The pipeline runs the plugin's kernel itself, with the caller's settings and over all tiles together."""
        with bypassed() if self._has_plugin and not run_plugin else nullcontext():
            _check(self._context.execute_async_v3(self._stream.handle), "run")

    def close(self) -> None:
        self._context = None
        for buffer in self._buffers.values():
            buffer.free()


def _check(succeeded: bool, purpose: str) -> None:
    if not succeeded:
        raise RunnerError(f"The engine could not {purpose} ({take_errors()}). Build it again, or use --device cpu")
