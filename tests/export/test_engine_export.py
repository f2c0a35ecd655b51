"""Export where there is a GPU. Here the device and TensorRT are stand-ins."""

import numpy as np
import pytest

import rsedge
from rsedge.engines import Profile
from rsedge.errors import DeviceError
from rsedge.export import ExportOptions, export_model
from rsedge.model import load_model
from rsedge.model.manifest import load_engine
from tests.export import spots

pytestmark = pytest.mark.usefixtures("machine")


@pytest.mark.parametrize(
    ("options", "profile"),
    [
        ({"precision": "fp16"}, Profile((1920, 1920), flexible=True, tuned_hw=(720, 1280))),
        ({"precision": "int8", "imgsz": 96}, Profile((96, 96), flexible=True)),
        ({"precision": "int8", "imgsz": (64, 96), "batch": 4}, Profile((64, 96), 4)),
    ],
)
def test_the_engine_is_built_beside_the_file_and_is_itself_checked(model, data, options, profile):
    export = export_model(model, ExportOptions(data=data, **options))

    engine = load_engine(export.engine)
    assert (engine.manifest.profile, engine.manifest.source) == (profile, str(export.model))
    assert "TensorRT" in export.verdict.runs[2].name and export.verdict.runs[2].map == 1
    image, objects = spots.scene(1)
    with rsedge.Runtime(export.engine) as runtime:
        found = runtime.detect(image)
    assert sorted(np.column_stack([found.class_ids, found.boxes]).tolist()) == sorted(objects)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_wrong_engine_is_never_written_nor_one_of_another_precision(machine, model, data, precision):
    exported = export_model(model, ExportOptions(precision, data=data, device="cpu")).model
    machine.faults.add("wrong fp16" if precision == "fp16" else "wrong outputs")

    export = export_model(exported, ExportOptions(precision, out=exported.with_name("copy.onnx")))
    for options in ExportOptions(precision), ExportOptions(precision, out=exported.with_name("b.onnx"), device="cuda"):
        with pytest.raises(DeviceError, match="differ from the CPU's"):
            export_model(exported, options)

    assert export.engine is None and load_model(export.model).info.precision == precision
    assert any("No engine was built" in note and "differ from the CPU's" in note for note in export.notes)
    assert not list(exported.parent.glob("*.engine"))


def test_a_run_of_the_exported_file_uses_the_engine_that_the_export_built(machine, model):
    with rsedge.Runtime(export_model(model).model) as runtime:
        assert len(runtime.detect(spots.scene(1)[0])) > 0
        assert "TensorRT" in runtime.description

    assert machine.calls["build"] == 1


def test_on_the_device_an_exported_file_gets_its_engine_and_is_left_alone(model, data):
    desk = export_model(model, ExportOptions("int8", data=data, device="cpu"))
    before = {path: path.read_bytes() for path in desk.written}

    device = export_model(desk.model, ExportOptions("int8"))

    assert desk.engine is None and load_engine(device.engine).info.precision == "int8"
    assert device.verdict.stored and any("nothing was measured on the engine" in note for note in device.notes)
    assert all(path.read_bytes() == content for path, content in before.items())


def test_an_engine_left_from_an_earlier_export_is_pointed_out(model):
    export_model(model)

    assert "spots.fp16.engine is from an earlier export" in export_model(model, ExportOptions(device="cpu")).notes[-1]
