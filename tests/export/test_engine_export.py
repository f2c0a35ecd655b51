"""Export where there is a GPU. Here the device and TensorRT are stand-ins."""

import numpy as np
import pytest

import rsedge
import rsedge_calibration
from rsedge.engines import Profile
from rsedge.export import AccuracyError, ExportOptions, export_model
from rsedge.model.manifest import load_engine
from rsedge_calibration.precision import to_fp16
from tests.backends.devices import machine, own_cache, stand_in_gpu
from tests.export import spots

__all__ = ["machine", "own_cache", "stand_in_gpu"]
pytestmark = pytest.mark.usefixtures("machine")


@pytest.mark.parametrize(
    ("options", "profile"),
    [
        ({"precision": "fp16"}, Profile((96, 96), flexible=True)),
        ({"precision": "int8"}, Profile((96, 96), flexible=True)),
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


def test_an_engine_that_computes_wrongly_is_caught_though_its_onnx_file_is_right(model, data, monkeypatch):
    earlier = {path: path.read_bytes() for path in export_model(model, ExportOptions("int8", data=data)).written}

    def miscompile(graph):
        graph = to_fp16(graph)
        bias = next(tensor for tensor in graph.graph.initializer if tensor.name.startswith("head_b"))
        bias.raw_data = np.full(2, -30, np.float16).tobytes()
        return graph

    monkeypatch.setattr(rsedge_calibration, "to_fp16", miscompile)
    with pytest.raises(AccuracyError, match=r"TensorRT.* loses 100"):
        export_model(model, ExportOptions("int8", data=data))

    assert len(earlier) == 4 and all(path.read_bytes() == content for path, content in earlier.items())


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
