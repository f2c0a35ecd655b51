"""`rsedge export`: convert, measure, and only then write."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rsedge.errors import DeviceError, InputError
from rsedge.export.calibrating import calibrate
from rsedge.export.device import Device
from rsedge.export.gate import Gate, quantise_until_it_passes
from rsedge.export.inputs import ExportInputs
from rsedge.export.options import ExportOptions
from rsedge.export.targets import Destination
from rsedge.export.verdict import AccuracyError, Verdict
from rsedge.model import Model
from rsedge.model.manifest import Engine
from rsedge.model.precision import fp16_model, int8_model, with_info
from rsedge.ops.framing import Framing
from rsedge.runtime.settings import model_for
from rsedge.util.progress import ProgressFn, no_progress
from rsedge_calibration import DEFAULT_METHOD


@dataclass(frozen=True)
class Export:
    """The outcome of an export that passed."""

    model: Path
    engine: Path | None
    precision: str
    verdict: Verdict | None  # None where nothing was measured
    notes: tuple[str, ...]  # what the user should know besides
    written: tuple[Path, ...] = ()

    def to_json(self) -> dict[str, Any]:
        files = {"model": str(self.model), "engine": self.engine and str(self.engine), "precision": self.precision}
        return files | (self.verdict.to_json() if self.verdict else {"passed": None}) | {"notes": self.notes}


def export_model(
    model: str | Path | None = None, options: ExportOptions | None = None, report: ProgressFn = no_progress
) -> Export:
    """Export a model file, or a bundled model. If it fails its check, AccuracyError is raised and no file changes."""
    options = options or ExportOptions()
    source = model_for(model, options.names, int8=False)
    return _Exporter(source, options, report).run()


class _Exporter:
    def __init__(self, source: Model, options: ExportOptions, report: ProgressFn) -> None:
        _ = source.graph  # refuses an engine, or a damaged graph
        self._options = options
        self._report = report
        self._destination = Destination.choose(source, options)
        self._device = Device(options)
        self._source = _resized(source, options.imgsz)
        if options.bands:
            self._source = with_info(self._source, replace(self._source.info, bands=tuple(options.bands)))
        self._quantising = options.precision == "int8" and source.info.precision != "int8"
        self._engine: Engine | None = None
        if source.info.precision == "int8" and (options.precision != "int8" or options.method):
            raise InputError(f"{source.path} is INT8 already. Add --int8 to build its engine, or give the float model.")
        if options.batch > (source.info.max_batch or options.batch):
            raise InputError(f"{source.path} takes one picture at a time. For --batch, export it with a dynamic batch.")
        if self._destination.is_source and self._device.why_no_engine:
            raise DeviceError(
                f"{source.path} is {options.precision.upper()} already, so only its engine is left to build, "
                f"and that cannot be done here. {self._device.why_no_engine}"
            )
        self._destination.claim(with_engine=not self._device.why_no_engine)  # a refusal must come before the long work

    def run(self) -> Export:
        options, destination = self._options, self._destination
        model, verdict = self._from_images() if options.has_images else self._from_stored()
        if verdict and not verdict.passed:
            raise AccuracyError(verdict, self._fix(verdict))
        if self._quantising and options.has_images:
            model = with_info(model, replace(model.info, int8_report=verdict.to_json() if verdict else None))
        model = replace(model, path=destination.onnx)
        engine = self._engine or self._device.build(model, self._report, required=destination.is_source)
        if engine:
            self._device.keep(model, engine)
        notes = self._notes(model, engine, verdict)
        export = Export(destination.onnx, destination.engine if engine else None, options.precision, verdict, notes)
        return replace(export, written=destination.write(model, engine, export.to_json()))

    def _convert(self, model: Model) -> Model:
        if model.info.precision == self._options.precision:
            return model
        return int8_model(model) if self._quantising else fp16_model(model)

    def _from_stored(self) -> tuple[Model, Verdict | None]:
        model = self._convert(self._source)
        # An INT8 file that was exported unchecked stays unchecked; quantising without a check has to be asked for.
        wanted = self._quantising or (model.info.precision == "int8" and model.info.int8_report)
        if not (wanted and self._options.check):
            return model, None
        return model, Verdict.stored_in(model, self._options.max_drop if self._quantising else None)

    def _from_images(self) -> tuple[Model, Verdict | None]:
        options, source, report = self._options, self._source, self._report
        inputs = ExportInputs(source.info, options, report)
        # The baseline comes first, so that images that can prove nothing are refused before the long work.
        gate = Gate(source, inputs.check(), options.max_drop, report) if options.check else None
        if gate and gate.baseline.unproven:
            return source, gate.baseline
        calibration = "the ranges stored in the model" if options.precision == "int8" else ""
        if self._quantising and (options.calib or options.method or not source.info.ranges):
            source, calibration = calibrate(
                source, inputs.pictures.calibration, options.method or DEFAULT_METHOD, report
            )
        if gate is None:
            return self._convert(source), None

        def judge(model: Model) -> Verdict:
            self._engine = None
            verdict = replace(gate.judge(model), calibration=calibration)
            if not verdict.passed:
                return verdict
            self._engine = self._device.build(
                replace(model, path=self._destination.onnx), report, required=self._destination.is_source
            )
            return gate.judge(self._engine or model, self._device.name, verdict)

        if self._quantising:
            return quantise_until_it_passes(source, judge, lambda: inputs.pictures.calibration, report)
        model = self._convert(source)
        return model, judge(model)

    def _fix(self, verdict: Verdict) -> str:
        if verdict.unproven:
            return "Give --data images on which the model works, or accept an unmeasured model with --no-check."
        if verdict.stored:
            return "Add --data, so that the most sensitive layers can be returned to FP16; or use --fp16."
        if self._quantising:
            return "Calibrate on images more like those checked, try another --method, raise --max-drop, or use --fp16."
        return "Run the model that it was made from, or raise --max-drop."

    def _notes(self, model: Model, engine: Engine | None, verdict: Verdict | None) -> tuple[str, ...]:
        notes = []
        to_measure = "Add --data or --calib to measure it."
        if verdict is None:
            notes.append(f"Accuracy was not measured. {to_measure if self._options.check else ''}".strip())
        elif verdict.stored:
            unmeasured = "the engine" if engine else "this export"
            notes.append(f"These figures were stored in the model; nothing was measured on {unmeasured}. {to_measure}")
            if verdict.imgsz != model.info.imgsz:
                notes.append(
                    f"They hold for a longer side of {verdict.imgsz}, and this export's is {model.info.imgsz}."
                )
        if verdict and 100 * verdict.runs[0].map <= verdict.max_drop:
            notes.append("--max-drop is more than the model has to lose, so the check could not fail.")
        if not engine:
            notes += [f"No engine was built. {self._device.why_no_engine}", self._device.how_to_build(model)]
            if self._destination.engine.exists():
                notes.append(f"{self._destination.engine} is from an earlier export, and has not been replaced.")
        return tuple(notes)


def _resized(model: Model, imgsz: int | tuple[int, int] | None) -> Model:
    """A number becomes the longer side to which pictures are scaled. A height and a width fix the input."""
    if imgsz is None:
        return model
    sides = Framing(model.info, imgsz, tile=False).layout((1, 1), still=False).input_hw  # checked, and rounded up
    input_hw = model.info.input_hw if isinstance(imgsz, int) else sides
    return with_info(model, replace(model.info, imgsz=max(sides), input_hw=input_hw, object_sizes=None))
