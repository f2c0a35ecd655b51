import pytest
from click.testing import CliRunner

from fixtures.clips import read_video, write_video
from rsedge.cli import main
from rsedge.outputs.targets import target_of_source
from tests.outputs.runs import FRAMES, IMAGE, parsed, run


def test_each_source_has_its_own_tracker_and_outputs(desk):
    write_video(desk / "short.mp4", [IMAGE] * 8, options={"crf": "5"})

    result = run("--source=clip.mp4", "--source=short.mp4", "--track", "--out=a.jsonl", "--out=out/", "--out=-")

    first, second = (parsed((desk / f"a.{number}.jsonl").read_text()) for number in (1, 2))
    assert (result.exit_code, len(first), len(second)) == (0, FRAMES, 8)
    for records in first, second:
        assert sorted(found["track"] for found in records[-1]["detections"]) == list(range(1, 13))
    assert sorted(parsed(result.stdout), key=lambda record: record["source"]) == first + second
    assert len(read_video(desk / "out/2/short.mp4")) == 8
    assert "Source 2, short.mp4\n  8 frames in" in result.stderr


@pytest.mark.parametrize("dead", ["/dev/video987", "broken.jpg"], ids=["at the start", "later"])
def test_a_dead_source_does_not_stop_the_others(desk, dead):
    (desk / "broken.jpg").write_text("nothing")

    result = run("--source", dead, "--source=clip.mp4", "--out=a.jsonl")

    assert len(parsed((desk / "a.2.jsonl").read_text())) == FRAMES and not (desk / "a.1.jsonl").exists()
    assert result.exit_code == 1 and f"Source 1, {dead}\n  Failed: " in result.stderr


def test_one_sources_output_may_not_be_anothers_input(desk):
    (desk / "a.1.mp4").write_bytes((desk / "clip.mp4").read_bytes())

    assert "which this run reads" in run("--source=clip.mp4", "--source=a.1.mp4", "--out=a.mp4", "--overwrite").stderr


@pytest.mark.parametrize(
    ("target", "second"),
    [
        ("udp://10.0.0.1:5600?ttl=2", "udp://10.0.0.1:5602?ttl=2"),
        ("rtsp://host:8554/drone?a=1", "rtsp://host:8554/drone-2?a=1"),
        ("mqtt://host/finds", "mqtt://host/finds"),
        ("maps/a.geojson", "maps/a.2.geojson"),
    ],
)
def test_the_second_sources_targets(target, second):
    assert target_of_source(target, 1) == second


@pytest.mark.parametrize(
    "words",
    [
        "run --source clip.mp4 --model spots.onnx --model=spots.onnx",
        "run --source clip.mp4 --classes red --classes green",
        "run --source clip.mp4 --source clip.mp4 --fov 1 --fov 2 --fov 3",
        "eval --data a --data b",
        "export --calib a --int8 --calib b",
        "bench --source a --source b",
    ],
)
def test_no_repeated_option_is_dropped(desk, words):
    result = CliRunner().invoke(main, words.split())

    assert result.exit_code == 2 and "times. Give it once" in result.stderr
