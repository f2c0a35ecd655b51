"""Which engine runs a job. A build takes minutes on a Jetson, so a folder of many sizes must not cause many."""

import threading

from rsedge.backends.tensorrt.network import LoadedEngine
from rsedge.cuda.context import Gpu
from rsedge.engines.cache import cached_engine
from rsedge.errors import InputError
from rsedge.model import MAX_SIDE, Model
from rsedge.model.manifest import Engine, Profile
from rsedge.structures.layout import round_up
from rsedge.util.progress import ProgressFn

_MAX_BATCH = 8
_PIXELS_PER_RUN = _MAX_BATCH * 640 * 640  # bounds the activations, which share a Jetson's memory with everything else


def even_batch_size(total: int, most: int) -> int:
    """The size of the fewest, equal parts of at most `most` that hold `total`: 5 for 10 and 8."""
    parts = -(-total // most)
    return -(-total // parts)


class EngineSet:
    """The first job gets an engine of exactly its shape, as suits video. All others share a flexible one."""

    def __init__(self, model: Model, gpu: Gpu) -> None:
        self._model, self._gpu = model, gpu
        self._lock = threading.Lock()
        self._loaded = [LoadedEngine(model, gpu)] if isinstance(model, Engine) else []

    def engine_for(self, input_hw: tuple[int, int], inputs: int, report: ProgressFn) -> LoadedEngine:
        """The engine for a job of `inputs` network inputs, built if there is none yet."""
        with self._lock:
            if isinstance(self._model, Engine):
                if not (profile := self._model.manifest.profile).takes(input_hw):
                    raise InputError(
                        f"{self._model.path} is built for {profile}, and cannot take {input_hw[0]}x{input_hw[1]}. "
                        "Use a smaller --imgsz, or its ONNX file"
                    )
                return self._loaded[0]
            for engine in self._loaded:
                profile = engine.manifest.profile
                if profile.takes(input_hw) and (profile.flexible or profile.batch <= inputs):
                    return engine
            engine = LoadedEngine(
                cached_engine(self._model, self._next_profile(input_hw, inputs), self._gpu, report), self._gpu
            )
            self._loaded.append(engine)
            return engine

    def _next_profile(self, input_hw: tuple[int, int], inputs: int) -> Profile:
        info = self._model.info
        if not self._loaded:
            return Profile(input_hw, even_batch_size(inputs, info.max_batch or _largest_batch(input_hw)))
        side = round_up(info.imgsz, info.stride)
        while side < max(input_hw):
            side *= 2
        largest_hw = info.input_hw or (min(side, MAX_SIDE), min(side, MAX_SIDE))
        return Profile(largest_hw, info.max_batch or _largest_batch(largest_hw), flexible=True)

    def close(self) -> None:
        for engine in self._loaded:
            engine.cuda_engine = None  # now, while its GPU is current, whoever may still hold `engine`


def _largest_batch(input_hw: tuple[int, int]) -> int:
    return max(1, min(_MAX_BATCH, _PIXELS_PER_RUN // (input_hw[0] * input_hw[1])))
