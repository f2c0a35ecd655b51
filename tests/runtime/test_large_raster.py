import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fixtures.tiffs import create_tiff, write_tiff
from rsedge.backends.host_pipeline import HostPipeline
from rsedge.backends.runner import Predictions
from rsedge.imaging.raster import GeoTiff
from rsedge.ops.tiling import tiled_layout
from rsedge.runtime import large_raster
from rsedge.runtime.large_raster import detect_raster
from rsedge.structures.layout import whole_layout
from rsedge.structures.suppression import Suppression
from tests.ops.painted import BlobBackend, BlobRunner, paint

INPUT_HW = (160, 160)


@pytest.fixture(autouse=True)
def small_rasters_go_through_windows(monkeypatch):
    monkeypatch.setattr(large_raster, "_MAX_IN_MEMORY_PIXELS", 0)


def detect(path, backend=None, layout_of=tiled_layout, suppression=None, **options):
    raster = GeoTiff(path)
    return detect_raster(
        raster, layout_of(raster.hw, INPUT_HW), backend or BlobBackend(), suppression or Suppression(), **options
    )


@pytest.mark.parametrize("side", [4, 26, 30, 70, 110, 130, 500])
def test_an_object_swept_across_the_windows_is_always_one_box(tmp_path, side):
    for corner in range(98, 530, 43):
        box = (corner, corner // 4, corner + side, corner // 4 + side)

        found = detect(write_tiff(tmp_path / "a.tif", paint((660, 1100), [box])))

        assert len(found) == 1, box
        assert found.boxes[0] == pytest.approx(box, abs=0 if side < 20 else 7)


def test_rows_of_parked_cars_are_each_found_once(tmp_path):
    cars = [(x, y, x + 9, y + 20) for y in range(5, 500, 67) for x in range(3, 690, 9)]

    found = detect(write_tiff(tmp_path / "a.tif", paint((520, 700), cars)))

    assert sorted(map(tuple, found.boxes.tolist())) == sorted(cars)
    assert (np.diff(found.scores) <= 0).all()
    assert not found.truncated


def test_the_limit_on_detections_grows_with_the_views_and_a_cut_is_flagged(tmp_path):
    path = write_tiff(tmp_path / "a.tif", paint((300, 300), [(x, 5, x + 10, 15) for x in range(5, 290, 20)]))

    found = detect(path, suppression=Suppression(max_detections=1))

    assert len(found) == len(tiled_layout((300, 300), INPUT_HW).views) and found.truncated


class Jittering(BlobRunner):
    """Like a network, it gives several candidates of two classes for each object, and others in each view."""

    def run(self, image):
        boxes, scores = (np.repeat(each, 4, axis=1) for each in super().run(image))
        rng = np.random.default_rng(int((image == 255).sum()))
        boxes, scores = boxes + rng.uniform(-4, 4, boxes.shape), scores * rng.uniform(0.3, 1, (1, scores.size, 2))
        return Predictions(boxes.astype(np.float32), scores.astype(np.float32))


@pytest.mark.parametrize("rule", [{}, {"method": "hard", "class_agnostic": True}, {"min_score": 0.001}])
def test_windows_are_merged_exactly_as_the_tiles_of_an_array_are(tmp_path, rule):
    image = paint((700, 500), [(x, y, x + 14, y + 16) for y in range(9, 670, 23) for x in range(9, 470, 41)])
    layout, backend = tiled_layout((700, 500), INPUT_HW), HostPipeline(Jittering())
    layout = replace(layout, views=layout.views[:-1])  # GDAL shrinks with another filter

    found = detect(write_tiff(tmp_path / "a.tif", image[..., ::-1]), backend, lambda *_: layout, Suppression(**rule))

    [expected] = backend.detect([image], layout, Suppression(**rule))
    assert len(found) == len(expected) > 300
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
    np.testing.assert_allclose(np.sort(found.boxes, axis=0), np.sort(expected.boxes, axis=0), atol=1e-3)


def test_an_untiled_raster_is_one_view(tmp_path):
    backend, box = BlobBackend(), (400, 100, 600, 300)

    found = detect(write_tiff(tmp_path / "a.tif", paint((400, 800), [box])), backend, whole_layout)

    assert len(backend.layouts) == 1
    assert found.boxes.tolist() == [pytest.approx(box, abs=3)]


def test_windows_without_data_are_skipped_and_the_rest_share_few_layouts(tmp_path):
    image = np.zeros((1000, 1000, 3), np.uint8)
    image[:100] = paint((100, 1000), [(500, 20, 510, 30)])
    backend, progress = BlobBackend(), []

    found = detect(write_tiff(tmp_path / "a.tif", image, nodata=0), backend, report=lambda *at: progress.append(at))

    views = tiled_layout((1000, 1000), INPUT_HW).views
    assert found.boxes.tolist() == [[500, 20, 510, 30]]
    assert len(backend.layouts) == sum(view.source[1] < 100 for view in views) == 8 + 2 + 1
    assert len(set(backend.layouts)) == 3 + 2 + 1
    assert progress[-1] == ("Tiles", len(views), len(views))


def test_a_small_raster_gives_what_its_array_gives(tmp_path, monkeypatch):
    monkeypatch.undo()
    image = paint((333, 517), [(120, 100, 170, 140), (300, 20, 310, 31)])

    found = detect(write_tiff(tmp_path / "a.tif", image[..., ::-1]))

    expected = BlobBackend().detect([image], tiled_layout((333, 517), INPUT_HW))[0]
    assert len(found) == 2 and np.array_equal(found.boxes, expected.boxes)


PEAK_MEMORY = """
import re, sys
from pathlib import Path
from rsedge.imaging import raster
from rsedge.ops.tiling import tiled_layout
from rsedge.runtime.large_raster import detect_raster
from rsedge.structures.suppression import Suppression
from tests.ops.painted import BlobBackend

raster._CACHE_BYTES = 8 * 2**20  # so that both files are many times the cache
scene = raster.GeoTiff(Path(sys.argv[1]))
found = detect_raster(scene, tiled_layout(scene.hw, (640, 640)), BlobBackend(), Suppression())
print(len(found), re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_does_not_depend_on_the_rasters_size(tmp_path):
    peaks_mb = []
    for side in (4200, 11_000):  # 53 and 363 MB of pixels
        path = tmp_path / f"{side}.tif"
        with create_tiff(path, (side, side), tiled=True, sparse_ok=True) as file:
            file.write(np.full((3, 20, 20), 255, np.uint8), window=((side - 40, side - 20),) * 2)
        command = [sys.executable, "-c", PEAK_MEMORY, path]
        count, peak_kb = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).split()
        assert count == "1"
        peaks_mb.append(int(peak_kb) / 1024)

    assert peaks_mb[1] < peaks_mb[0] + 40


def test_a_window_larger_than_the_cache_is_shrunk_as_one_that_fits(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(900, 800, 3), dtype=np.uint8)
    raster = GeoTiff(write_tiff(tmp_path / "noise.tif", pixels))
    in_one = raster.read((30, 50, 760, 840), (210, 190))

    monkeypatch.setattr("rsedge.imaging.raster._CACHE_BYTES", 2**19)

    np.testing.assert_array_equal(raster.read((30, 50, 760, 840), (210, 190)), in_one)
