"""Running a model with TensorRT."""

import logging
import threading
from dataclasses import replace

from rsedge.cuda.context import Gpu, current_context
from rsedge.engines.cache import cached_engine
from rsedge.engines.execution import LoadedEngine
from rsedge.engines.library import require_tensorrt, tensorrt_version
from rsedge.engines.profiles import batch_profile, wide_profile
from rsedge.errors import InputError, WrongResultsError
from rsedge.model import Model
from rsedge.model.manifest import Engine, Profile
from rsedge.util.progress import ProgressFn

log = logging.getLogger(__name__)


class TensorRtRunner:
    """Runs an `Engine`, or builds an ONNX model's engines as jobs call for them: one for all sizes, one for batches."""

    def __init__(self, model: Model, gpu: Gpu) -> None:
        require_tensorrt(gpu)
        self.gpu, self.model = gpu, model
        self._lock = threading.Lock()
        with current_context(gpu):
            self._loaded = [LoadedEngine(model, gpu)] if isinstance(model, Engine) else []

    @property
    def description(self) -> str:
        return f"GPU {self.gpu.index} ({self.gpu.name}, {tensorrt_version()}, {self.model.info.precision.upper()})"

    def network_for(self, input_hw: tuple[int, int], inputs: int, report: ProgressFn) -> LoadedEngine:
        with self._lock:
            if isinstance(self.model, Engine):
                if not (profile := self.model.manifest.profile).takes(input_hw):
                    raise InputError(
                        f"{self.model.path} is built for {profile}, and cannot take {input_hw[0]}x{input_hw[1]}. "
                        "Use a smaller --imgsz, or its ONNX file"
                    )
                return self._loaded[0]
            batches = batch_profile(self.model.info)
            in_batches = inputs > 1 and batches.batch > 1 and batches.takes(input_hw)
            for engine in self._loaded:
                if engine.manifest.profile.takes(input_hw) and (engine.manifest.profile.batch > 1 or not in_batches):
                    return engine
            self._loaded.append(self._load(batches if in_batches else wide_profile(self.model.info, input_hw), report))
            return self._loaded[-1]

    def close(self) -> None:
        for engine in self._loaded:
            engine.close()

    def _load(self, profile: Profile, report: ProgressFn) -> LoadedEngine:
        try:
            return cached_engine(self.model, profile, self.gpu, report)
        except WrongResultsError as error:
            if self.model.info.precision != "fp16":
                raise
            # TensorRT 11.2 and 11.3 get some FP16 graphs wrong (NVIDIA/TensorRT issue 4854).
            log.warning("%s. Trying FP32.", error)
        from rsedge_calibration import to_fp32

        graph, info = to_fp32(self.model.graph), replace(self.model.info, precision="fp32")
        self.model = Model(self.model.path, info, graph.SerializeToString())
        return cached_engine(self.model, profile, self.gpu, report)
