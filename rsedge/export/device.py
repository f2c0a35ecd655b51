"""The device that an export is built for and checked on."""

import logging
import shlex

from rsedge.backends.devices import parse_device, why_no_gpu
from rsedge.backends.registry import GPU_RUNNERS
from rsedge.cuda.context import find_gpu
from rsedge.engines import Profile
from rsedge.engines.builder import checked_engine
from rsedge.engines.cache import add_to_cache
from rsedge.engines.profiles import wide_profile
from rsedge.errors import DeviceError, RunnerError
from rsedge.export.options import ExportOptions
from rsedge.model import Model
from rsedge.model.manifest import Engine
from rsedge.util.progress import ProgressFn

logger = logging.getLogger(__name__)


class Device:
    """The GPU for which engines are built, or else whatever will run the ONNX file."""

    def __init__(self, options: ExportOptions) -> None:
        self._kind, self._index = parse_device(options.device)
        self._options = options
        if self._kind == "cuda" and (reason := why_no_gpu(self._index)):
            raise DeviceError(reason)
        no_tensorrt = GPU_RUNNERS["tensorrt"].why_not
        self.why_no_engine = "That is because --device is cpu." if self._kind == "cpu" else no_tensorrt(self._index)

    @property
    def name(self) -> str:
        """What to give `Runtime` as its device."""
        if self._kind == "cpu" or why_no_gpu(self._index):
            return "cpu"
        return self._options.device if self.why_no_engine else f"cuda:{self._index}"

    def build(self, model: Model, report: ProgressFn, *, required: bool = False) -> Engine | None:
        """A checked engine of the model's precision, in memory only. If there is none, `why_no_engine` says why."""
        if self.why_no_engine:
            return None
        try:
            return checked_engine(model, self._profile(model), index=self._index, plugin=True, report=report)
        except RunnerError as error:
            if required or (self._kind == "cuda" and GPU_RUNNERS["onnxruntime-cuda"].why_not(self._index)):
                raise
            self.why_no_engine = f"{error}."
            logger.warning("%s The export goes on without an engine.", self.why_no_engine)
            return None

    def keep(self, model: Model, engine: Engine) -> None:
        """Let `rsedge run` use the engine for the ONNX file too, if it is the one that it would build."""
        if engine.manifest.profile == wide_profile(model.info):
            add_to_cache(model, engine, find_gpu(self._index))

    def how_to_build(self, model: Model) -> str:
        batch = f" --batch {self._options.batch}" if self._options.batch > 1 else ""
        command = f"rsedge export --model {shlex.quote(model.path.name)} --{model.info.precision}{batch}"
        return f"To build one, copy {model.path.name} to the device and run there: {command}"

    def _profile(self, model: Model) -> Profile:
        info, options = model.info, self._options
        if options.imgsz is None and options.batch == 1:
            return wide_profile(info)
        return Profile(info.input_hw or (info.imgsz, info.imgsz), options.batch, flexible=info.input_hw is None)
