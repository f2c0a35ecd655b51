import json

from click.testing import CliRunner

from fixtures import dataset_writers as writers
from fixtures.dataset_writers import one_image, put
from rsedge.cli import main


def test_json_report(tmp_path):
    one_image(tmp_path, "DOTA", writers.dota() + "1 1 9 1 9 9 1 9 car 1\n")
    put(tmp_path / "images/empty.jpg")

    result = CliRunner().invoke(main, ["data", str(tmp_path), "--json"])

    assert result.exit_code == 0
    report = json.loads(result.stdout)
    assert (report["images"], report["boxes"], report["classes"]) == (2, 3, ["car", "truck"])
    assert report["boxes_by_class"] == {"car": 2, "truck": 1}
    assert report["boxes_by_size"] == {"small": 1, "medium": 2, "large": 0}
    assert (report["difficult"], report["images_without_objects"]) == (1, 1)
    assert "seed 0" in report["split_note"]


def test_every_error_is_listed_and_the_status_says_so(tmp_path):
    label_file = one_image(tmp_path, "YOLO", writers.yolo() + "0 1 2\n0 9 9 9 9\n")

    result = CliRunner().invoke(main, ["data", str(tmp_path)])

    assert result.exit_code == 1
    assert "YOLO, 1 images, 2 boxes" in result.stdout
    assert f"error: {label_file}:3: " in result.stdout
    assert f"error: {label_file}:4: " in result.stdout


def test_class_names_stay_text(tmp_path):
    one_image(tmp_path, "YOLO")
    put(tmp_path / "classes.txt", "[bold]{car}\n\x1b]0;title\x07\n")

    output = CliRunner().invoke(main, ["data", str(tmp_path)], color=True).stdout

    assert "[bold]{car}" in output
    assert "\x1b" not in output
