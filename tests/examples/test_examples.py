import configparser
import shlex
import string
import subprocess
import sys
from pathlib import Path

import pytest

from fixtures.clips import read_video
from fixtures.servers import program
from tests.outputs.runs import FRAMES, lay_out, parsed, run

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def in_a_prepared_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path)


def run_example(name, *words):
    return subprocess.run([sys.executable, EXAMPLES / name, *words], capture_output=True, text=True, check=True)


def test_the_onboard_loop_reports_every_frame():
    lines = run_example("onboard.py", "clip.mp4", "spots.onnx").stdout.splitlines()

    assert len(lines) == FRAMES
    assert lines[1].startswith("0.04 s: 12 in view; best is ")


def test_several_cameras_share_one_runtime():
    program("gst-launch-1.0")
    live = "videotestsrc is-live=true pattern=black num-buffers=30 ! video/x-raw,width=96,height=64"

    log = run_example("cameras.py", "--model", "spots.onnx", "clip.mp4", live, "clip.mp4").stderr

    assert all(f"camera {number}, frame {FRAMES - 1}: 12 in view" in log for number in (0, 2))
    assert "camera 1, frame" in log


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "rsedge.service"
    unit.write_text((EXAMPLES / unit.name).read_text().replace("/opt/rsedge/bin/rsedge", sys.executable))

    verdict = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)

    assert verdict.returncode == 0
    assert unit.name not in verdict.stderr  # a misspelt setting is only a warning


def test_the_units_command_runs(tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(EXAMPLES / "rsedge.service")
    command = string.Template(unit["Service"]["ExecStart"].replace("\\\n", " "))
    settings = dict(each.split("=") for each in unit["Service"]["Environment"].split())

    words = shlex.split(command.substitute(settings, SOURCE="clip.mp4", STATE_DIRECTORY="state", INVOCATION_ID="1"))

    assert words[1:4] == ["run", "--model", "drone"]
    assert run(*words[4:]).exit_code == 0  # with a model of its own
    assert len(parsed(Path("state/1.jsonl").read_text())) == len(read_video("state/1.mp4")) == FRAMES
