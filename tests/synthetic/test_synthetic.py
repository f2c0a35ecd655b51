from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from rsedge.datasets import NWPU_CLASSES, load_dataset
from rsedge.errors import InputError
from rsedge.structures.boxes import overlaps
from rsedge.synthetic import AIRPLANE, STORAGE_TANK, VEHICLE, FlyOver, render_scene, write_clip, write_dataset


def test_the_seed_decides_the_scene():
    first, again, other = (render_scene(seed, (200, 300)) for seed in (1, 1, 2))

    assert all(np.array_equal(a, b) for a, b in zip(first, again, strict=True))
    assert not np.array_equal(first.image, other.image)


@pytest.mark.parametrize(("hw", "objects"), [((97, 61), 0), ((97, 61), 3), ((640, 640), 300), ((1080, 1920), 2000)])
def test_any_size_and_count(hw, objects):
    image, boxes, class_ids = render_scene(0, hw, objects=objects)

    assert (image.shape, boxes.shape, class_ids.shape) == ((*hw, 3), (objects, 4), (objects,))
    assert ((boxes >= 0) & (boxes <= hw[::-1] * 2)).all()
    assert len(overlaps(boxes, boxes, 0.4).iou) == objects  # each with itself only


def test_too_many_objects_are_refused():
    with pytest.raises(InputError, match="do not fit"):
        render_scene(0, (64, 64), objects=1000)


@pytest.mark.parametrize("class_id", [VEHICLE, STORAGE_TANK, AIRPLANE])
@pytest.mark.parametrize("seed", range(3))
def test_a_box_fits_the_pixels_of_its_object(class_id, seed):
    flight = FlyOver(seed, frames=1, hw=(400, 400), objects=1, car_px=24, classes=[class_id])
    world = replace(flight.world, ground=np.zeros_like(flight.world.ground))

    image, [box], [drawn], _ = world.picture(flight.shots[0])

    x, y, width, height = cv2.boundingRect((image.max(axis=2) > image.max() / 5).astype(np.uint8))
    assert drawn == class_id
    assert box == pytest.approx([x, y, x + width, y + height], abs=2)


def test_a_fly_over_passes_every_object_and_ids_stay_with_them():
    pictures = list(FlyOver(0, frames=40, hw=(180, 320), objects=60, car_px=14))

    assert set(np.concatenate([picture.track_ids for picture in pictures])) == set(range(60))
    before, after = pictures[20:22]
    _, i, j = np.intersect1d(before.track_ids, after.track_ids, return_indices=True)
    assert 1 < np.abs(before.boxes[i] - after.boxes[j]).max() < 6


def test_a_written_data_set_loads_with_the_same_boxes(tmp_path):
    dataset = load_dataset(write_dataset(tmp_path, train=2, val=1, hw=(128, 192)))

    assert (dataset.class_names, dataset.problems) == (NWPU_CLASSES, [])
    assert dataset.split("val")[0].boxes == pytest.approx(render_scene(2, (128, 192)).boxes, abs=0.01)


def test_a_written_clip_shows_its_fly_over(tmp_path):
    flight = write_clip(tmp_path / "clip.mp4", frames=5, hw=(180, 320))

    with av.open(tmp_path / "clip.mp4") as container:
        frames = list(container.decode(video=0))

    assert [frame.time for frame in frames] == pytest.approx(np.arange(5) / 30)
    assert cv2.PSNR(frames[4].to_ndarray(format="bgr24"), flight[4].image) > 28
