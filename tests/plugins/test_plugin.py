"""The TensorRT plugin: its calls on the emulated GPU, and its loading by NVIDIA's own runtimes.

RSEDGE_TEST_TENSORRT_HEADERS names folders that hold NvInferRuntime.h, and RSEDGE_TEST_TENSORRT_LEAN folders into which
`pip install --no-deps --target` has put tensorrt-lean-cu13-bindings and -libs. Colons part the folders of each.
"""

import json
import os
import sys
from pathlib import Path

import pytest

from rsedge.native.structs import pack_nms_params
from rsedge.structures.suppression import Suppression
from tests.plugins.devices import sanitized
from tests.plugins.programs import PLUGINS, configure, run_compiler, run_program

HERE = Path(__file__).parent
SYSTEM_HEADERS = sorted(header.parent for header in Path("/usr/include").glob("*-linux-gnu/NvInferRuntime.h"))


def folders(variable, otherwise=()):
    named = [Path(folder).resolve() for folder in os.environ.get(variable, "").split(":") if folder] or otherwise
    return named or [pytest.param(None, marks=pytest.mark.skip(reason=f"{variable} is not set"))]


@pytest.fixture(scope="module", params=folders("RSEDGE_TEST_TENSORRT_HEADERS", SYSTEM_HEADERS), ids=str)
def headers(request):
    return request.param


@pytest.fixture(scope="module")
def library(headers, orin_build):
    configure(orin_build.folder, f"-DTENSORRT_INCLUDE_DIR={headers}")
    report = run_program("cmake", "--build", orin_build.folder, "--target", "rsedge_tensorrt")
    assert "soft_nms_plugin.cpp" in report and "warning" not in report
    return orin_build.folder / "librsedge_tensorrt.so"


def test_from_creation_to_enqueue(asan, headers, tmp_path):
    sources = HERE / "plugin_host.cpp", PLUGINS / "tensorrt" / "soft_nms_plugin.cpp"
    kernel = asan.folder / "nms.o", asan.folder / "runtime.o"
    run_compiler(*sanitized("asan"), "-O0", "-isystem", headers, *sources, *kernel, "-o", tmp_path / "host")

    assert "RsedgeSoftNMS: the inputs must be boxes [B, N, 4]" in run_program(tmp_path / "host")


def test_the_library_needs_neither_tensorrt_nor_cuda_to_load(library):
    needed = run_program("ldd", library)

    assert "libnvinfer" not in needed and "libcuda" not in needed


@pytest.mark.parametrize("runtime", folders("RSEDGE_TEST_TENSORRT_LEAN"), ids=str)
def test_a_real_runtime_loads_and_creates_it(library, runtime, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(runtime)}
    said = run_program(sys.executable, HERE / "lean_runtime.py", library, tmp_path / "seen.json", env=environment)

    seen, default = json.loads((tmp_path / "seen.json").read_text()), pack_nms_params(Suppression())
    assert seen["plugin"] == ["RsedgeSoftNMS", "1", "", 4]
    assert seen["defaults"] == {
        "score_threshold": default.min_score,
        "max_output_boxes": default.max_detections,
        "sigma": default.sigma,
        "iou_threshold": default.threshold,
        "method": default.method,
        "overlap": default.overlap,
        "class_agnostic": default.class_agnostic,
    }
    assert seen["refused"] == [True, True, True]
    assert "sigma must be a finite number above 0" in said and "the fields are score_threshold" in said
