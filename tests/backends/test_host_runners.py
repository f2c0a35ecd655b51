"""One suite for every runner in host memory."""

import multiprocessing
import platform
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from fixtures.spots import CELL, HW, LAYOUT, RULE, spot_model, spotted
from rsedge import RsedgeError, Runtime
from rsedge.backends.host_pipeline import HostPipeline
from rsedge.backends.openvino import OpenVinoRunner, compiling
from rsedge.backends.openvino import runner as openvino_runner
from rsedge.backends.reference import ReferenceRunner
from rsedge.model.bundled import bundled_model
from rsedge.ops.tiling import tiled_layout
from rsedge.structures.layout import Layout, View, whole_layout

RUNNERS = {
    "OpenVINO": OpenVinoRunner,
    "OpenVINO, throughput": partial(OpenVinoRunner, throughput=True),
    "ONNX Runtime": ReferenceRunner,
}


@pytest.fixture(params=RUNNERS)
def pipeline(request):
    return HostPipeline(RUNNERS[request.param](spot_model()))


def red_square(hw, x, y, side):
    image = np.zeros((*hw, 3), np.uint8)
    image[y : y + side, x : x + side, 2] = 255
    return image


@pytest.mark.parametrize(
    ("hw", "layout", "square"),
    [
        ((192, 256), whole_layout((192, 256), (96, 128)), (32, 48, 2 * CELL)),
        ((48, 64), whole_layout((48, 64), (96, 128)), (8, 12, CELL // 2)),
        ((64, 64), Layout((64, 64), (96, 128), (View((0, 0, 64, 64), (0, 0, 64, 64)),)), (8, 16, CELL)),
        ((64, 64), Layout((64, 64), (96, 128), (View((16, 16, 32, 24), (0, 0, 128, 96)),)), (20, 22, CELL // 4)),
    ],
    ids=["shrunk", "enlarged", "padded at the end", "an enlarged window"],
)
def test_a_box_comes_back_where_its_object_is(pipeline, hw, layout, square):
    x, y, side = square

    [found] = pipeline.detect([red_square(hw, *square)], layout, replace(RULE, min_score=0.6))

    assert (found.boxes.tolist(), found.class_ids.tolist()) == ([[x, y, x + side, y + side]], [0])


def test_a_batch_of_tiled_pictures_gives_what_each_does_alone(pipeline):
    pictures, layout = [spotted(seed, HW) for seed in range(3)], tiled_layout(HW, (96, 128))

    for found, picture in zip(pipeline.detect(pictures, layout, RULE), pictures, strict=True):
        assert len(found) > 0
        np.testing.assert_array_equal(found.boxes, pipeline.detect([picture], layout, RULE)[0].boxes)


def test_a_closed_pipeline_says_so(pipeline):
    pipeline.close()
    pipeline.close()

    with pytest.raises(RsedgeError, match="closed"):
        pipeline.detect([spotted(0, HW)], LAYOUT, RULE)


def test_the_threshold_can_fall_and_rise_between_calls_without_compiling(scene, monkeypatch):
    pipeline, layout = HostPipeline(OpenVinoRunner(bundled_model())), whole_layout((720, 1280), (384, 640))

    def scores(min_score):
        return pipeline.detect([scene.image], layout, replace(RULE, min_score=min_score))[0].scores

    high = scores(0.6)
    monkeypatch.setattr(openvino_runner, "compile_model", None)

    assert scores(0.01).min() < 0.05 < 0.6 <= high.min()
    np.testing.assert_array_equal(scores(0.6), high)


def test_of_many_sizes_only_the_latest_stay_loaded(monkeypatch):
    loaded = []
    monkeypatch.setattr(openvino_runner, "_MAX_PIXELS", 3 * 64 * 64)
    monkeypatch.setattr(
        openvino_runner, "compile_model", lambda *job: loaded.append(job[1][1]) or compiling.compile_model(*job)
    )
    runner = OpenVinoRunner(spot_model())

    for width in (32, 64, 32, 128, 32, 64, 512, 64, 512):
        runner.request((64, width)).release()

    assert loaded == [32, 64, 128, 64, 512]
    assert set(runner._networks) == {(64, 64), (64, 512)}


def test_on_arm_the_default_is_float_but_a_named_int8_file_stays_int8(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")

    assert Runtime(device="cpu").description.endswith("FP32)")
    assert Runtime(replace(bundled_model(), float_source=None), device="cpu").description.endswith("INT8)")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("own_runtime", [False, True])
def test_a_forked_worker_is_told_to_use_spawn_and_does_not_hang(own_runtime):
    picture, context = spotted(0, HW), multiprocessing.get_context("fork")
    inherited = Runtime(spot_model(), device="cpu")
    expected = len(inherited.detect(picture))

    def work():
        runtime = Runtime(spot_model(), device="cpu") if own_runtime else inherited
        with runtime, pytest.raises(RsedgeError, match="spawn"):
            runtime.detect(picture)

    worker = context.Process(target=work, daemon=True)
    worker.start()
    worker.join(60)

    assert worker.exitcode == 0
    assert len(inherited.detect(picture)) == expected


def test_the_host_program_keeps_openvinos_converter_which_loads_only_on_request():
    # An empty stand-in takes the converter's place, since the real one reports its import.
    code = """
import sys, types, rsedge.backends.openvino, openvino
assert "openvino.tools.ovc" not in sys.modules and not hasattr(openvino, "no_such_name")
sys.modules["openvino.tools.ovc"] = types.SimpleNamespace(convert_model=print)
from openvino import convert_model
assert convert_model is openvino.convert_model is print
"""
    subprocess.run([sys.executable, "-c", code], check=True)
