import json

import cv2
import pytest
from click.testing import CliRunner

from fixtures.clips import write_numbered
from fixtures.spots import spot_model, spotted
from rsedge.cli import main


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "spots.onnx").write_bytes(spot_model().content)
    common = ["bench", "--model", str(tmp_path / "spots.onnx"), "--device", "cpu", "--frames", "12"]
    return lambda *arguments: CliRunner().invoke(main, [*common, *map(str, arguments)], catch_exceptions=False)


def test_the_whole_is_end_to_end_with_the_stages_beside_it(bench, tmp_path):
    measured = json.loads(bench("--source", write_numbered(tmp_path / "short.mp4", 5), "--json").stdout)

    stages = measured["stages"]
    assert list(stages) == ["read", "detect", "letterbox", "network", "suppress", "whole"]
    assert all(0 < stage["p50_ms"] <= stage["p99_ms"] for stage in stages.values())
    assert stages["whole"]["p50_ms"] > max(stages["read"]["p50_ms"], stages["detect"]["p50_ms"])
    assert (measured["frames"], measured["width"], measured["height"]) == (12, 160, 96)
    assert measured["fps"] > 0 and measured["peak_memory_mb"] > 10


def test_a_tiled_scene_says_so(bench, tmp_path):
    cv2.imwrite(str(tmp_path / "scene.png"), spotted(0, (300, 400)))

    assert "400x300 in 12 tiles" in bench("--source", tmp_path / "scene.png").stdout


def test_without_a_source_it_times_a_synthetic_clip(bench):
    text = bench().stdout

    assert all(words in text for words in ("A synthetic clip", "p99 ms", "network", "frames/s", "Peak memory"))


def test_a_folder_with_nothing_readable_is_one_error_and_not_a_loop(bench, tmp_path):
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / name).write_text("not a picture")

    done = bench("--source", tmp_path)

    assert done.exit_code == 1
    assert "gave no frame to time" in done.stderr
