import json
import math
import resource
from dataclasses import replace

import numpy as np
import pyogrio
import pytest

from fixtures.geotags import centred_on, frame_of
from rsedge.errors import InputError, RsedgeError
from rsedge.outputs.finds import Finds
from rsedge.outputs.geojson import GeoJsonOutput
from rsedge.outputs.result import Result
from rsedge.tracking.tracker import MEMORY_FRAMES

CLASS_NAME = 'véhicule "léger"'
NOWHERE = (math.nan, math.nan)


def result(places, *, tracks=None, score=0.9, time=0.0, still=False, located=True):
    found = replace(
        centred_on(*[(20, 30)] * len(places)),
        scores=np.full(len(places), score, np.float32),
        lat_lon=np.array(places, np.float64).reshape(-1, 2) if located else None,
        track_ids=None if tracks is None else np.array(tracks, np.int64),
    )
    return Result(frame_of("flight", time=time, hw=(1, 1), still=still), found, (CLASS_NAME,))


def features(path):
    return json.loads(path.read_text())["features"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "maps" / "objects.geojson"


def test_gdal_reads_one_point_for_each_object_that_has_a_position(path, caplog):
    output = GeoJsonOutput(path)
    output.write(result([(1, 1)], still=True, located=False))
    output.write(result([(-34.5, 149.25), NOWHERE], still=True))
    output.write(result([(10, -20)], still=True))
    output.close()
    output.close()

    info = pyogrio.read_info(path)
    assert (info["features"], info["geometry_type"], info["crs"]) == (2, "Point", "EPSG:4326")
    assert pyogrio.read_bounds(path)[1][:2].T.tolist() == [[149.25, -34.5], [-20, 10]]
    assert pyogrio.raw.read(path, columns=["class"])[3][0].tolist() == [CLASS_NAME] * 2
    assert len(caplog.messages) == 1 and "leaves out 2 object" in caplog.text


def test_a_tracked_object_appears_once_where_it_was_best_seen(path):
    output = GeoJsonOutput(path)
    output.write(result([(1, 1), (9, 9)], tracks=[7, -1], score=0.5, time=1))
    output.write(result([(2, 2), (5, 5)], tracks=[7, 8], score=0.8, time=2))
    output.write(result([NOWHERE], tracks=[7], score=0.99, time=3))
    output.write(result([(4, 4)], tracks=[7], score=0.6, time=4))
    output.close()

    by_track = {feature["properties"]["track"]: feature for feature in features(path)}
    assert len(features(path)) == 2 and by_track[8]["geometry"]["coordinates"] == [5, 5]
    assert by_track[7]["geometry"]["coordinates"] == [2, 2]
    seen = {"score": 0.8, "time": 2, "first_seen": 1, "last_seen": 4, "sightings": 4}
    assert seen.items() <= by_track[7]["properties"].items()


def test_every_object_is_in_the_file_as_soon_as_it_is_confirmed(path):
    output = GeoJsonOutput(path)

    for index in range(1000):
        output.write(result([(1, 1), (2, 2)], tracks=[0, 1 + index // 10]))
        if index % 100 == 0:
            assert len(features(path)) == 2 + index // 10
    assert pyogrio.read_info(path)["features"] == 101
    output.close()

    assert sorted(feature["properties"]["track"] for feature in features(path)) == list(range(101))


def test_objects_that_have_gone_leave_memory():
    finds = Finds()

    for index in range(MEMORY_FRAMES + 4):
        list(finds.update(result([(1, 1), (2, 2)], tracks=[0, 1 + index])))

    assert [find.best["track"] for find in finds.take_ended()] == [1, 2, 3]


def test_a_place_with_no_objects_is_an_empty_collection(path):
    output = GeoJsonOutput(path)
    output.write(result([], still=True))
    output.close()

    assert pyogrio.read_info(path)["features"] == 0


def test_untracked_video_is_refused(path):
    with pytest.raises(InputError, match="Add --track"):
        GeoJsonOutput(path).write(result([(1, 1)]))


@pytest.mark.parametrize("still", [False, True])
def test_a_source_without_positions_is_an_error_that_leaves_the_earlier_file(tmp_path, still):
    (tmp_path / "a.geojson").write_text("earlier")
    output = GeoJsonOutput(tmp_path / "a.geojson")

    with pytest.raises(InputError, match=r"gave no positions.*--telemetry"):
        output.write(result([(1, 1)], still=still, located=False))
        output.close()

    output.close()
    assert (tmp_path / "a.geojson").read_text() == "earlier"


def test_a_full_disk_leaves_a_valid_file(path):
    output, limits = GeoJsonOutput(path), resource.getrlimit(resource.RLIMIT_FSIZE)
    output.write(result([(1, 1)], still=True))

    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 50, limits[1]))
    try:
        with pytest.raises(RsedgeError, match="Cannot write"):
            output.write(result([(2, 2)] * 50, still=True))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    output.close()

    assert len(features(path)) == 1
