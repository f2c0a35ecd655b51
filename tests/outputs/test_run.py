import gc
import json
import tracemalloc

import cv2
import numpy as np
import pytest

from fixtures.clips import read_video, write_video
from fixtures.tiffs import write_tiff
from rsedge import Runtime
from rsedge.app.job import Job
from rsedge.app.summary import Summary
from rsedge.sources import open_source
from rsedge.survey.tally import Tally
from tests.export import spots
from tests.outputs.runs import FRAMES, IMAGE, OBJECTS, parsed, run


def objects_in(record):
    return sorted([found["class_id"], *found["box"]] for found in record["detections"])


def test_one_run_fills_every_kind_of_file(desk):
    outs = "a.jsonl", "a.csv", "a.json", "new/a.mp4", "folder", "-"

    result = run("--source", "clip.mp4", "--track", *(f"--out={out}" for out in outs))

    records = parsed((desk / "a.jsonl").read_text())
    assert result.exit_code == 0
    assert parsed(result.stdout) == records
    assert [objects_in(record) for record in records] == [sorted(OBJECTS)] * FRAMES
    assert len({found["track"] for found in records[-1]["detections"]}) == 12
    assert len((desk / "a.csv").read_text().splitlines()) == 1 + 12 * FRAMES
    assert len(json.loads((desk / "a.json").read_text())["annotations"]) == 12 * FRAMES
    assert len(read_video(desk / "new/a.mp4")) == len(read_video(desk / "folder/clip.mp4")) == FRAMES
    for line in "12 frames in", "a second", "144 detections: ", "12 distinct tracked objects: ":
        assert line in result.stderr


def test_the_summary_keeps_a_class_that_is_named_by_a_number_apart_from_its_count():
    assert "2,403 distinct tracked objects: 0 (2,000), 1 (403)" in Summary(tally=Tally({"1": 403, "0": 2000})).lines()


def test_classes_and_max_frames_narrow_what_goes_to_stdout(desk):
    result = run("--source", "clip.mp4", "--classes", "green", "--max-frames", "3")

    assert [objects_in(record) for record in parsed(result.stdout)] == [sorted(o for o in OBJECTS if o[0] == 1)] * 3


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_every_rotation_tag_gives_the_same_upright_boxes(desk, rotation):
    write_video(desk / "turned.mp4", [np.rot90(IMAGE, -rotation // 90)], rotation=rotation, options={"crf": "5"})

    [record] = parsed(run("--source", "turned.mp4").stdout)

    assert (record["width"], record["height"], objects_in(record)) == (96, 64, sorted(OBJECTS))


def test_one_unreadable_image_is_named_the_rest_are_done_and_the_status_shows_it(desk):
    spots.write_images(desk / "Vol d'été", range(3))
    (desk / "Vol d'été" / "1\x1b[2J.JPG").write_bytes(b"\xff\xd8")

    result = run("--source", "Vol d'été", "--out", "résultats 1")

    assert result.exit_code == 1
    assert sorted(path.name for path in (desk / "résultats 1").iterdir()) == ["0.png", "1.png", "2.png"]
    assert "1 input could not be read in full:\n  Vol d'été/1\\x1b[2J.JPG" in result.stderr


def test_a_tiff_that_fails_only_when_its_pixels_are_read_does_not_stop_the_rest(desk):
    path = write_tiff(spots.write_images(desk / "card", range(3)) / "0a.tif", np.tile(IMAGE, (2, 2, 1)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    result = run("--source", "card")

    assert [record["source"] for record in parsed(result.stdout)] == ["card/0.png", "card/1.png", "card/2.png"]
    assert result.exit_code == 1
    assert "1 input could not be read in full:\n  card/0a.tif is not a whole TIFF" in result.stderr
    assert run("--source", "card/0a.tif").stderr.splitlines()[-1].startswith("Error: card/0a.tif")


def test_a_second_run_replaces_the_files_of_the_first(desk):
    outs = [f"--out=new/{name}" for name in ("a.jsonl", "a.csv", "a.json", "a.mp4", "folder")]
    assert run("--source", "clip.mp4", *outs).exit_code == 0

    assert run("--source", "clip.mp4", "--max-frames", "2", *outs).exit_code == 0

    assert len(parsed((desk / "new/a.jsonl").read_text())) == 2
    assert len((desk / "new/a.csv").read_text().splitlines()) == 1 + 12 * 2
    assert len(json.loads((desk / "new/a.json").read_text())["images"]) == 2
    assert len(read_video(desk / "new/a.mp4")) == len(read_video(desk / "new/folder/clip.mp4")) == 2


def test_a_truncated_video_gives_its_frames_and_a_failing_status(desk):
    path = write_video(desk / "cut.mkv", (spots.scene(seed)[0] for seed in range(40)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    result = run("--source", "cut.mkv")

    assert result.exit_code == 1
    assert f"cut.mkv is cut short: it ends after {len(parsed(result.stdout))} frames" in result.stderr


def test_the_summary_tells_of_tiles_and_cut_lists(desk):
    cv2.imwrite("large.png", np.tile(IMAGE, (5, 4, 1)))

    result = run("--source", "large.png", "--max-detections", "5", "--out", "a.JPG")

    assert cv2.imread("a.JPG").shape == (320, 384, 3)
    assert "Cut 1 picture into" in result.stderr
    assert "The list was cut in 1 frame" in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        ["--source", "missing.mp4"],
        ["--source", "broken.jpg"],
        ["--source", "clip.mp4", "--out", "no-positions.geojson"],
        ["--source", "clip.mp4", "--classes", "purple"],
        ["--source", "clip.mp4", "--out", "clip.mp4"],
        ["--source", "clip.mp4", "--out", "udp://127.0.0.1"],
        ["--source", "clip.mp4", "--serve", "localhost:http"],
        ["--source", "clip.mp4", "--telemetry", "broken.jpg"],
    ],
    ids=" ".join,
)
def test_a_run_that_fails_to_start_says_why_and_keeps_the_earlier_files(desk, words):
    earlier = [desk / name for name in ("a.jsonl", "a.mp4", "a.json", "broken.jpg")]
    for path in earlier:
        path.write_text("yesterday")

    result = run("--out=a.jsonl", "--out=a.mp4", "--out=a.json", "--overwrite", *words)

    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert [path.read_text() for path in earlier] == ["yesterday"] * 4


def test_memory_does_not_grow_with_the_frames(desk):
    """Python's and numpy's share, on a short run. benchmarks/live.py watches the whole process for longer."""
    sizes = {}

    def measure(what, done, total):
        if done in (50, 200):
            gc.collect()
            sizes[done] = tracemalloc.get_traced_memory()[0]

    write_video(
        desk / "long.mp4", (spots.scene(number // 10)[0] for number in range(220)), options={"preset": "ultrafast"}
    )
    with Runtime("spots.onnx", device="cpu") as runtime, open_source("long.mp4") as source:
        job = Job(source, ["a.jsonl", "a.csv", "a.json"])
        runtime.detect(IMAGE)
        tracemalloc.start()
        try:
            job.run(runtime, track=True, report=measure)
        finally:
            tracemalloc.stop()

    assert sizes[200] - sizes[50] < 150 * 400  # one frame's result, were it kept, is over 1,000 bytes
