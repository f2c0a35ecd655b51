"""What an export is asked to do."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rsedge.errors import InputError
from rsedge.export.verdict import DEFAULT_MAX_DROP
from rsedge.imaging.bands import Bands
from rsedge.model.manifest import MAX_BATCH
from rsedge_calibration import Method


@dataclass(frozen=True)
class ExportOptions:
    """The options of `rsedge export`, by the same names."""

    precision: Literal["fp16", "int8"] = "fp16"
    out: Path | None = None
    imgsz: int | tuple[int, int] | None = None
    calib: Path | None = None
    data: Path | None = None
    method: Method | None = None
    max_drop: float = DEFAULT_MAX_DROP
    check: bool = True
    tile: bool | None = None
    bands: Bands | None = None
    device: str = "auto"
    batch: int = 1
    names: Path | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.max_drop < math.inf:
            raise InputError(f"--max-drop is {self.max_drop}. Give it in mAP points, from 0 up, as in 0.5.")
        if not 1 <= self.batch <= MAX_BATCH:
            raise InputError(f"--batch is {self.batch}. Give 1 to {MAX_BATCH}.")
        if self.method and (self.precision != "int8" or not self.has_images):
            raise InputError("--method chooses how INT8 ranges are measured. Add --int8, and --calib or --data.")
        if self.out and (self.out.suffix.lower() != ".onnx" or self.out.is_dir()):
            raise InputError(f"--out is {self.out}. Name an .onnx file; an engine is written beside it.")

    @property
    def has_images(self) -> bool:
        return bool(self.calib or self.data)
