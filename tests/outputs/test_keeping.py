"""`rsedge run` destroys nothing that it cannot make again."""

import json
import shutil
import socket

import pytest
from click.testing import CliRunner

from fixtures.clips import read_video
from fixtures.servers import Camera, free_port
from rsedge import RsedgeError, Runtime
from rsedge.app.job import Job
from rsedge.cli import main
from rsedge.sources import open_source
from tests.export import spots
from tests.outputs.runs import parsed, run


def test_a_second_flight_keeps_the_first(desk):
    address = f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    outs = "--out=a.jsonl", "--out=videos/"

    with Camera(f"{address}?pkt_size=1316", "mpegts"):
        _, second = (run("--source", address, "--max-frames", frames, *outs) for frames in "53")

    assert [len(parsed((desk / name).read_text())) for name in ("a.jsonl", "a-2.jsonl")] == [5, 3]
    assert [len(read_video(desk / "videos" / name)) for name in ("stream.mp4", "stream-2.mp4")] == [5, 3]
    assert "this run writes a-2.jsonl, videos/stream-2.mp4" in second.stderr


@pytest.mark.parametrize(("out", "precious"), [("card1/", "card1/1.png"), ("truth.json", "truth.json")])
def test_an_original_is_replaced_only_when_asked(desk, out, precious):
    spots.write_images(desk / "card1", range(1, 2))
    spots.write_images(desk / "card2", range(3))
    (desk / "truth.json").write_text(json.dumps({"images": [], "annotations": []}))
    before = {path: path.read_bytes() for path in desk.rglob("*.*")}

    refused = run("--source", "card2", "--out", out)

    assert refused.exit_code == 1 and f"{precious} is there already" in refused.stderr
    assert {path: path.read_bytes() for path in desk.rglob("*.*")} == before
    assert run("--source", "card2", "--out", out, "--overwrite").exit_code == 0
    assert (desk / precious).read_bytes() != before[desk / precious]


def test_no_picture_of_the_last_run_stays_among_the_new(desk):
    spots.write_images(desk / "card", range(3))
    run("--source", "card", "--out", "out/")
    (desk / "card/1.png").write_bytes(b"damaged")

    run("--source", "card", "--out", "out/")

    assert sorted(path.name for path in (desk / "out").iterdir()) == ["0.png", "2.png"]


@pytest.mark.parametrize(
    ("target", "removed"), [("out/a.jsonl", "out"), ("out/a.json", "out"), ("out/", "out"), ("a.csv", "a.csv")]
)
def test_results_that_are_removed_during_a_run_are_an_error(desk, target, removed):
    def remove(what, done, total):
        if done == 1:
            shutil.rmtree(removed) if (desk / removed).is_dir() else (desk / removed).unlink()

    job = Job(open_source(spots.write_images(desk / "card", range(3))), [target])

    with Runtime("spots.onnx", device="cpu") as runtime, pytest.raises(RsedgeError, match="was removed"):
        job.run(runtime, report=remove)


def test_an_export_replaces_only_its_own_files(desk):
    def export(*words):
        return CliRunner().invoke(main, ["export", "--model=spots.onnx", "--device=cpu", *words])

    (desk / "trained.onnx").write_text("a week of training")

    assert [export("--out=a.onnx").exit_code for _ in range(2)] == [0, 0]
    assert "trained.onnx is there already" in export("--out=trained.onnx").stderr
    assert (desk / "trained.onnx").read_text() == "a week of training"
    assert export("--out=trained.onnx", "--overwrite").exit_code == 0
