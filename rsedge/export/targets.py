"""Where the files of an export go."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rsedge.errors import InputError
from rsedge.export.options import ExportOptions
from rsedge.model import Model
from rsedge.model.catalogue import WEIGHTS
from rsedge.model.manifest import Engine, manifest_path, save_engine
from rsedge.util.claims import Claim
from rsedge.util.files import write_atomically


@dataclass(frozen=True)
class Destination:
    """The ONNX file, and the files beside it that are named after it."""

    onnx: Path
    is_source: bool  # the model is an export already, and wants only an engine
    overwrite: bool

    @classmethod
    def choose(cls, source: Model, options: ExportOptions) -> "Destination":
        """Refuses at once what could not be written at the end."""
        if options.out is None and source.info.precision == options.precision:
            destination = cls(source.path, is_source=True, overwrite=options.overwrite)
        else:
            folder = Path() if source.path.parent == WEIGHTS else source.path.parent
            stem = source.path.stem.removesuffix(f".{source.info.precision}")
            destination = cls(
                options.out or folder / f"{stem}.{options.precision}.onnx", is_source=False, overwrite=options.overwrite
            )
        beside = [destination.report, destination.engine, manifest_path(destination.engine)]
        for path in beside if destination.is_source else [destination.onnx, *beside]:
            if path.is_dir():
                raise InputError(f"{path} is a folder, where the export needs a file. Give --out another name.")
            if path.resolve().exists() and path.resolve().samefile(source.path):
                raise InputError(f"{path} is the model that is being exported. Give --out another name.")
        nearest = next(folder for folder in destination.onnx.absolute().parents if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest} is not a folder that can be written to. Give --out another place.")
        return destination

    @property
    def engine(self) -> Path:
        return self.onnx.with_suffix(".engine")

    @property
    def report(self) -> Path:
        """A run that only builds an engine leaves the report of the file's own export alone."""
        return self.onnx.with_suffix(".engine.report.json" if self.is_source else ".report.json")

    def files(self, *, with_engine: bool) -> tuple[Path, ...]:
        engine = [self.engine, manifest_path(self.engine)] if with_engine else []
        return (*([] if self.is_source else [self.onnx]), *engine, self.report)

    def claim(self, *, with_engine: bool) -> Claim:
        return Claim(self.files(with_engine=with_engine), overwrite=self.overwrite)

    def write(self, model: Model, engine: Engine | None, report: dict[str, Any]) -> tuple[Path, ...]:
        with self.claim(with_engine=engine is not None):
            if not self.is_source:
                write_atomically(self.onnx, model.content)
            if engine:
                save_engine(replace(engine, path=self.engine))
            write_atomically(self.report, f"{json.dumps(report, indent=2)}\n".encode())
        return self.files(with_engine=engine is not None)
