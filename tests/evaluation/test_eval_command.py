import json

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from fixtures.dataset_writers import put
from fixtures.spots import CELL, spot_model
from fixtures.tiffs import write_tiff
from rsedge.cli import main

BGR = {"red": (0, 0, 220), "blue": (220, 0, 0), "green": (0, 220, 0)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return put(tmp_path_factory.mktemp("model") / "spots.onnx", spot_model().content)


def write_spots(root, names, side=128):
    """A blue spot of class 0, a red one of class 1, and a green one without a label."""
    image, lines = np.full((side, side, 3), 60, np.uint8), []
    for class_id, (colour, at) in enumerate((("blue", 16), ("red", 48), ("green", 80))):
        image[at : at + CELL, at : at + CELL] = BGR[colour]
        lines.append(f"{class_id} {(at + CELL / 2) / side} {(at + CELL / 2) / side} {CELL / side} {CELL / side}\n")
    put(root / "images/a.png", cv2.imencode(".png", image)[1].tobytes())
    put(root / "labels/a.txt", "".join(lines[:2]))
    put(root / "data.yaml", f"val: images\nnames: {names}\n")


def run(model, data, *more):
    return CliRunner().invoke(main, ["eval", "--model", str(model), "--data", str(data), "--device", "cpu", *more])


def test_classes_are_matched_by_name_and_the_models_others_cost_nothing(model, tmp_path):
    write_spots(tmp_path, ["Blue", "RED"])

    scores = json.loads(run(model, tmp_path, "--json").stdout)

    assert [scores[key] for key in ("map", "map50", "map75", "precision", "recall")] == [1] * 5
    assert (list(scores["by_class"]), list(scores["by_size"])) == (["red", "blue"], ["small"])


def test_a_class_that_the_model_lacks_is_named_and_can_be_renamed(model, tmp_path):
    write_spots(tmp_path, ["navy", "red"])

    partly, wholly = run(model, tmp_path, "--json"), run(model, tmp_path, "--rename", "navy=blue")

    assert "no class called 'navy'" in partly.stderr
    assert (json.loads(partly.stdout)["objects"], json.loads(partly.stdout)["unscored_classes"]) == (1, ["navy"])
    assert wholly.stdout.splitlines()[1].split() == ["all", "2", "100.0", "100.0", "100.0", "100.0"]


def test_large_scenes_are_tiled_unless_refused(model, tmp_path):
    write_spots(tmp_path, ["blue", "red"], side=512)

    tiled, shrunk = run(model, tmp_path, "--json"), run(model, tmp_path, "--json", "--no-tile")

    assert "1 of 1 images were cut into tiles" in tiled.stderr
    assert (json.loads(tiled.stdout)["map50"], json.loads(shrunk.stdout)["map50"]) == (1, 0)


def test_a_tiff_is_scored_in_windows_as_it_is_run(model, tmp_path, monkeypatch):
    write_spots(tmp_path, ["blue", "red"], side=512)
    write_tiff(tmp_path / "images/a.tif", cv2.imread(str(tmp_path / "images/a.png"))[..., ::-1])
    (tmp_path / "images/a.png").unlink()
    monkeypatch.setattr("rsedge.runtime.large_raster._MAX_IN_MEMORY_PIXELS", 0)
    monkeypatch.setattr("rsedge.imaging.raster.MAX_WHOLE_PIXELS", 0)

    assert json.loads(run(model, tmp_path, "--json").stdout)["map50"] == 1


@pytest.mark.parametrize(
    ("names", "more", "cause"),
    [
        (["0", "1"], [], "have no name in common"),
        (["blue", "red"], ["--split", "test"], "has no 'test' split, only: val"),
        (["blue", "red"], ["--rename", "teal=blue"], "the data has no class 'teal'"),
        (["blue", "red"], ["--rename", "blue=teal"], "the model has no class 'teal'"),
        (["blue", "red"], ["--rename", "blue"], "as car=vehicle"),
    ],
)
def test_mistakes_get_one_line(model, tmp_path, names, more, cause):
    write_spots(tmp_path, names)

    result = run(model, tmp_path, *more)

    assert isinstance(result.exception, SystemExit)
    assert cause in result.stderr.splitlines()[-1]
