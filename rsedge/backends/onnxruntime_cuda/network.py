"""ONNX Runtime's sessions as a `DeviceNetwork`.

Each input shape gets a session of its own. There the arithmetic on shapes folds into constants, so nothing is left for
the CPU and a CUDA graph can capture a run; and cuDNN's plans, which a session holds for one shape only, are kept.
"""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx

from rsedge.backends.onnxruntime_cuda.library import PROVIDER
from rsedge.cuda.context import Gpu, import_pycuda, is_capturing
from rsedge.cuda.memory import DeviceBuffer, Tensor
from rsedge.cuda.network import largest_batch
from rsedge.errors import RunnerError
from rsedge.model.ort_errors import gist, is_ort_error
from rsedge_calibration.session import session_options

Shape = tuple[int, ...]

logger = logging.getLogger(__name__)

_OUTPUTS = ("boxes", "scores")
_PROVIDER_OPTIONS = {
    "cudnn_conv_algo_search": "HEURISTIC",  # the default searches for seconds, at each input size
    "arena_extend_strategy": "kSameAsRequested",  # a session's needs never grow
}
_MAX_SESSIONS, _MAX_SESSION_VALUES = 12, 100_000_000  # on each stream; the second counts the inputs' values
_NEEDS = "It needs cuBLAS and cuDNN 9: pip install '.[cuda]'"


class OrtNetwork:
    fixed_batch = False

    def __init__(self, ort: Any, graph: onnx.ModelProto, gpu: Gpu, max_batch: int | None, *, use_tf32: bool) -> None:
        self._ort, self._gpu, self._use_tf32, self._max_batch = ort, gpu, use_tf32, max_batch
        self._content = graph.SerializeToString()
        self._dimensions = [each.dim_param for each in graph.graph.input[0].type.tensor_type.shape.dim]
        self.capturable = True  # until a session turns out to need the CPU, whose part a replay would leave out

    def max_batch(self, input_hw: tuple[int, int]) -> int:
        return self._max_batch or largest_batch(input_hw)

    def new_context(self, stream: Any) -> "_Context":
        return _Context(self, self._gpu.index, stream)

    def new_session(self, shape: Shape, stream: Any) -> Any:
        if not self.capturable:
            return self._session(shape, stream, gpu_only=False)
        try:
            return self._session(shape, stream, gpu_only=True)
        except RunnerError as error:
            session = self._session(shape, stream, gpu_only=False)
            logger.info("ONNX Runtime will run without CUDA graphs, since it cannot stay on the GPU: %s", error)
            self.capturable = False
            return session

    def run_options(self, *, wait: bool) -> Any:
        options = self._ort.RunOptions()
        options.add_run_config_entry("disable_synchronize_execution_providers", str(int(not wait)))
        return options

    def _session(self, shape: Shape, stream: Any, *, gpu_only: bool) -> Any:
        options = session_options()
        options.intra_op_num_threads = 1  # or each session would have a pool of threads with nothing to do
        options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(gpu_only)))
        for name, size in zip(self._dimensions, shape, strict=True):
            if name:
                options.add_free_dimension_override_by_name(name, size)
        provider = _PROVIDER_OPTIONS | {
            "device_id": self._gpu.index,
            "user_compute_stream": str(stream.handle),
            "use_tf32": int(self._use_tf32),
        }
        with _as_runner_error():
            session = self._ort.InferenceSession(
                self._content, options, providers=[(PROVIDER, provider)], enable_fallback=0
            )
        if PROVIDER not in session.get_providers():  # it has quietly made a CPU session instead
            raise RunnerError(f"its CUDA provider does not load. {_NEEDS}")
        return session


class _Context:
    """A `NetworkContext`."""

    def __init__(self, network: OrtNetwork, index: int, stream: Any) -> None:
        self._network, self._index, self._stream = network, index, stream
        # Only a run that waits frees its pinned buffers. So they do not pile up, and a captured run's stay for replays.
        self._run_options = {capturing: network.run_options(wait=not capturing) for capturing in (False, True)}
        self._sessions: dict[Shape, Any] = {}  # the latest last
        self._output_shapes: dict[Shape, list[Shape]] = {}
        self._session: Any = None
        self._binding: Any = None
        self._buffers = {name: DeviceBuffer() for name in ("images", *_OUTPUTS)}
        self.tensors: dict[str, Tensor] = {}

    def bind(self, batch: int, input_hw: tuple[int, int]) -> None:
        images = self.tensors["images"] = self._buffers["images"].tensor((batch, 3, *input_hw))
        import_pycuda().memset_d8_async(images.address, 0, images.nbytes, self._stream)
        self._use_session(images.shape)
        with _as_runner_error():
            self._binding = self._session.io_binding()
            self._binding.bind_input("images", "cuda", self._index, np.float32, images.shape, images.address)
            if images.shape not in self._output_shapes:
                self._output_shapes[images.shape] = self._find_output_shapes()
            for name, shape in zip(_OUTPUTS, self._output_shapes[images.shape], strict=True):
                output = self.tensors[name] = self._buffers[name].tensor(shape)
                self._binding.bind_output(name, "cuda", self._index, np.float32, output.shape, output.address)

    def enqueue(self) -> None:
        with _as_runner_error():
            self._session.run_with_iobinding(self._binding, self._run_options[is_capturing(self._stream.handle)])

    def close(self) -> None:
        self._binding = self._session = None  # before the stream goes, which the sessions still refer to
        self._sessions.clear()
        for buffer in self._buffers.values():
            buffer.free()

    def _use_session(self, shape: Shape) -> None:
        self._binding = None
        sessions = self._sessions
        self._session = sessions[shape] = sessions.pop(shape, None) or self._network.new_session(shape, self._stream)
        for old in list(sessions)[:-1]:
            if len(sessions) > _MAX_SESSIONS or sum(map(math.prod, sessions)) > _MAX_SESSION_VALUES:
                # A new session needs two runs before a capture, and finding its output shapes is the first.
                del sessions[old]
                self._output_shapes.pop(old, None)

    def _find_output_shapes(self) -> list[Shape]:
        """Only a run tells, for every model, how many boxes an input size gives."""
        for name in _OUTPUTS:
            self._binding.bind_output(name, "cuda", self._index)
        self.enqueue()
        shapes = [tuple(output.shape()) for output in self._binding.get_outputs()]
        self._binding.clear_binding_outputs()
        return shapes


@contextmanager
def _as_runner_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error) is not RuntimeError and not is_ort_error(error):
            raise
        lacks_cudnn = any(f"cuDNN is {words}" in str(error) for words in ("unavailable", "not available"))
        raise RunnerError(f"ONNX Runtime says {gist(error)!r}" + f". {_NEEDS}" * lacks_cudnn) from error
