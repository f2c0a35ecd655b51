"""An engine on disk: a plain plan that `trtexec` loads, and beside it a JSON file that says what built it."""

import hashlib
import json
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NoReturn

import msgspec

from rsedge.errors import DeviceError, InputError
from rsedge.model.model import MAX_SIDE, Model, ModelInfo
from rsedge.structures.suppression import Suppression
from rsedge.util.files import atomic_path

MANIFEST_VERSION = 1
MAX_BATCH = 256


@dataclass(frozen=True)
class Profile:
    """The inputs that an engine takes."""

    input_hw: tuple[int, int]
    batch: int = 1
    flexible: bool = False  # it also takes every smaller batch and size, at some cost in speed
    tuned_hw: tuple[int, int] | None = None  # the size at which a flexible engine is fastest, if not `input_hw`

    def __post_init__(self) -> None:
        if not (1 <= self.batch <= MAX_BATCH and all(1 <= side <= MAX_SIDE for side in self.input_hw)):
            raise InputError(f"An engine has a batch of 1 to {MAX_BATCH} and sides of 1 to {MAX_SIDE}, not {self}")
        if self.tuned_hw and not (self.flexible and min(self.tuned_hw) > 0 and self.takes(self.tuned_hw)):
            raise InputError(f"An engine for {self} cannot be tuned for {self.tuned_hw}")

    def takes(self, input_hw: tuple[int, int]) -> bool:
        if self.flexible:
            return input_hw[0] <= self.input_hw[0] and input_hw[1] <= self.input_hw[1]
        return input_hw == self.input_hw

    def __str__(self) -> str:
        return f"{'up to ' if self.flexible else ''}{self.input_hw[0]}x{self.input_hw[1]}, batch {self.batch}"


@dataclass(frozen=True)
class Manifest:
    tensorrt: str
    gpu: str
    source: str  # the ONNX file
    profile: Profile
    plugin: Suppression | None  # the settings of the plugin in which the engine ends, if it has one
    plan_bytes: int
    plan_sha256: str


@dataclass(frozen=True, eq=False)
class Engine(Model):
    """A model that is built for one GPU. Its `content` is the plan."""

    manifest: Manifest

    @property
    def graph(self) -> NoReturn:
        raise InputError(f"{self.path} is a TensorRT engine, and this needs its ONNX file: {self.manifest.source}")

    @property
    def fix(self) -> str:
        """How to get an engine like this one that works."""
        profile, precision = self.manifest.profile, "--int8" if self.info.precision == "int8" else "--fp16"
        size = "" if profile.flexible else " --imgsz {}x{}".format(*profile.input_hw)
        batch = f" --batch {profile.batch}" if profile.batch > 1 else ""
        return f"Rebuild it here: rsedge export --model {shlex.quote(self.manifest.source)} {precision}{size}{batch}"

    def check_runs_on(self, tensorrt: str, gpu: str) -> None:
        if (self.manifest.tensorrt, self.manifest.gpu) != (tensorrt, gpu):
            raise DeviceError(
                f"{self.path} was built with {self.manifest.tensorrt} for {self.manifest.gpu}, "
                f"but this is {tensorrt} on {gpu}. {self.fix}"
            )


def manifest_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def save_engine(engine: Engine) -> None:
    """Write both files in full before either replaces an older one."""
    described = {"rsedge_engine": MANIFEST_VERSION, **asdict(engine.manifest), "model": asdict(engine.info)}
    with atomic_path(manifest_path(engine.path)) as manifest, atomic_path(engine.path) as plan:
        manifest.write_text(json.dumps(described, indent=2) + "\n", encoding="utf-8")
        plan.write_bytes(engine.content)


def load_engine(path: str | Path) -> Engine:
    """Open an engine, and check that it is the one its JSON file describes. This needs no GPU."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no engine at {path}. Check the path, or build one with: rsedge export")
    info, manifest = _read_manifest(path)
    engine = Engine(path, info, path.read_bytes(), manifest)
    if len(engine.content) < manifest.plan_bytes:
        raise InputError(
            f"{path} is cut short: it has {len(engine.content)} of {manifest.plan_bytes} bytes. {engine.fix}"
        )
    if hashlib.sha256(engine.content).hexdigest() != manifest.plan_sha256:
        raise InputError(f"{path} is damaged, or is not the engine that its JSON file describes. {engine.fix}")
    return engine


def _read_manifest(engine_path: Path) -> tuple[ModelInfo, Manifest]:
    path = manifest_path(engine_path)
    fix = "Give its ONNX file instead, or build it again with: rsedge export --model FILE.onnx"
    if not path.is_file():
        raise InputError(f"{engine_path} has no {path.name} beside it, so rsedge cannot tell what it is. {fix}")
    try:
        fields = json.loads(path.read_text(encoding="utf-8-sig"))
        version = fields["rsedge_engine"]
        manifest = msgspec.convert(fields, Manifest) if version == MANIFEST_VERSION else None
    except (LookupError, RecursionError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is damaged, or is not rsedge's description of an engine. {fix}") from error
    if manifest is None:
        raise InputError(f"{path} has format {version!r}, and this rsedge reads format {MANIFEST_VERSION}. {fix}")
    return ModelInfo.from_dict(fields.get("model"), path), manifest
