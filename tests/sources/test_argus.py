"""How a CSI camera's pipeline is started and stopped. A script stands in for gst-launch-1.0."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fixtures.servers import wait_until
from rsedge.errors import InputError
from rsedge.sources import gstreamer, jetson


@pytest.fixture
def launch(tmp_path, monkeypatch):
    def start(code, elements=None):
        script = tmp_path / "gst-launch-1.0"
        script.write_text(f"#!{sys.executable} -S\nimport os, pathlib, signal, sys, time\n{code}")
        script.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.chdir(tmp_path)
        return gstreamer.GstPipeline(elements or jetson.camera_pipeline(0))

    return start


def test_a_camera_is_given_time_to_close_and_only_one_sigint(launch, tmp_path, monkeypatch):
    monkeypatch.setattr(gstreamer, "_ARGUS_STOP_WAIT_S", 10 * gstreamer._ARGUS_STOP_WAIT_S)  # for a busy machine
    pipeline = launch("""
def close(*_):
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    time.sleep(0.6)
    pathlib.Path("closed").touch()
    sys.exit()
signal.signal(signal.SIGINT, close)
pathlib.Path("started").touch()
time.sleep(60)""")
    wait_until((tmp_path / "started").exists)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: pipeline.stop(), range(2)))

    assert (tmp_path / "closed").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (
            "Error generated. /dvs/gstnvarguscamerasrc.cpp, execute:805 Failed to create CaptureSession",
            "CaptureSession",
        ),
        (
            "(Argus) Error FileOperationFailed: Connection refused (in src/rpc/Dispatch.cpp, line 205)",
            "Connection refused",
        ),
    ],
)
def test_arguss_own_error_is_reported_with_the_restart_command(launch, line, cause):
    with pytest.raises(InputError, match=rf"{cause}\. .*sudo systemctl restart nvargus-daemon"):
        next(launch(f"print({line!r})").pictures())


@pytest.mark.parametrize(("elements", "seen"), [(None, "None"), (["ximagesrc"], "localhost:10.0")])
def test_nvidias_elements_get_no_display(launch, monkeypatch, elements, seen):
    monkeypatch.setenv("DISPLAY", "localhost:10.0")

    with pytest.raises(InputError, match=f"stopped: display {seen}"):
        next(launch("print('ERROR: display', os.environ.get('DISPLAY'))", elements).pictures())
