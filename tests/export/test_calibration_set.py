import shutil
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest

from rsedge.errors import InputError
from rsedge.export.calibration_set import (
    KEPT,
    DiverseSampler,
    calibration_files,
    choose_calibration_set,
    spread_without,
)
from rsedge.imaging.letterbox import letterbox
from rsedge.ops.framing import Framing
from tests.export import spots

FRAMING = Framing(spots.INFO)


def write_fade(path, frames, hw=(64, 96)):
    """A video whose brightness tells the time."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, hw[::-1])
    for index in range(frames):
        writer.write(np.full((*hw, 3), 255 * index // frames, np.uint8))
    writer.release()
    return path


def test_the_few_unusual_pictures_outlast_many_that_are_alike():
    rng, varied = np.random.default_rng(0), DiverseSampler(6)
    for index in range(200):
        level = {10: 0, 77: 60, 150: 200, 199: 255}.get(index, 128)
        varied.offer(np.full((32, 48, 3), level, np.uint8) ^ rng.integers(0, 2, (32, 48, 3), np.uint8))

    assert len(varied.pictures) == 6
    assert {int(picture.min()) for picture in varied.pictures} == {0, 60, 128, 200, 254}


@pytest.mark.parametrize(
    ("hw", "suffix", "views"), [((90, 160), ".png", 1), ((200, 330), ".png", 16), ((200, 330), ".tif", 16)]
)
def test_pictures_are_the_runtimes_own_letterbox_or_tiles(tmp_path, hw, suffix, views):
    image = cv2.GaussianBlur(spots.scene(0, hw)[0], (0, 0), 4)
    cv2.imwrite(str(path := tmp_path / f"scene{suffix}"), image)
    layout = FRAMING.layout(hw, still=True)

    pictures = choose_calibration_set([path], FRAMING, None, hold_out=False).calibration

    assert len(pictures) == len(layout.views) >= views
    for picture, view in zip(pictures, layout.views, strict=True):
        # A TIFF is read by windows, and GDAL scales them in its own way.
        np.testing.assert_allclose(picture, letterbox(image, view, layout.input_hw), atol=8 * (suffix == ".tif"))


def test_a_video_is_sampled_from_end_to_end_and_whole_stretches_are_held_out(tmp_path):
    pictures = choose_calibration_set([write_fade(tmp_path / "flight.avi", 600)], FRAMING, None, hold_out=True)

    calibration, held_out = (np.array([p.mean() for p in group]) for group in (pictures.calibration, pictures.held_out))
    assert len(calibration) == KEPT and calibration.min() < 8 and calibration.max() > 215
    assert np.median(np.abs(held_out[:, None] - calibration).min(axis=1)) > 8


def test_memory_does_not_grow_with_the_length_of_a_video(tmp_path):
    def peak(frames):
        video = write_fade(tmp_path / f"{frames}.avi", frames)
        tracemalloc.start()
        choose_calibration_set([video], FRAMING, None, hold_out=True)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    short = peak(300)
    assert peak(1500) < 1.1 * short


@pytest.mark.parametrize("count", [2, 3, 5, 8, 9, 40])
def test_no_image_is_both_calibrated_on_and_checked_on(tmp_path, count):
    files = calibration_files(spots.write_images(tmp_path, range(count)))

    pictures = choose_calibration_set(files, FRAMING, None, hold_out=True)

    calibration, held_out = ({p.tobytes() for p in group} for group in (pictures.calibration, pictures.held_out))
    assert (
        len(calibration) >= len(held_out) > 0
        and len(calibration | held_out) == len(calibration) + len(held_out) == count
    )


def test_one_image_is_too_few(tmp_path):
    with pytest.raises(InputError, match="too few readable images"):
        choose_calibration_set(calibration_files(spots.write_images(tmp_path, range(1))), FRAMING, None, hold_out=True)


def test_a_data_set_gives_its_training_images_and_a_plain_folder_all_that_is_under_it(tmp_path, data):
    spots.write_images(tmp_path / "card [1]" / "DCIM" / "100", range(3))

    assert len(calibration_files(tmp_path / "card [1]")) == 3
    for source in (data, data / "data.yaml"):
        assert {path.parent.name for path in calibration_files(source)} == {"train"}


def test_files_of_one_size_are_each_read_once(tmp_path, monkeypatch):
    """Uncompressed tiles all have one size, and comparing each with each took minutes."""
    files, reads = [tmp_path / f"{number}.bmp" for number in range(40)], []
    for number, file in enumerate(files):
        file.write_bytes(bytes([number % 39]) * 100)
    monkeypatch.setattr(Path, "read_bytes", lambda path, read=Path.read_bytes: reads.append(path) or read(path))

    assert spread_without(files[:20], files[20:]) == files[1:20]
    assert sorted(reads) == sorted(files)


def test_copies_of_and_links_to_the_checked_images_are_left_out(tmp_path):
    checked, other = sorted(spots.write_images(tmp_path, range(2)).iterdir())
    shutil.copy(checked, tmp_path / "copy.png")
    (tmp_path / "link.png").symlink_to(checked)

    assert spread_without(sorted(tmp_path.iterdir()), [checked]) == [other]
