import json

import numpy as np
import pytest
from click.testing import CliRunner

from fixtures.spots import spot_model
from rsedge.app import check
from rsedge.cli import main
from rsedge.engines import Profile, build_engine
from rsedge.model import load_model
from rsedge.native import cuda as kernels
from tests.backends.stand_in_cuda import Driver


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "_TIMED_CALLS", 5)
    (tmp_path / "m.onnx").write_bytes(spot_model(gain=4).content)

    def invoke(*options, model="m.onnx"):
        return CliRunner().invoke(main, ["check", "--model", str(tmp_path / model), *options])

    return invoke


def verdicts(result):
    outcome = json.loads(result.stdout)
    assert outcome["passed"] == (result.exit_code == 0)
    return outcome["passed"], {runner["name"]: runner["agrees"] for runner in outcome["runners"]}


def test_every_runner_is_compared_and_timed(machine, ort_machine, run):
    result = run("--json")

    assert verdicts(result) == (True, dict.fromkeys(["openvino", "onnxruntime", "tensorrt", "onnxruntime-cuda"], True))
    assert all(runner["ms"] > 0 for runner in json.loads(result.stdout)["runners"])


def test_the_text_holds_what_a_bug_report_needs(machine, run):
    machine.faults.add("wrong outputs")

    result = run()

    text = " ".join(result.stdout.split())
    assert result.exit_code == 1 and text.endswith("Failed: tensorrt failed.")
    for expected in ("Stand-in (sm_86", "TensorRT 10.3.0", "openvino agrees", "differ from the CPU's", "'.[cuda]'"):
        assert expected in text


def test_a_gpu_that_no_runner_can_use_is_a_failure_and_no_gpu_is_not(stand_in_gpu, run):
    assert not verdicts(run("--json"))[0]

    stand_in_gpu.gpu_count = 0
    assert verdicts(run("--json")) == (
        True,
        {"openvino": True, "onnxruntime": True, "tensorrt": None, "onnxruntime-cuda": None},
    )


def test_a_driver_that_does_not_start_is_a_failure(stand_in_gpu, run, monkeypatch):
    monkeypatch.setattr(Driver, "cuInit", lambda self, flags: 803)  # the driver was upgraded, with no reboot

    result = run()

    assert result.exit_code == 1 and "answers cuInit with" in " ".join(result.stdout.split())


def test_a_wrong_kernel_is_noticed_though_the_network_is_right(ort_machine, run, monkeypatch):
    read = kernels.ResultBlock.read

    def shifted(self, block):
        found = read(self, block)
        if any(np.shares_memory(block, memory) for memory, _ in ort_machine.allocations.values()):
            found[0].boxes[:] += 50
        return found

    monkeypatch.setattr(kernels.ResultBlock, "read", shifted)
    result = run()

    assert result.exit_code == 1 and "its letterbox or NMS does not" in result.stdout


def test_an_engine_is_checked_against_its_onnx_file(machine, run, tmp_path):
    build_engine(load_model(tmp_path / "m.onnx"), tmp_path / "m.engine", Profile((96, 128)))
    assert verdicts(run("--json", model="m.engine"))[0]

    machine.faults.add("wrong outputs")
    assert verdicts(run("--json", model="m.engine"))[1]["tensorrt"] is False

    (tmp_path / "m.onnx").unlink()
    assert "Put that beside it" in run(model="m.engine").output
