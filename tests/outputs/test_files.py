import os
import threading
from contextlib import closing

import av
import cv2
import pytest

from fixtures.clips import read_video, stamp_of, stamped, write_numbered
from fixtures.servers import wait_until
from rsedge.errors import InputError, RsedgeError
from rsedge.outputs.background import BackgroundWriter
from rsedge.outputs.durable import DurableFile
from rsedge.outputs.targets import plan_files, target_for
from rsedge.outputs.video import VideoOutput
from rsedge.sources import open_source
from tests.outputs.results import result_with, write_all


def planned(names, source, **options):
    return plan_files([target_for(name, source) for name in names], source, **options)[1]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for name in "a.jpg", "b.png":
        cv2.imwrite(f"photos/{name}", stamped(1))
    write_numbered(tmp_path / "clip.mp4", 3)
    return tmp_path


def test_video_is_h264_with_every_frame_at_its_own_time(tmp_path):
    times = [0, 0.04, 0.05, 1.5, 1.54]
    results = [result_with(index=n, time=time, pixels=stamped(n)) for n, time in enumerate(times)]

    write_all(VideoOutput(tmp_path / "a.mp4"), results)

    frames = read_video(tmp_path / "a.mp4")
    assert [time for time, _ in frames] == pytest.approx(times)
    assert [stamp_of(image) for _, image in frames] == list(range(5))
    with av.open(str(tmp_path / "a.mp4")) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt, stream.frames) == ("h264", "yuv420p", 5)


def test_stills_of_any_size_and_then_a_video_follow_one_another(tmp_path):
    stills = [result_with(hw=hw, source=f"{hw}.jpg", still=True) for hw in ((97, 161), (300, 50))]

    write_all(VideoOutput(tmp_path / "a.mp4", 25), [*stills, result_with(index=0), result_with(index=1)])

    frames = read_video(tmp_path / "a.mp4")
    assert [time for time, _ in frames] == pytest.approx([0, 0.5, 1, 1.04])
    assert {image.shape for _, image in frames} == {(96, 160, 3)}


def test_a_folder_mirrors_the_source_and_keeps_namesakes_apart(here):
    cv2.imwrite("photos/a.bmp", stamped(1))
    cv2.imwrite("photos/c.bmp", stamped(1))
    source = open_source("**")
    [folder] = planned(["out"], source)

    write_all(folder, (result_with(source=each.source, still=each.still, time=each.time) for each in source))

    written = sorted(str(path.relative_to(here / "out")) for path in (here / "out").rglob("*.*"))
    assert written == ["clip.mp4", "photos/a.bmp.jpg", "photos/a.jpg", "photos/b.png", "photos/c.jpg"]
    assert len(read_video(here / "out" / "clip.mp4")) == 3


@pytest.mark.parametrize(
    ("source", "targets", "message"),
    [
        ("clip.mp4", ["./photos/../clip.mp4"], "would overwrite"),
        ("clip.mp4", ["soft.mp4"], "would overwrite"),
        ("clip.mp4", ["hard.jsonl"], "would overwrite"),
        ("clip.mp4", ["."], "would overwrite"),
        ("photos", ["photos"], "would overwrite"),
        ("photos/a.jpg", ["photos/a.jpg"], "would overwrite"),
        ("clip.mp4", ["a.csv", "./a.csv"], "written twice"),
        ("clip.mp4", ["out/", "out/clip.mp4"], "written twice"),
        ("clip.mp4", ["a.jpg"], "holds one picture"),
        ("clip.mp4", ["a.avi"], "no known suffix"),
        ("clip.mp4", ["clip.mp4/a.csv"], "is a file"),
    ],
)
def test_a_harmful_target_is_refused(here, source, targets, message):
    (here / "soft.mp4").symlink_to("clip.mp4")
    os.link("clip.mp4", "hard.jsonl")

    with pytest.raises(InputError, match=message):
        planned(targets, open_source(source))


def test_an_earlier_output_is_kept_until_there_is_a_result(here):
    names = ["a.jsonl", "a.CSV", "a.json", "a.geojson", "a.mp4", "a.png"]
    for name in names:
        (here / name).write_text("yesterday")

    for output in planned(names, open_source("photos/a.jpg"), overwrite=True):
        output.close()

    assert [(here / name).read_text() for name in names] == ["yesterday"] * len(names)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.mp4"])
def test_a_full_disk_is_an_error_that_names_the_file(here, name):
    (here / name).symlink_to("/dev/full")
    [output] = planned([name], open_source("clip.mp4"))

    with pytest.raises(RsedgeError, match=f"Cannot write {name}: No space left"):
        write_all(BackgroundWriter(output, 2, lambda: None), (result_with(index=n) for n in range(100)))


def test_writing_overlaps_the_caller_within_a_bound_and_loses_nothing():
    class Slow:
        def __init__(self):
            self.may_write, self.written = threading.Event(), []

        def write(self, result):
            if self.written:
                self.may_write.wait()
            self.written.append(result)

        def close(self):
            self.written.append("closed")

    slow = Slow()
    background = BackgroundWriter(slow, 2, lambda: None)
    for result in "first", 0, 1:
        background.write(result)
    third = threading.Thread(target=background.write, args=(2,))
    third.start()
    third.join(0.1)
    assert third.is_alive()

    slow.may_write.set()
    third.join()
    background.close()
    assert slow.written == ["first", 0, 1, 2, "closed"]


def test_what_was_written_reaches_the_disk_without_another_write(tmp_path, monkeypatch):
    synced_sizes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced_sizes.append(os.fstat(descriptor).st_size))

    with closing(DurableFile(tmp_path / "a.jsonl")) as file:
        file.write(b"1234567\n")
        wait_until(lambda: 8 in synced_sizes)
