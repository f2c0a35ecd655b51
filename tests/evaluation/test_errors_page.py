import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

from fixtures.scoring_cases import NAMES, found, sample
from rsedge.cli import main
from rsedge.evaluation import score
from rsedge.evaluation.label_doubts import label_doubts
from tests.export import spots


@pytest.fixture
def data(tmp_path):
    """Image 23 lacks two labels, and image 27 has one of the wrong class."""
    data = spots.write_dataset(tmp_path / "data")
    lacking, wrong = data / "labels/val/23.txt", data / "labels/val/27.txt"
    lacking.write_text("".join(lacking.read_text().splitlines(keepends=True)[2:]))
    wrong.write_text(f"{1 - int(wrong.read_text()[0])}{wrong.read_text()[1:]}")
    return data


def run(*arguments):
    return CliRunner().invoke(main, ["eval", "--device", "cpu", *map(str, arguments)])


def test_the_page_shows_the_worst_pictures_first_and_keeps_names_as_text(tmp_path, data):
    model = spots.write_model(tmp_path / "m.onnx", class_names=("red", "<b id=x>"))
    arguments = "--model", model, "--data", data, "--rename", "green=<b id=x>", "--out", tmp_path / "errors.html"

    figures = json.loads(run(*arguments, "--json").stdout)

    page = (tmp_path / "errors.html").read_text()
    assert figures["errors"] == {"missed": 0, "false": 2, "confused": 1, "badly_placed": 0}
    assert re.findall(r'tabindex="0"><figcaption>(\S+) <[^>]+>([^<]+)', page) == [
        ("images/val/23.png", "2 false"),
        ("images/val/27.png", "1 confused"),
    ]
    assert "<b id=x>" not in page and "&lt;b id=x&gt;" in page
    assert len(figures["by_score"]["classes"]["red"]["recall"]) == len(figures["by_score"]["thresholds"])
    assert run(*arguments).exit_code == 0
    (tmp_path / "errors.html").write_text("my notes")
    assert "--overwrite" in run(*arguments).stderr


def test_several_models_are_compared_in_accuracy_and_speed(tmp_path, data):
    good = spots.write_model(tmp_path / "good.onnx")
    swapped = spots.write_model(tmp_path / "swapped.onnx", class_names=("green", "red"))

    table = run("--model", good, "--model", swapped, "--data", data).stdout

    rows = {cells[0]: cells[1:] for cells in (re.split(r"\s{2,}", line) for line in table.splitlines())}
    assert rows["10 images"] == [str(good), str(swapped)]
    assert float(rows["mAP50"][0]) > 90 and float(rows["mAP50"][1]) < 5
    assert all(float(ms) > 0 for ms in rows["ms an image"])


def test_label_mistakes_are_told_from_the_models():
    boxes = np.array([(30 * index, 0, 30 * index + 20, 20) for index in range(30)])
    truth = sample([*boxes[:25], boxes[0] + 0.1], [0] * 22 + [1, 1, 0, 0])
    scores = [0.8] * 22 + [0.9, 0.3, 0.95, 0.3]

    doubts = label_doubts(score([truth], [found([*boxes[:24], *boxes[26:28]], scores)], NAMES))

    assert [(doubt.kind, round(doubt.box[0] / 30)) for doubt in doubts] == [
        ("labelled twice", 0),
        ("missing label", 26),
        ("wrong class", 22),
        ("nothing there", 24),
    ]
