import shutil

import av
import cv2
import numpy as np
import pytest

from fixtures.clips import add_video, encode, stamp_of, stamped, write_numbered, write_video
from fixtures.servers import klv_packet
from rsedge.errors import InputError
from rsedge.sources import decoding, open_source
from rsedge.structures.pixels import Yuv420

CONTAINERS = {
    "a.mp4": {"container_options": {"movflags": "faststart"}},
    "a.mkv": {},
    "a.ts": {},
    "a.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
}


def noisy(count):
    """Frames of about equal size on disk, so that half of the file is about half of the frames."""
    noise = np.random.default_rng(0).integers(0, 255, (count, 24, 160, 3), np.uint8)
    return [np.vstack([stamped(number, (72, 160)), noise[number]]) for number in range(count)]


@pytest.mark.parametrize(("name", "settings"), [*CONTAINERS.items(), ("a.h264", {})])
def test_a_file_gives_every_frame_in_order_and_each_stays_valid(tmp_path, name, settings):
    source = open_source(write_numbered(tmp_path / name, 30, **settings))

    frames = list(source)

    assert [stamp_of(frame.image) for frame in frames] == [frame.index for frame in frames] == list(range(30))
    assert frames[0].time == 0
    assert np.all(np.diff([frame.time for frame in frames]) > 0)
    assert isinstance(frames[0].pixels, Yuv420)
    assert (source.live, source.dropped, source.problems) == (False, 0, [])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_variable_frame_rate_keeps_its_times(tmp_path, name):
    times_ms = [0, 40, 50, 300, 333, 1200, 1240]
    source = open_source(write_numbered(tmp_path / name, len(times_ms), times_ms=times_ms))

    assert [1000 * frame.time for frame in source] == pytest.approx(times_ms, abs=0.01)
    assert source.problems == []


def test_time_runs_on_through_joined_recordings(tmp_path):
    part = write_numbered(tmp_path / "part.ts", 10).read_bytes()
    (tmp_path / "joined.ts").write_bytes(2 * part)

    source = open_source(tmp_path / "joined.ts")

    times = [frame.time for frame in source]

    assert source.problems == []
    assert times == pytest.approx([0.04 * index for index in range(20)], abs=0.002)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv444p"])
def test_every_rotation_tag_gives_the_upright_picture(tmp_path, rotation, pix_fmt):
    upright = stamped(0x5A5A5)
    stored = np.rot90(upright, -rotation // 90)  # the tag turns anticlockwise
    path = write_video(tmp_path / "a.mp4", [stored] * 3, rotation=rotation, pix_fmt=pix_fmt)

    for frame in open_source(path):
        assert (frame.height, frame.width) == upright.shape[:2]
        assert np.abs(frame.image.astype(int) - upright).mean() < 2


@pytest.mark.parametrize(
    ("codec", "pix_fmt", "hw"),
    [
        ("libx264", "yuv420p", (50, 70)),
        ("libx264", "yuv420p10le", (48, 64)),
        ("libx264", "yuv422p", (48, 64)),
        ("libx264", "yuv444p", (49, 65)),
        ("mjpeg", "yuvj420p", (49, 65)),
        ("mjpeg", "yuvj422p", (48, 64)),
        ("png", "rgb24", (48, 64)),
    ],
)
def test_colours_survive_every_pixel_format(tmp_path, codec, pix_fmt, hw):
    orange = np.full((*hw, 3), (20, 130, 230), np.uint8)

    [frame] = open_source(write_video(tmp_path / "a.mov", [orange], codec=codec, pix_fmt=pix_fmt))

    assert frame.image.shape == orange.shape
    assert np.abs(frame.image.astype(int) - orange).max() <= 4


def test_a_data_stream_before_the_video_is_passed_over(tmp_path):
    with av.open(str(tmp_path / "a.ts"), "w") as container:
        klv = container.add_data_stream("klv")
        video = add_video(container, (96, 160))
        container.start_encoding()
        for number in range(10):
            container.mux([klv_packet(klv, 40 * number), *encode(video, stamped(number), 40 * number)])
        container.mux(video.encode(None))

    source = open_source(tmp_path / "a.ts")

    assert [stamp_of(frame.image) for frame in source] == list(range(10))
    assert source.problems == []


@pytest.mark.parametrize(("name", "count"), [("aphill_short.ts", 48), ("car-park.mp4", 849)])
def test_real_footage_is_read_whole(real_data, name, count):
    source = open_source(real_data / "video" / name)

    assert sum(1 for _ in source) == count
    assert source.problems == []


@pytest.mark.parametrize(("name", "settings"), CONTAINERS.items())
def test_a_truncated_file_gives_what_it_has_and_says_so(tmp_path, name, settings):
    path = write_video(tmp_path / name, noisy(60), **settings)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10 | 1])
    source = open_source(path)

    numbers = [stamp_of(frame.image) for frame in source]

    assert numbers[:20] == list(range(20))
    assert len(numbers) < 50
    [problem] = source.problems
    assert f"{name} is cut short: it ends after {len(numbers)} frames" in problem


def test_damage_in_the_middle_is_reported_and_the_rest_is_read(tmp_path):
    path = write_video(tmp_path / "a.mp4", noisy(60), options={"g": "10"})
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 6000] = bytes(6000)
    path.write_bytes(content)
    source = open_source(path)

    assert stamp_of(list(source)[-1].image) == 59
    assert "is damaged" in source.problems[0]


@pytest.mark.parametrize("kept_of_index", [-5000, 0, 110, 330, 550])
def test_an_mp4_that_cannot_be_decoded_without_its_index_is_called_cut_short(tmp_path, kept_of_index):
    content = write_video(tmp_path / "a.mp4", noisy(20)).read_bytes()
    (tmp_path / "a.mp4").write_bytes(content[: content.rindex(b"moov") + kept_of_index])

    with pytest.raises(InputError, match="cut short: the index"):
        open_source(tmp_path / "a.mp4")


def record(path, codec="libx264", with_sound=False):
    """An MP4 copied from a stream, as `ffmpeg -c copy` records one: the video keeps its parameter sets."""
    options = {"preset": "ultrafast", "x265-params": "log-level=none:pools=none"}
    stream = write_video(path.with_suffix(".ts"), noisy(30), codec=codec, options=options, rate=50)
    with av.open(str(stream)) as source, av.open(str(path), "w") as copy:
        video = copy.add_stream_from_template(source.streams.video[0])
        sound = copy.add_stream("aac", rate=8000) if with_sound else None
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = video
                copy.mux(packet)
        if sound:
            noise = np.random.default_rng(0).random((2, 8000), np.float32)
            frame = av.AudioFrame.from_ndarray(noise, format="fltp", layout="stereo")
            frame.sample_rate, frame.pts = 8000, 0
            copy.mux([*sound.encode(frame), *sound.encode(None)])
    return path.read_bytes()


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("cut", ["in the frames", "before the size is filled in", "in the index"])
def test_a_recorded_stream_gives_its_frames_without_its_index(tmp_path, codec, cut):
    content = bytearray(record(tmp_path / "a.mp4", codec))
    if cut == "before the size is filled in":
        content[content.index(b"mdat") - 4 : content.index(b"mdat")] = bytes(4)
    end = content.rindex(b"moov") + 200 if cut == "in the index" else len(content) * 2 // 3
    (tmp_path / "a.mp4").write_bytes(content[:end])
    source = open_source(tmp_path / "a.mp4")

    numbers = [stamp_of(frame.image) for frame in source]

    assert numbers[:12] == list(range(12)) and numbers == sorted(numbers)
    assert (len(numbers) == 30) == (cut == "in the index")
    [problem] = source.problems
    assert f"cut short: it ends after {len(numbers)} frames" in problem


def test_frames_are_not_guessed_at_between_sound(tmp_path):
    content = record(tmp_path / "a.mp4", with_sound=True)
    (tmp_path / "a.mp4").write_bytes(content[: len(content) * 2 // 3])

    with pytest.raises(InputError, match="cut short: the index"):
        open_source(tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["a.avi", "a.wmv", "a.h264"])
def test_reordered_frames_keep_their_pace_where_the_file_has_no_times_for_them(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream("libx264", rate=50, width=160, height=96, options={"bf": "3"})
        for number in range(30):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(stamped(number), format="bgr24")))
        container.mux(stream.encode(None))

    times = [frame.time for frame in open_source(tmp_path / name)]

    assert times == pytest.approx([number / 50 for number in range(30)], abs=0.002)


def test_what_ffmpeg_would_misread_is_refused(tmp_path):
    (tmp_path / "list.txt").write_text("photos/a.jpg\n" * 200)
    (tmp_path / "raw.dng").write_bytes(cv2.imencode(".tif", stamped(1))[1])
    write_numbered(tmp_path / "a.mp4", 1, container_options={"brand": "heic"}).rename(tmp_path / "tiled.heic")

    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="not a video or an image"):
            open_source(path)


@pytest.mark.parametrize("content", [b"", b"not a video\n" * 100])
def test_other_content_is_refused_by_name(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)

    with pytest.raises(InputError, match=r"a\.mp4 is not a video"):
        open_source(tmp_path / "a.mp4")


def test_frames_past_the_pixel_limit_are_refused_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_FRAME_PIXELS", 10_000)

    with pytest.raises(InputError, match="160x96, past the limit of 10,000 pixels"):
        open_source(write_numbered(tmp_path / "a.mp4", 2))


@pytest.mark.parametrize("name", ["Vol d'été 1.MP4", "a ! b.mp4", "udp:5000.mp4", "[1] 100%d.mp4", "me@home.mp4", "0"])
def test_a_file_name_is_only_a_name(tmp_path, monkeypatch, name):
    shutil.move(write_numbered(tmp_path / "plain.mp4", 3), tmp_path / name)
    monkeypatch.chdir(tmp_path)

    assert [frame.source for frame in open_source(name)] == [name] * 3


def test_tags_that_are_not_utf8_are_no_obstacle(tmp_path):
    path = write_numbered(tmp_path / "a.mp4", 3)
    content = path.read_bytes()
    assert b"Lavf" in content and b"VideoHandler" in content  # a tag of the file's, and one of the stream's
    path.write_bytes(content.replace(b"Lavf", b"L\xe4\xfff").replace(b"VideoHandler", b"Vid\xe9oHandler"))

    with open_source(path) as source:
        assert [stamp_of(frame.image) for frame in source] == [0, 1, 2]


@pytest.mark.parametrize("interlaced", [True, False])
def test_only_interlaced_frames_lose_their_combing(tmp_path, interlaced):
    combed = np.zeros((96, 160, 3), np.uint8)
    combed[32:64:2, 40:70] = combed[33:64:2, 80:110] = 255  # one object, which moved between the fields
    options = {"crf": "5"} | ({"flags": "+ildct"} if interlaced else {})

    frames = list(open_source(write_video(tmp_path / "a.mp4", [combed] * 3, options=options)))

    assert len(frames) == 3
    for frame in frames:
        brightness = frame.image[32:62, 40:70].mean(), frame.image[32:62, 80:110].mean()
        assert brightness == pytest.approx((255, 0) if interlaced else (128, 128), abs=6)
