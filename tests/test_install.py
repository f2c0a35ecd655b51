"""rsedge as other installs have it: beside its source, without the extras, and with the libraries of a Jetson."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from rsedge.errors import how_to_add
from rsedge.native import find_library
from rsedge.synthetic import write_clip

EXTRAS = ("matplotlib", "pycuda", "pyproj", "rasterio", "safetensors", "scipy", "tensorrt", "tensorrt_rtx", "torch")


def without_extras(*arguments, **options):
    code = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS})); import rsedge.cli; rsedge.cli.main()"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("command", "extra"),
    [("train --data .", "train"), ("ablate rca --data .", "train"), ("run --source a.tif --device cpu", "geo")],
)
def test_a_command_names_the_extra_that_it_lacks(tmp_path, command, extra):
    cv2.imwrite(str(tmp_path / "a.tif"), np.zeros((32, 32, 3), np.uint8))

    ran = without_extras(*command.split(), cwd=tmp_path)

    assert ran.returncode == 1 and "Traceback" not in ran.stderr
    assert ran.stderr.endswith(f"pip install '.[{extra}]'\n")


@pytest.mark.parametrize(
    ("origin", "url"),
    [
        ({"url": "file:///a/rsedge.whl", "archive_info": {}}, "file:///a/rsedge.whl"),
        ({"url": "ssh://host/a", "vcs_info": {"vcs": "git", "commit_id": "0f5d"}}, "git+ssh://host/a@0f5d"),
    ],
)
def test_an_install_without_a_folder_is_told_its_own_url(tmp_path, monkeypatch, origin, url):
    (tmp_path / "rsedge-0.dist-info").mkdir()
    (tmp_path / "rsedge-0.dist-info" / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)

    assert how_to_add("geo") == f"Run: pip install 'rsedge[geo] @ {url}'"


def test_the_main_job_runs_on_numpy_1_26_and_opencv_4_with_no_extra(tmp_path):
    if not (folder := os.environ.get("RSEDGE_TEST_NUMPY_1")):
        pytest.skip("RSEDGE_TEST_NUMPY_1 names no folder that holds numpy 1.26 and OpenCV 4")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": folder}}
    versions = "import cv2, numpy; print(numpy.__version__[:4], cv2.__version__[0])"
    assert subprocess.check_output([sys.executable, "-c", versions], text=True, **options) == "1.26 4\n"
    write_clip(tmp_path / "clip.mp4", frames=5, hw=(360, 640), objects=30)

    for command in (
        "export --int8 --device cpu --out m.onnx",
        "run --model m.onnx --source clip.mp4 --track --out found.mp4 --out found.jsonl",
    ):
        ran = without_extras(*command.split(), **options)
        assert ran.returncode == 0, ran.stderr

    records = [json.loads(line) for line in (tmp_path / "found.jsonl").read_text().splitlines()]
    assert len(records) == 5 and any(each["track"] for each in records[-1]["detections"])


def test_python_that_is_started_in_the_clone_finds_the_installed_library(tmp_path):
    clone, installed = tmp_path / "clone", tmp_path / "site-packages" / "rsedge" / "native"
    shutil.copytree(Path(__file__).parents[1] / "rsedge", clone / "rsedge", ignore=shutil.ignore_patterns("*.so"))
    installed.mkdir(parents=True)
    library = shutil.copy(find_library("cpu"), installed)
    code = "import rsedge.native; print(rsedge.native.__file__, rsedge.native.find_library('cpu'), sep='\\n')"

    # -S leaves out this environment's own install of rsedge.
    environment = os.environ | {"PYTHONPATH": str(installed.parents[1])}
    printed = subprocess.check_output([sys.executable, "-Sc", code], cwd=clone, env=environment, text=True)

    assert printed.splitlines() == [str(clone / "rsedge" / "native" / "__init__.py"), library]
