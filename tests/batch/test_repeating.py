"""A second command does what is missing or has changed, and nothing else."""

import errno
import os
import shutil
import signal
from pathlib import Path

import pytest

from fixtures.archives import DOWN, large_scene, photo, scene, summary, survey, tree, video
from fixtures.geotags import write_subtitles
from fixtures.spots import spot_model
from rsedge.batch.ledger import Ledger
from rsedge.outputs import tables
from rsedge.util import stamps

PHOTOS = {"p/DJI_0.JPG", "p/DJI_1.JPG", "p/DJI_2.JPG"}
SURVEYS = {"v.mp4", "s.tif", "p/"}


@pytest.fixture
def again(batch, source, out, done):
    """After a first batch: repeats it, and gives what that worked on."""
    video(source / "v.mp4")
    scene(source / "s.tif")
    survey(source / "p")
    batch()

    def repeat(*more, **options):
        done.clear()
        repeat.said = batch(*more, **options)
        return {task.item.title for task in done}

    return repeat


@pytest.fixture
def clean(batch, tmp_path):
    def results(*more):
        batch(*more, out=tmp_path / "clean")
        return tree(tmp_path / "clean")

    return results


def test_with_nothing_changed_nothing_is_done_or_touched(again, source, out, model, tmp_path):
    before = {name: (out / name).stat().st_mtime_ns for name in tree(out)}
    moved = source.rename(tmp_path / "mounted elsewhere")

    assert again("--workers", "1", source=moved, model=shutil.copy(model, tmp_path / "copy.onnx")) == set()

    assert {name: (out / name).stat().st_mtime_ns for name in tree(out)} == before
    assert "5 of 5 files done, 5 of them earlier" in again.said


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda source, out: (out / "v.mp4.jsonl").unlink(), {"v.mp4"}),
        (lambda source, out: (out / "p/DJI_1.JPG.jsonl").write_bytes(b""), {"p/DJI_1.JPG"}),
        (lambda source, out: (out / "map.geojson").unlink(), set()),
        (lambda source, out: shutil.rmtree(out / ".rsedge"), PHOTOS | SURVEYS),
        (lambda source, out: shutil.rmtree(out / ".rsedge/objects"), SURVEYS),
        (lambda source, out: [path.write_bytes(b"?") for path in out.glob(".rsedge/records/*")], PHOTOS | SURVEYS),
        (lambda source, out: scene(source / "s.tif", seed=1), {"s.tif"}),
        (lambda source, out: write_subtitles(source / "v.SRT", "gimbal", [DOWN | {"lat": 5}] * 2), {"v.mp4"}),
        (lambda source, out: (source / "v.SRT").unlink(), {"v.mp4"}),
        (lambda source, out: photo(source / "p/DJI_3.JPG", 88), {"p/DJI_3.JPG", "p/"}),
    ],
)
def test_only_what_a_change_touches_is_done(again, clean, source, out, change, expected):
    change(source, out)

    assert again() == expected
    assert tree(out) == clean()


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        (["--conf", "0.6"], PHOTOS | SURVEYS),
        (["--height", "50", "--format", "csv"], PHOTOS | SURVEYS),
        (["--zone", "a=0,0,99,0,99,99"], SURVEYS),
    ],
)
def test_other_settings_leave_no_earlier_result(again, clean, out, more, expected):
    assert again(*more) == expected
    assert tree(out) == clean(*more)


def test_a_model_is_known_by_its_content(again, tmp_path, model):
    path = Path(shutil.copy(model, tmp_path / "mine.onnx"))
    assert again(model=path) == set()
    path.write_bytes(spot_model(gain=0.9).content)
    assert again(model=path) == PHOTOS | SURVEYS


def test_another_format_is_added_to_those_that_are_there(again, out):
    assert again("--format", "mp4") == {"v.mp4"}
    assert again("--format", "jsonl,mp4") == set()
    assert {"v.mp4.jsonl", "v.mp4.mp4"} <= set(tree(out))


def test_a_file_that_has_gone_keeps_its_results_and_leaves_the_totals(again, source, out):
    before = tree(out)
    away = (source / "v.mp4").rename(source / ".away")

    assert again() == set()
    assert "no longer in the source" in again.said and "v.mp4" in again.said
    assert tree(out)["v.mp4.jsonl"] == before["v.mp4.jsonl"]
    assert set(summary(out)["surveys"]) == SURVEYS - {"v.mp4"}

    away.rename(source / "v.mp4")
    assert again() == set()
    assert tree(out) == before


def test_a_failed_file_is_tried_again_and_keeps_its_earlier_results(again, source, out):
    (source / "p/DJI_1.JPG").write_bytes(b"spoilt")

    assert again(status=1) == {"p/DJI_1.JPG", "p/"}
    assert again(status=1) == {"p/DJI_1.JPG"}
    assert "earlier results of p/DJI_1.JPG are kept" in again.said
    assert "p/DJI_1.JPG.jsonl" in tree(out)


def test_the_users_own_files_are_never_replaced_unasked(again, out):
    (out / "v.mp4.jsonl").write_text("corrected")
    (out / "s.tif.csv").write_text("mine")

    assert again() == set()
    assert "v.mp4.jsonl has been changed" in again.said
    assert again("--conf", "0.6", "--format", "jsonl,csv", status=1) == PHOTOS | {"p/"}
    assert (tree(out)["v.mp4.jsonl"], tree(out)["s.tif.csv"]) == (b"corrected", b"mine")
    assert again("--conf", "0.6", "--format", "jsonl,csv", "--overwrite") == {"v.mp4", "s.tif"}

    (out / "summary.json").write_text("mine")
    assert again(status=1) == set()
    assert "--overwrite" in again.said


def test_results_are_recognised_where_their_stamps_are_lost(again, monkeypatch):
    monkeypatch.setattr(stamps, "_load", lambda path: b"")
    assert again("--conf", "0.6") == PHOTOS | SURVEYS


def test_a_second_command_is_refused_while_the_first_works(again, source, out):
    with Ledger(out, source) as first:
        assert again("--conf", "0.6", status=1) == set()
        assert first.scratch.is_dir()
    assert "Another run is writing" in again.said


def test_a_full_disk_ends_the_batch_with_one_error_and_loses_nothing(again, clean, out, monkeypatch):
    before = tree(out)
    with monkeypatch.context() as patch:
        patch.setattr(tables, "DurableFile", lambda path, real=tables.DurableFile: real(Path("/dev/full")))
        again("--conf", "0.6", status=1)

    assert again.said.count(os.strerror(errno.ENOSPC)) == 1
    assert tree(out) == before
    again("--conf", "0.6")
    assert tree(out) == clean("--conf", "0.6")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("step", range(5))
def test_dying_at_any_step_of_putting_a_file_away_leaves_no_stale_result(
    batch, source, out, done, clean, monkeypatch, step
):
    scene(source / "s.tif")
    batch()
    steps = iter(range(99))

    def dying(real):
        def call(path, *arguments, **options):
            if ({path.parent.name, path.name} & {"objects", "records", "s.tif.jsonl"}) and next(steps) == step:
                raise Killed
            return real(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Path, "unlink", dying(Path.unlink))
        patch.setattr(Path, "replace", dying(Path.replace))
        batch("--classes", "green")

    batch("--classes", "green")
    assert tree(out) == clean("--classes", "green")


def test_ctrl_c_keeps_the_finished_parts_of_a_large_scene(batch, source, out, done, clean, monkeypatch):
    large_scene(source / "ortho.tif")
    store_part = Ledger.store_part

    def interrupted(ledger, key, part, content):
        store_part(ledger, key, part, content)
        if part == 2:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "store_part", interrupted)
        assert "Repeat the command" in batch("--workers", "1", status=130)
    assert summary(out)["complete"] is False
    first_scratch = done[0].scratch

    batch()

    repeated = [task for task in done if task.scratch != first_scratch]
    assert all(task.layout for task in repeated)
    assert min(task.part for task in repeated if task.part is not None) == 3
    assert tree(out) == clean()
