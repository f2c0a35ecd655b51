import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from fixtures.clips import stamp_of, stamped, write_numbered
from rsedge.errors import InputError
from rsedge.sources import open_source


@pytest.fixture
def card(tmp_path):
    folder = tmp_path / "carte [été]"
    (folder / "deeper").mkdir(parents=True)
    for number, name in enumerate(["img 2.JPG", "img 10.jpg", "img 11.png", "deeper/x.jpg"]):
        (folder / name).write_bytes(cv2.imencode(Path(name).suffix.lower(), stamped(number))[1])
    (folder / "._img 2.JPG").write_bytes(b"\x00\x05\x16\x07")
    (folder / "notes.txt").write_text("wind from the west")
    return folder


def test_a_folder_gives_its_images_in_natural_order(card):
    source = open_source(card)

    frames = list(source)

    assert [(frame.index, stamp_of(frame.image), frame.still) for frame in frames] == [(n, n, True) for n in range(3)]
    assert (source.length, source.problems) == (3, [])


@pytest.mark.parametrize(("pattern", "numbers"), [("*.jpg", [0, 1]), ("**/*.jpg", [3, 0, 1]), ("**", [3, 0, 1, 2])])
def test_a_glob_matches_suffixes_in_either_case(card, monkeypatch, pattern, numbers):
    monkeypatch.chdir(card)

    assert [stamp_of(frame.image) for frame in open_source(pattern)] == numbers


def test_videos_among_images_are_read_too(card):
    write_numbered(card / "img 5.mp4", 2)

    frames = [(frame.index, Path(frame.source).name, round(frame.time, 3)) for frame in open_source(card)]

    assert frames[:4] == [(0, "img 2.JPG", 0), (1, "img 5.mp4", 0), (2, "img 5.mp4", 0.04), (3, "img 10.jpg", 0)]


@pytest.mark.parametrize("name", ["img 3.jpg", "img 3.mp4", "img 3.tif"])
def test_an_unreadable_file_is_named_and_the_rest_are_read(card, name):
    (card / name).write_bytes(b"\xff\xd8 no more")
    source = open_source(card)

    assert [stamp_of(frame.image) for frame in source] == [0, 1, 2]
    [problem] = source.problems
    assert name in problem


def test_images_of_other_formats_are_not_left_out_silently(card, caplog):
    for name in "img 2.DNG", "img 20.HEIC", "img 21.jp2":
        (card / name).touch()

    source = open_source(card)

    assert source.length == 3 and len(source.problems) == 1
    assert "Left out 2 image(s)" in caplog.text and "img 20.HEIC" in caplog.text


@pytest.mark.parametrize(("name", "kind"), [("a.tif", ".png"), ("a.png", ".tif")])
def test_an_image_is_read_by_its_content_as_in_training(tmp_path, name, kind):
    (tmp_path / name).write_bytes(cv2.imencode(kind, stamped(5))[1])

    assert [stamp_of(frame.image) for frame in open_source(tmp_path / name)] == [5]


def test_a_name_that_is_not_utf8_becomes_valid_text(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.png")).write_bytes(cv2.imencode(".png", stamped(1))[1])

    [frame] = open_source(tmp_path)

    assert frame.source.endswith("caf\N{REPLACEMENT CHARACTER}.png")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.mp4", "no file or folder 'missing.mp4'"),
        ("wow!.mp4", "no file or folder 'wow!.mp4'"),
        ("", "no file or folder ''"),
        ("x" * 5000, "no file or folder"),
        ("*.mp4", "no image or video among the matches"),
        (".", "no image or video in"),
        ("ftp://127.0.0.1/a.mp4", "not an address that rsedge reads"),
        ("rtsp://127.0.0.1:port/a", "not a valid address"),
        ("csi://left", "names no camera"),
        ("https://127.0.0.1/a.mp4", "not an address that rsedge reads"),
        (999, "no camera /dev/video999"),
        ("/dev/video999", "no camera /dev/video999"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_wrong_source_gets_its_own_message(tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(InputError, match=message):
        open_source(source)


@pytest.mark.parametrize("ending", ["", "/*"], ids=["folder", "glob"])
def test_all_that_is_left_out_is_named(card, caplog, monkeypatch, ending):
    caplog.set_level("INFO")
    monkeypatch.chdir(card)
    (card / "labels").mkdir()
    (card / "clip.xyz").touch()

    assert open_source(f".{ending}").length == 3
    assert "Left out 1 subfolder(s) with images or videos: deeper. To read them too, give '**'" in caplog.text
    assert "such as clip.xyz, notes.txt" in caplog.text


@pytest.mark.parametrize(("name", "kind"), [("a.264", "h264"), ("a.M2T", "ts")])
def test_less_usual_videos_are_read_from_a_folder(card, tmp_path, name, kind):
    write_numbered(tmp_path / f"a.{kind}", 20).rename(card / name)

    assert [Path(frame.source).name for frame in open_source(card)][:2] == [name] * 2


def test_every_page_of_a_tiff_is_read(tmp_path):
    cv2.imwritemulti(str(tmp_path / "a.tif"), [stamped(5), stamped(6, (80, 200)), stamped(7)])
    source = open_source(tmp_path / "a.tif")

    pages = [(frame.index, Path(frame.source).name, stamp_of(frame.image)) for frame in source]

    assert pages == [(0, "a.tif", 5), (1, "a.tif#2", 6), (2, "a.tif#3", 7)]
    assert (source.length, source.problems) == (3, [])


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_an_animations_later_pictures_are_named(tmp_path, name):
    first, second = (Image.fromarray(stamped(number)) for number in (1, 2))
    first.save(tmp_path / name, save_all=True, append_images=[second])
    source = open_source(tmp_path / name)

    assert len(list(source)) == 1 and f"{name} is animated" in source.problems[0]


@pytest.mark.parametrize(
    ("change", "is_damage"),
    [
        (lambda jpeg: jpeg[:5000] + bytes(4096) + jpeg[9096:], True),
        (lambda jpeg: jpeg[:5000] + jpeg[9096:], True),
        (lambda jpeg: jpeg[:9000], True),
        (lambda jpeg: jpeg[:-2] + bytes(500) + jpeg[-2:], False),
        (lambda jpeg: jpeg + b"a trailer", False),
    ],
    ids=["zeroed", "left out", "cut", "padded", "trailer"],
)
def test_a_jpeg_with_a_hole_gives_what_it_has_and_is_named(tmp_path, capfd, change, is_damage):
    picture = np.vstack([stamped(9), np.random.default_rng(0).integers(0, 255, (200, 160, 3), np.uint8)])
    (tmp_path / "a.jpg").write_bytes(change(cv2.imencode(".jpg", picture)[1].tobytes()))
    source = open_source(tmp_path / "a.jpg")

    [frame] = source

    assert stamp_of(frame.image) == 9 and frame.damaged == is_damage
    assert ["a.jpg is damaged" in problem for problem in source.problems] == [True] * is_damage
    assert "Corrupt" not in capfd.readouterr().err
