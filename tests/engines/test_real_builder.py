"""NVIDIA's own parser and builder, through rsedge's builder. TensorRT-RTX needs no GPU to build."""

import signal
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest

from rsedge.engines import Profile, build_engine, library
from rsedge.errors import InputError
from rsedge.model import Model, ModelInfo, describe
from rsedge.model.manifest import load_engine
from rsedge_calibration import measure_ranges, quantise, to_fp16
from rsedge_train.architectures import ARCHITECTURES
from tests.backends.spots import spot_model


@pytest.fixture(params=["TensorRT-RTX", pytest.param("installed", marks=pytest.mark.gpu)])
def builder(request, monkeypatch):
    if request.param == "installed":
        request.getfixturevalue("real_gpu")
        yield library.import_tensorrt()
        return
    rtx = pytest.importorskip("tensorrt_rtx")
    request.getfixturevalue("stand_in_gpu")
    monkeypatch.setattr(library, "find_spec", lambda name: name == "tensorrt_rtx")
    library.import_tensorrt.cache_clear()
    yield rtx
    library.import_tensorrt.cache_clear()


@cache
def untrained(arch, precision):
    pytest.importorskip("torch")
    from rsedge_train import build_model
    from rsedge_train.onnx_graph import to_onnx

    graph = to_onnx(build_model(arch, 3).eval())
    if precision == "int8":
        names = measure_ranges(graph, [np.random.default_rng(0).random((1, 3, 64, 64), np.float32)])
        graph = quantise(graph, dict.fromkeys(names, 4.0))
        assert any(node.op_type == "QuantizeLinear" for node in graph.graph.node)
    elif precision == "fp16":
        graph = to_fp16(graph)
    info = ModelInfo(("a", "b", "c"), 640, max(ARCHITECTURES[arch].strides), precision=precision)
    return Model(Path(f"{arch}.onnx"), info, describe(graph, info))


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_architecture_builds(builder, tmp_path, arch, precision):
    engine = build_engine(untrained(arch, precision), tmp_path / "m.engine", Profile((384, 640)))

    assert len(engine.content) > 1 << 20  # the smallest has more weights than that
    assert load_engine(tmp_path / "m.engine").info.input_hw == (384, 640)


@pytest.mark.parametrize(
    ("arch", "precision"), [("yolov5n-rca", "fp32"), ("yolov5n-rca", "int8"), ("yolo-hr-n", "fp16")]
)
def test_a_flexible_profile_builds(builder, tmp_path, arch, precision):
    engine = build_engine(untrained(arch, precision), tmp_path / "m.engine", Profile((640, 640), 8, flexible=True))

    assert len(engine.content) > 1 << 20
    assert engine.info.input_hw is None


def test_a_graph_that_the_parser_refuses_is_named_with_the_cause(builder, tmp_path):
    model = spot_model()
    graph = onnx.load_from_string(model.content)
    graph.graph.node[-1].output[0] = "sum"
    graph.graph.node.append(onnx.helper.make_node("Det", ["sum"], ["boxes"]))

    with pytest.raises(InputError, match=r"cannot read spots\.onnx .*Det"):
        build_engine(replace(model, content=graph.SerializeToString()), tmp_path / "m.engine", Profile((96, 128)))

    assert not (tmp_path / "m.engine").exists()


def test_ctrl_c_stops_a_build_even_if_it_lands_in_the_logger(builder, tmp_path, monkeypatch):
    reported, previous = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(library.log, "debug", lambda *message: reported and signal.raise_signal(signal.SIGINT))

    with pytest.raises(KeyboardInterrupt):
        build_engine(
            spot_model(), tmp_path / "m.engine", Profile((96, 128)), report=lambda *step: reported.append(step)
        )

    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert not (tmp_path / "m.engine").exists()


def test_the_build_reports_its_progress_and_stops_if_the_report_fails(builder, tmp_path):
    def report(what, done, total):
        assert what.startswith("Building the engine")
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        build_engine(spot_model(), tmp_path / "m.engine", Profile((96, 128)), report=report)

    assert not (tmp_path / "m.engine").exists()
