"""Running a model with OpenVINO, compiled once for each input size."""

import math
import platform
import threading
from collections import deque
from itertools import count

from rsedge.backends.openvino.compiling import compile_model
from rsedge.backends.openvino.library import THREAD_POOL, VERSION, cores, ov
from rsedge.backends.runner import Predictions
from rsedge.model import Model

_MAX_STREAMS = 8  # each has its own buffers and frames in flight, and one decoder feeds no more than this

# Past either limit the size used longest ago is unloaded. It comes back from the disk cache if it is needed again.
_MAX_SIZES = 32
_MAX_PIXELS = 3 * 3840 * 3840  # room for every pass over a photo, or each photo would load them all again

_clock = count()


class OpenVinoRunner:
    """All cores work on one image. With `throughput`, each works on its own, which gets through more in a second."""

    def __init__(self, model: Model, *, throughput: bool = False) -> None:
        # On Arm, OpenVINO computes INT8 convolutions in FP32, and the Q/DQ pairs only add to the work.
        on_arm = platform.machine().lower() in ("aarch64", "arm64")
        self.model = model = (on_arm and model.float_source) or model
        self.description = f"CPU (OpenVINO {VERSION}, {'INT8' if model.info.precision == 'int8' else 'FP32'})"
        self.streams = min(cores(), _MAX_STREAMS) if throughput else 1
        self._networks: dict[tuple[int, int], _Network] = {}  # replaced and never changed, so reading needs no lock
        self._compiling = threading.Lock()
        self._closed = False

    def request(self, input_hw: tuple[int, int]) -> "_Request":
        THREAD_POOL.claim()
        network = self._networks.get(input_hw) or self._load(input_hw)
        network.last_used = next(_clock)
        try:
            return _Request(network, network.idle.pop())
        except IndexError:
            return _Request(network, _Buffers(network.compiled))

    def close(self) -> None:
        self._closed = True
        if not THREAD_POOL.is_inherited:  # destroying a compiled model waits for threads that a fork does not copy
            self._networks = {}

    def _load(self, input_hw: tuple[int, int]) -> "_Network":
        with self._compiling:
            if network := self._networks.get(input_hw):
                return network
            kept = sorted(self._networks.items(), key=lambda item: item[1].last_used)[1 - _MAX_SIZES :]
            # The latest always stays: two cameras of very large sizes must not unload each other's on every frame.
            while len(kept) > 1 and math.prod(input_hw) + sum(math.prod(hw) for hw, _ in kept) > _MAX_PIXELS:
                del kept[0]
            self._networks = dict(kept)
            network = _Network(compile_model(self.model, input_hw, self.streams))
            self._networks = {} if self._closed else {**self._networks, input_hw: network}
            return network


class _Network:
    def __init__(self, compiled: ov.CompiledModel) -> None:
        self.compiled = compiled
        self.idle: deque[_Buffers] = deque()
        self.last_used = next(_clock)


class _Buffers:
    """An infer request with views of its tensors. It holds no reference to its `_Network`, which would be a cycle."""

    def __init__(self, compiled: ov.CompiledModel) -> None:
        self.request = compiled.create_infer_request()
        self.outputs = [compiled.outputs.index(compiled.output(name)) for name in Predictions._fields]
        self.canvas = self.request.get_input_tensor(0).data[0]
        self.min_logit = self.request.get_input_tensor(1).data if len(compiled.inputs) > 1 else None


class _Request:
    def __init__(self, network: _Network, buffers: _Buffers) -> None:
        self._network, self._buffers = network, buffers
        self.canvas = buffers.canvas

    def start(self, min_score: float) -> None:
        if self._buffers.min_logit is not None:
            self._buffers.min_logit[0] = _min_logit(min_score)
        self._buffers.request.start_async()

    def wait(self) -> Predictions:
        request = self._buffers.request
        request.wait()
        boxes, scores = map(request.get_output_tensor, self._buffers.outputs)
        return Predictions(boxes.data, scores.data)

    def release(self) -> None:
        self._network.idle.append(self._buffers)


def _min_logit(min_score: float) -> float:
    """A logit whose sigmoid is safely under `min_score`, however it is rounded."""
    chance = 0.99 * min(min_score, 1)
    return math.log(chance / (1 - chance)) if chance > 0 else -math.inf
