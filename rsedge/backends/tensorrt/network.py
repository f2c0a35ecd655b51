"""An engine on the GPU, and one execution context of it with its tensors."""

import math
from typing import Any, NamedTuple

from rsedge.cuda.capture import no_capture
from rsedge.cuda.context import Gpu, import_pycuda
from rsedge.cuda.memory import DeviceBuffer
from rsedge.engines.library import import_tensorrt, logger, take_errors, tensorrt_version
from rsedge.engines.plugin import load_plugin
from rsedge.errors import DeviceError
from rsedge.model.manifest import Engine

VALUE_BYTES = 4  # every input and output is FP32 or INT32


class Tensor(NamedTuple):
    address: int
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return VALUE_BYTES * math.prod(self.shape)


class LoadedEngine:
    def __init__(self, engine: Engine, gpu: Gpu) -> None:
        engine.check_runs_on(tensorrt_version(), str(gpu))
        self.manifest = engine.manifest
        if self.manifest.plugin:
            try:
                load_plugin()
            except DeviceError as error:
                raise DeviceError(f"{engine.path} ends in the plugin, but {error}. {engine.fix}") from error
        take_errors()
        with no_capture():
            self.cuda_engine = import_tensorrt().Runtime(logger()).deserialize_cuda_engine(engine.content)
        if self.cuda_engine is None:
            raise DeviceError(f"{tensorrt_version()} cannot load {engine.path} ({take_errors()}). {engine.fix}")


class ExecutionContext:
    """For one thread at a time. A CUDA graph that has captured it is void once `bind` is called again."""

    def __init__(self, engine: LoadedEngine) -> None:
        self._context = engine.cuda_engine.create_execution_context()
        if self._context is None:
            raise DeviceError(
                f"{tensorrt_version()} cannot start the engine ({take_errors()}). "
                "If memory ran out, use a smaller --imgsz or stop other jobs"
            )
        names = map(engine.cuda_engine.get_tensor_name, range(engine.cuda_engine.num_io_tensors))
        self._buffers = {name: DeviceBuffer() for name in names}
        self.tensors: dict[str, Tensor] = {}

    def bind(self, batch: int, input_hw: tuple[int, int], stream: Any) -> None:
        """Give the input its shape, and every tensor its memory."""
        _check(self._context.set_input_shape("images", (batch, 3, *input_hw)), f"take a batch of {batch} at {input_hw}")
        for name, buffer in self._buffers.items():
            shape = tuple(self._context.get_tensor_shape(name))
            _check(min(shape, default=0) > 0, f"tell the size of {name} from the size of its input")
            self.tensors[name] = tensor = Tensor(buffer.reserve(VALUE_BYTES * math.prod(shape)), shape)
            _check(self._context.set_tensor_address(name, tensor.address), f"use the memory of {name}")
        # A fixed batch may be larger than the job, and the plugin would be slow on whatever lay in the spare rows.
        images = self.tensors["images"]
        import_pycuda().memset_d8_async(images.address, 0, images.nbytes, stream)

    def enqueue(self, stream: Any) -> None:
        _check(self._context.execute_async_v3(stream.handle), "run")

    def close(self) -> None:
        self._context = None
        for buffer in self._buffers.values():
            buffer.free()


def _check(succeeded: bool, purpose: str) -> None:
    if not succeeded:
        raise DeviceError(f"The engine could not {purpose} ({take_errors()}). Build it again, or use --device cpu")
