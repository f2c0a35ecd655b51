"""Running a model with ONNX Runtime's CUDA provider, on the pipeline's own stream and in its own device memory."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx

from rsedge.backends.onnxruntime_cuda.library import PROVIDER, require_cuda_provider
from rsedge.cuda.context import Gpu, current_context, import_pycuda
from rsedge.cuda.memory import DeviceBuffer, Tensor
from rsedge.cuda.network import check_outputs, largest_batch, trial_context
from rsedge.errors import RunnerError
from rsedge.model import Model
from rsedge.model.ort_errors import gist, is_ort_error
from rsedge.ops.agreement import Reference
from rsedge.structures.layout import fit_input
from rsedge.util.progress import ProgressFn
from rsedge_calibration import to_fp16, to_fp32
from rsedge_calibration.session import session_options

log = logging.getLogger(__name__)

_OUTPUTS = ("boxes", "scores")
_CHECK_SIDE = 384  # the check is made at every start


class OrtCudaRunner:
    """It is checked against the CPU as it is made, in FP16 where that is wanted and then, if need be, in FP32."""

    def __init__(self, model: Model, gpu: Gpu) -> None:
        self.gpu, ort = gpu, require_cuda_provider(gpu)
        source, info = model.float_source or model, model.info  # it has no INT8 convolution, and FP16 is its fastest
        self.model = source
        reference = Reference(source, info.input_hw or fit_input((9, 16), _CHECK_SIDE, info.stride))
        precisions = ["FP32"] if info.precision == "fp32" else ["FP16", "FP32"]
        for precision in precisions:
            graph = to_fp16(source.graph) if precision == "FP16" else to_fp32(source.graph)
            self._network = _Network(
                ort, _for_version(graph, ort.__version__), gpu, info.max_batch, use_tf32=len(precisions) == 1
            )
            try:
                with current_context(gpu), trial_context(self._network) as (context, stream):
                    check_outputs(context, stream, reference, batch=min(2, info.max_batch or 2))
                break
            except RunnerError as error:
                failure = f"ONNX Runtime {ort.__version__} cannot run {model.path} on the GPU in {precision}: {error}"
                if precision == precisions[-1]:
                    raise type(error)(failure) from error
                log.warning("%s. Trying FP32.", failure)
        if source.info.precision == "int8":
            precision = f"INT8 simulated in {precision}"
            log.info("ONNX Runtime only simulates INT8 on a GPU. The model's FP16 export would be faster.")
        self.description = f"GPU {gpu.index} ({gpu.name}, ONNX Runtime {ort.__version__}, {precision})"

    def network_for(self, input_hw: tuple[int, int], inputs: int, report: ProgressFn) -> "_Network":
        return self._network

    def close(self) -> None:
        """The sessions belong to the contexts."""


class _Network:
    """A `DeviceNetwork` of any size."""

    capturable = False  # a run queues callbacks that free its pinned buffers, and a replay would free them again
    fixed_batch = False

    def __init__(self, ort: Any, content: bytes, gpu: Gpu, max_batch: int | None, *, use_tf32: bool) -> None:
        self._ort, self._content, self._gpu, self._use_tf32 = ort, content, gpu, use_tf32
        self._max_batch = max_batch

    def max_batch(self, input_hw: tuple[int, int]) -> int:
        return self._max_batch or largest_batch(input_hw)

    def new_context(self, stream: Any) -> "_Context":
        """A session is tied to one stream."""
        provider_options = {
            "device_id": self._gpu.index,
            "user_compute_stream": str(stream.handle),
            "cudnn_conv_algo_search": "HEURISTIC",  # the default searches anew, for seconds, at each input size
            "use_tf32": int(self._use_tf32),
        }
        with _as_runner_error():
            session = self._ort.InferenceSession(
                self._content, session_options(), providers=[(PROVIDER, provider_options)], enable_fallback=0
            )
        if PROVIDER not in session.get_providers():  # it has quietly made a CPU session instead
            raise RunnerError("its CUDA provider does not load. It needs cuBLAS and cuDNN 9: pip install '.[cuda]'")
        run_options = self._ort.RunOptions()
        run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        return _Context(session, run_options, self._gpu.index, stream)


class _Context:
    """A `NetworkContext`."""

    def __init__(self, session: Any, run_options: Any, index: int, stream: Any) -> None:
        self._session, self._run_options, self._index, self._stream = session, run_options, index, stream
        self._binding: Any = None
        self._buffers = {name: DeviceBuffer() for name in ("images", *_OUTPUTS)}
        self._row_shapes: dict[tuple[int, int], list[tuple[int, ...]]] = {}  # of the outputs, by input size
        self.tensors: dict[str, Tensor] = {}

    def bind(self, batch: int, input_hw: tuple[int, int]) -> None:
        images = self.tensors["images"] = self._buffers["images"].tensor((batch, 3, *input_hw))
        import_pycuda().memset_d8_async(images.address, 0, images.nbytes, self._stream)
        with _as_runner_error():
            self._binding = self._session.io_binding()
            self._binding.bind_input("images", "cuda", self._index, np.float32, images.shape, images.address)
            if input_hw not in self._row_shapes:
                self._row_shapes[input_hw] = self._find_row_shapes()
            for name, row_shape in zip(_OUTPUTS, self._row_shapes[input_hw], strict=True):
                output = self.tensors[name] = self._buffers[name].tensor((batch, *row_shape))
                self._binding.bind_output(name, "cuda", self._index, np.float32, output.shape, output.address)

    def enqueue(self) -> None:
        with _as_runner_error():
            self._session.run_with_iobinding(self._binding, self._run_options)

    def close(self) -> None:
        self._binding = self._session = None  # before the stream goes, which the session still refers to
        for buffer in self._buffers.values():
            buffer.free()

    def _find_row_shapes(self) -> list[tuple[int, ...]]:
        """Only a run tells how many boxes an input size gives."""
        for name in _OUTPUTS:
            self._binding.bind_output(name, "cuda", self._index)
        self.enqueue()
        self._stream.synchronize()
        shapes = [tuple(output.shape()[1:]) for output in self._binding.get_outputs()]
        self._binding.clear_binding_outputs()
        return shapes


@contextmanager
def _as_runner_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error) is not RuntimeError and not is_ort_error(error):
            raise
        raise RunnerError(f"ONNX Runtime says {gist(error)!r}") from error


def _for_version(graph: onnx.ModelProto, ort_version: str) -> bytes:
    """Before 1.25 the provider has no Resize for opset 19, and would copy each upsampled tensor through the host."""
    if tuple(map(int, ort_version.split(".")[:2])) < (1, 25):
        older = copy.deepcopy(graph)
        for opset in older.opset_import:
            opset.version = 18 if opset.version == 19 and opset.domain in ("", "ai.onnx") else opset.version
        try:
            onnx.checker.check_model(older, full_check=True)
            graph = older
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            log.info("This model needs opset 19, for which ONNX Runtime 1.25 or later is faster.")
    return graph.SerializeToString()
