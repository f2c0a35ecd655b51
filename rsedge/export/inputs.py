"""Sorting the images that an export is given into those to calibrate on and those to check on."""

from functools import cached_property

from rsedge.datasets import load_dataset
from rsedge.errors import InputError
from rsedge.export.calibration_set import CalibrationSet, calibration_files, choose_calibration_set, spread_without
from rsedge.export.checks import AgreementCheck, Check, LabelCheck
from rsedge.export.options import ExportOptions
from rsedge.model import ModelInfo
from rsedge.ops.framing import Framing
from rsedge.util.progress import ProgressFn


class ExportInputs:
    """No image is ever in both groups. Images are read only when they are first asked for."""

    def __init__(self, info: ModelInfo, options: ExportOptions, report: ProgressFn) -> None:
        self._framing = Framing(info, tile=options.tile)
        self._options = options
        self._bands = info.bands
        self._report = report
        self._files = calibration_files(options.calib) if options.calib else None
        self._dataset = load_dataset(options.data, report) if options.data else None

    @cached_property
    def pictures(self) -> CalibrationSet:
        files = self._files or []
        if self._dataset:
            files = files or [sample.path for sample in self._dataset.splits.get("train", [])]
            files = spread_without(files, [sample.path for sample in self._dataset.split("val")])
            if not files:
                raise InputError(
                    f"There is nothing to calibrate on but the val images of {self._dataset.root}, which are kept for "
                    "the check. Give --calib other images."
                )
        hold_out = self._options.check and not self._dataset
        return choose_calibration_set(files, self._framing, self._bands, hold_out=hold_out, report=self._report)

    def check(self) -> Check:
        if self._dataset:
            return LabelCheck(self._dataset, self._options.tile, self._bands)
        return AgreementCheck(self.pictures.held_out)
