import csv
import json

import numpy as np
import pytest
from faster_coco_eval import COCO

from rsedge.outputs.coco import CocoOutput
from rsedge.outputs.tables import CsvOutput, JsonLinesOutput
from tests.outputs.results import result_with, write_all

BOXES = [(10.5, 20.0, 31.2, 44.8), (1, 2, 3, 4)]
TRACKED_AND_PLACED = {"track_ids": np.array([7, -1]), "lat_lon": np.array([(47.123456789, 8.5), (np.nan, np.nan)])}


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_json_lines_has_a_line_for_every_frame(tmp_path):
    write_all(JsonLinesOutput(tmp_path / "a.jsonl"), [result_with(BOXES[:1]), result_with(index=1, truncated=True)])

    common = {"source": "a.mp4", "width": 160, "height": 96}
    found = {"box": [10.5, 20.0, 31.2, 44.8], "score": 0.91, "class": "vehicle", "class_id": 1}
    assert [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()] == [
        {"frame": 0, "time": 0.0, **common, "truncated": False, "detections": [found]},
        {"frame": 1, "time": 0.04, **common, "truncated": True, "detections": []},
    ]


def test_tracks_positions_and_capture_time_appear_where_known(tmp_path):
    write_all(JsonLinesOutput(tmp_path / "a.jsonl"), [result_with(BOXES, captured_at=1.8e9, **TRACKED_AND_PLACED)])

    record = json.loads((tmp_path / "a.jsonl").read_text())
    known, unknown = record["detections"]
    assert record["captured_at"] == 1.8e9
    assert (known["track"], known["lat"], known["lon"]) == (7, 47.12345679, 8.5)
    assert unknown["track"] is None
    assert "lat" not in unknown


def test_csv_has_a_row_for_every_detection(tmp_path):
    write_all(CsvOutput(tmp_path / "a.csv"), [result_with(), result_with(BOXES, index=1, **TRACKED_AND_PLACED)])

    known, unknown = read_csv(tmp_path / "a.csv")
    assert known == {
        **{"frame": "1", "time": "0.04", "source": "a.mp4", "class": "vehicle", "class_id": "1", "score": "0.91"},
        **{"x1": "10.5", "y1": "20.0", "x2": "31.2", "y2": "44.8", "track": "7", "lat": "47.12345679", "lon": "8.5"},
        **{"truncated": "false", "captured_at": "", "damaged": ""},
        **dict.fromkeys(("length_m", "width_m", "speed", "heading", "dwell_s"), ""),
    }
    assert (unknown["track"], unknown["lat"]) == ("", "")


@pytest.mark.parametrize(
    ("name", "cell"),
    [(formula, "'" + formula) for formula in ("=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " =1")]
    + [(text, text) for text in ('a,"b"\n=1', "车辆", "a-b")],
)
def test_a_name_stays_text_in_a_spreadsheet(tmp_path, name, cell):
    write_all(CsvOutput(tmp_path / "a.csv"), [result_with(BOXES[:1], names=(name,), source=name)])

    [row] = read_csv(tmp_path / "a.csv")
    assert (row["class"], row["source"]) == (cell, cell)


@pytest.mark.parametrize("boxes", [BOXES, []])
def test_a_coco_library_reads_the_coco_file(tmp_path, boxes):
    write_all(CocoOutput(tmp_path / "a.json"), [result_with(), *(result_with(boxes, index=n) for n in (1, 2))])

    coco = COCO(str(tmp_path / "a.json"))

    assert [category["name"] for category in coco.cats.values()] == ["ship", "vehicle"]
    assert [image["file_name"] for image in coco.imgs.values()] == ["a.mp4"] * 3
    found = [(each["category_id"], each["bbox"], each["score"]) for each in coco.imgToAnns[2]]
    assert found == [(1, [10.5, 20.0, 20.7, 24.8], 0.91), (1, [1, 2, 2, 2], 0.91)][: len(boxes)]
    assert len(coco.anns) == 2 * len(boxes)
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]
