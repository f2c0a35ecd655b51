"""What a batch writes."""

import csv
import json
import os

import cv2
import pyogrio
import pytest
from click.testing import CliRunner

from fixtures.archives import OPTIONS, ground, large_scene, photo, points, scene, summary, survey, tree, video
from fixtures.geotags import HOVER, write_photo
from fixtures.spots import spot_model
from rsedge.cli import main
from rsedge.model.model import ObjectSizes
from rsedge.runtime import auto_size

pytestmark = pytest.mark.usefixtures("done")


def run(*words):
    result = CliRunner().invoke(main, ["run", *map(str, words)])
    assert result.exit_code == 0, result.output


def test_each_file_gets_what_run_gives_for_it_alone(batch, source, out, model, tmp_path):
    files = [video(source / "a/x.mp4"), scene(source / "a/x.tif"), *survey(source / "a/b")]

    batch()

    names = [f"{path.relative_to(source)}.jsonl" for path in files]
    assert sorted(tree(out)) == sorted([*names, "summary.json", "map.geojson"])
    for path, name in zip(files, names, strict=True):
        track = ["--track"] if path.suffix == ".mp4" else []
        run("--source", path, "--model", model, *OPTIONS, *track, "--out", tmp_path / "alone.jsonl")
        assert (out / name).read_text() == (tmp_path / "alone.jsonl").read_text().replace(f"{source}/", "")


def test_the_summary_and_the_map_have_each_object_of_each_survey_once(batch, source, out):
    video(source / "placed.mp4")
    video(source / "unplaced.mp4", subtitles=False)
    survey(source / "photos")
    scene(source / "may.tif")
    scene(source / "june.tif")

    said = batch()

    totals = summary(out)
    distinct = {name: (each["distinct"]["red"], each["on_map"]) for name, each in totals["surveys"].items()}
    assert distinct == {
        "june.tif": (4, 4),
        "may.tif": (4, 4),
        "photos/": (4, 4),
        "placed.mp4": (3, 3),
        "unplaced.mp4": (3, None),
    }
    assert totals["surveys"]["photos/"]["detections"] == {"red": 10}
    assert (totals["files"], totals["frames"], totals["distinct"]) == (7, 17, {"red": 18})
    assert [each["source"].split("/")[0] for each in points(out / "map.geojson")] == (
        ["june.tif"] * 4 + ["may.tif"] * 4 + ["photos"] * 4 + ["placed.mp4"] * 3
    )
    assert "The map has 15 points, and leaves out 1 survey without positions" in said


def test_a_folders_map_is_the_one_that_run_gives(batch, source, out, model, tmp_path):
    survey(source)

    batch("--format", "geojson")

    run("--source", source, "--model", model, *OPTIONS, "--out", tmp_path / "run.geojson")
    expected = json.loads((tmp_path / "run.geojson").read_text().replace(f"{source}/", ""))
    assert (
        json.loads((out / "photos.geojson").read_bytes()) == json.loads((out / "map.geojson").read_bytes()) == expected
    )


def test_tiffs_from_a_camera_are_photos_and_pictures_with_world_files_are_scenes(batch, source, out):
    photo(source / "1.tif", 0)
    photo(source / "2.tif", 48)
    cv2.imwrite(str(source / "map.png"), ground()[:256])
    (source / "map.pgw").write_text("0.5\n0\n0\n-0.5\n500000\n5700000\n")

    batch()

    assert {name: each["frames"] for name, each in summary(out)["surveys"].items()} == {"./": 2, "map.png": 1}


def test_each_format_goes_to_the_files_that_it_suits(batch, source, out):
    video(source / "v.mp4")
    video(source / "bare.mp4", subtitles=False)
    photo(source / "p.jpg")

    batch("--format", "CSV, .json,kml", "--format", "gpkg,html,mp4,png")

    everyones = ("csv", "json", "html")
    assert set(tree(out)) == {
        *(f"v.mp4.{suffix}" for suffix in (*everyones, "kml", "gpkg", "mp4")),
        *(f"bare.mp4.{suffix}" for suffix in (*everyones, "mp4")),
        *(f"p.jpg.{suffix}" for suffix in (*everyones, "kml", "gpkg", "png")),
        *("photos.kml", "photos.gpkg", "photos.html", "map.kml", "map.gpkg", "map.geojson", "summary.json"),
    }
    for name in "map.kml", "map.gpkg":
        assert pyogrio.read_info(out / name, layer="objects")["features"] == 6


def test_zones_add_up_over_the_surveys(batch, source, out):
    video(source / "a.mp4")
    survey(source / "b")

    batch("--zone", "west=0,0,128,0,128,192,0,192", "--zone", "empty=0,0,9,0,9,9", "--line", "gate=0,0,9,9")

    assert summary(out)["zones"] == {"west": {"distinct": {"red": 4}}, "empty": {"distinct": {}}}
    assert summary(out)["lines"] == {"gate": {"forward": {}, "backward": {}}}


def test_without_tracking_nothing_is_called_distinct(batch, source, out):
    video(source / "a.mp4")
    survey(source / "b")

    batch("--no-track")

    assert (summary(out)["distinct"], summary(out)["detections"]) == (None, {"red": 28})
    assert len(points(out / "map.geojson")) == 10
    assert "Leave out --no-track" in batch("--no-track", "--format", "kml", status=1)


@pytest.mark.parametrize(
    "name", ["=1+1 [*]?.jpg", "-é 草\n\x1b[31m'\".JPG", "a.b/season/x..jpg", os.fsdecode(b"\xe9/\xff.jpg")]
)
def test_any_name_will_do(batch, source, out, name):
    photo(source / name)

    said = batch("--format", "csv")

    with (out / f"{name}.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["source"].lstrip("'") for row in rows] == [os.fsencode(name).decode(errors="replace")] * 3
    assert len(points(out / "map.geojson")) == 3
    assert "\x1b" not in said


def test_a_bad_file_is_named_and_costs_only_itself(batch, source, out):
    good = survey(source / "photos")
    (source / "photos/empty.jpg").touch()
    (source / "text.mp4").write_text("no video")
    (source / "cut.tif").write_bytes(scene(source / "whole.tif").read_bytes()[:3000])
    (source / "link.mp4").symlink_to("nowhere")
    os.mkfifo(source / "pipe.mp4")
    photo(source / f"{'n' * 250}.jpg")
    (source / "phone.heic").touch()

    said = batch(status=1)

    bad = {"photos/empty.jpg", "text.mp4", "cut.tif", "link.mp4", "pipe.mp4", f"{'n' * 250}.jpg"}
    assert set(summary(out)["failed"]) == {*bad, "other formats"}
    assert all(name in said for name in [*bad, "phone.heic"])
    assert summary(out)["distinct"] == {"red": 8}
    assert len(tree(out)) == len(good) + 3


def test_what_can_be_read_of_a_damaged_file_is_kept_and_it_is_named_each_time(batch, source, out, done):
    cut = survey(source)[1]
    cut.write_bytes(cut.read_bytes()[:-4000])

    for _ in range(2):
        assert "1 not read in full:\n  DJI_1.JPG" in batch(status=1)

    assert len(done) == 4
    assert json.loads((out / "DJI_1.JPG.jsonl").read_bytes())["damaged"]


def test_warnings_are_filed_under_their_own_survey(batch, source, out):
    photo(source / "fine.jpg")
    (source / "a").mkdir()
    write_photo(source / "a/level.jpg", ground()[:192], {name: HOVER[name] for name in ("lat", "lon")})

    batch()

    surveys = summary(out)["surveys"]
    assert surveys["./"]["warnings"] == []
    assert surveys["a/"]["warnings"][0].startswith("No positions for a/level.jpg")


def test_results_links_and_thumbnails_inside_the_source_are_not_read(batch, source):
    photo(source / "b/p.jpg")
    photo(source / "b/@eaDir/p.jpg")
    photo(source / "b/._p.jpg")
    (source / "a").symlink_to("b")
    (source / "b/loop").symlink_to("..")

    for out in "results", "results", "b/others":
        batch("--format", "jpg", out=source / out)
        assert set(tree(source / out)) == {"b/p.jpg.jpg", "map.geojson", "summary.json"}


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--format", "shp"], "There is no --format 'shp'"),
        (["--classes", "boat"], "no class 'boat'"),
        (["--takeoff", "3"], "Give that with --dem"),
        (["--device", "tpu"], "There is no device"),
    ],
)
def test_a_wrong_setting_is_one_error_and_loses_nothing(batch, source, out, more, message):
    survey(source)
    batch()
    before = tree(out)

    said = batch(*more, status=1)

    assert said.count(message) == 1
    assert tree(out) == before


def test_the_results_need_a_folder_of_their_own(batch, source, out, tmp_path):
    assert "There is no image or video" in batch(status=1)
    assert not out.exists()
    photo(source / "p.jpg")
    assert "among the sources" in batch(out=source, status=1)
    batch()
    photo(tmp_path / "other/p.jpg")
    assert f"holds the results of {source}" in batch(source=tmp_path / "other", status=1)


def test_a_large_scene_is_shared_out_at_one_layout_and_gives_what_run_gives(
    batch, source, out, done, tmp_path, monkeypatch
):
    sized = spot_model(object_sizes=ObjectSizes((8, 8, 8), 16))
    (model := tmp_path / "sized.onnx").write_bytes(sized.content)
    path, choices = large_scene(source / "ortho.tif"), []

    def survey_once(framing, hw, *details):
        choices.append(hw)
        return max(hw)

    monkeypatch.setattr(auto_size, "survey", survey_once)
    options = "--imgsz", "auto", "--no-tta", "--classes", "red", "--conf", "0.3"

    batch(*options, model=model)

    assert len(choices) == 1
    assert len([task for task in done if task.part is not None]) > 5
    run("--source", path, "--model", model, *OPTIONS, *options, "--out", tmp_path / "run.jsonl")
    assert (out / "ortho.tif.jsonl").read_text() == (tmp_path / "run.jsonl").read_text().replace(f"{source}/", "")
    assert len(points(out / "map.geojson")) >= 32
    assert not list(out.glob(".rsedge/parts/*"))


def test_a_scene_with_several_passes_stays_on_one_worker_and_gives_what_run_gives(batch, source, out, done, tmp_path):
    (model := tmp_path / "spots.onnx").write_bytes(spot_model().content)
    path = large_scene(source / "ortho.tif")

    batch("--tta", model=model)

    assert not [task for task in done if task.part is not None]
    run("--source", path, "--model", model, *OPTIONS, "--tta", "--out", tmp_path / "run.jsonl")
    assert (out / "ortho.tif.jsonl").read_text() == (tmp_path / "run.jsonl").read_text().replace(f"{source}/", "")
    assert len(points(out / "map.geojson")) > 16
