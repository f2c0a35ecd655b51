"""From a flight to a survey's files, through the command line."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely

from fixtures.geotags import metres_between, write_photo
from fixtures.servers import wait_until
from fixtures.tiffs import write_tiff
from rsedge import Runtime
from rsedge.outputs.geojson import GeoJsonOutput
from rsedge.outputs.layers import KmlOutput
from rsedge.outputs.totals import Totals
from rsedge.outputs.zone_drawing import LINE_COLOUR
from rsedge.survey import Line, Survey
from rsedge.survey.tally import Tally
from tests.outputs.results import result_with
from tests.survey.strip import FRAMES, MODEL, NAME, PARKED, SPEED, START, lat_lon, runtime_of

MARKS = "--zone", "west side=0,-200,160,-200,160,240,0,240", "--line", "gate=150,0,150,120"
BOX = 10, 10, 30, 30


def layer(path, name=None):
    about, _, shapes, columns = pyogrio.raw.read(path, name)
    return shapely.from_wkb(shapes), dict(zip(about["fields"], columns, strict=True))


def test_the_summary_and_the_crops_twice_in_a_row(run, strip):
    for _ in range(2):
        result = run(*strip.options, *MARKS, "--summary", "s.json", "--crops", "crops")
        assert result.exit_code == 0, result.output

    summary = json.loads(Path("s.json").read_text())
    assert (summary["frames"], summary["distinct"], summary["warnings"]) == (FRAMES, {NAME: 6}, [])
    assert summary["zones"]["west side"]["distinct"] == {NAME: 4}
    assert summary["lines"] == {"gate": {"forward": {NAME: 1}, "backward": {}}}
    assert summary["over_time"]["lines"]["gate"]["forward"] == [0, 1, 1, 1]
    assert summary["over_time"]["zones"]["west side"][-1] == pytest.approx(1, abs=0.3)
    assert "Across gate, 1 forward and 0 backward" in result.output
    crops = sorted(Path("crops").iterdir())
    assert [path.name for path in crops] == [f"00000{number}_b-blob-b-é.jpg" for number in range(1, 7)]
    assert all(cv2.imdecode(np.fromfile(path, np.uint8), 1)[16, 16, 1] > 200 for path in crops)


@pytest.mark.parametrize("name", ["a.geojson", "a.kml", "a.gpkg"])
def test_gdal_reads_each_object_once_from_every_kind_of_map(run, strip, name):
    assert run(*strip.options, "--out", name).exit_code == 0

    points, fields = layer(name, None if name == "a.geojson" else "objects")
    places = shapely.get_coordinates(points)[:, ::-1]
    assert len(points) == 6 and all(min(metres_between(lat_lon(*xy), each) for each in places) < 0.5 for xy in PARKED)
    if name != "a.kml":  # GDAL's plain KML driver shows no fields
        moving = fields["speed"].argmax()
        assert (fields["class"][0], np.count_nonzero(fields["speed"])) == (NAME, 1)
        assert [fields[key][moving] for key in ("speed", "heading", "length_m")] == pytest.approx(
            [SPEED, 90, 12], abs=1
        )
    if name != "a.geojson":
        [path], _ = layer(name, "paths")
        assert metres_between(shapely.get_coordinates(path)[-1, ::-1], lat_lon(60 + 5 * (FRAMES - 1), 30)) < 0.5


def test_a_map_without_objects_and_a_source_without_positions(run, strip):
    assert run(*strip.options, "--min-size", "50", "--out", "a.gpkg", "--out", "a.kml").exit_code == 0
    assert pyogrio.read_info("a.gpkg")["features"] == 0

    cv2.imwrite("plain.png", strip.ground)
    assert "gave no positions" in run("--source", "plain.png", "--out", "b.kml").output
    assert not Path("b.kml").exists()


def test_a_scale_without_positions_gives_sizes_and_speeds(run, strip):
    Path("bare.mp4").symlink_to(strip.video)

    run(
        "--source",
        "bare.mp4",
        "--height",
        80,
        "--pitch",
        -90,
        "--fov",
        90,
        "--min-size",
        10,
        "--track",
        "--out",
        "a.jsonl",
    )

    [found] = json.loads(Path("a.jsonl").read_text().splitlines()[-1])["detections"]
    assert (found["speed"], found["size_m"]) == (pytest.approx(SPEED, rel=0.02), [12, 6])
    assert not found.keys() & {"lat", "heading"}


def test_overlapping_photos_are_merged_by_default_on_a_map(run, strip):
    Path("card").mkdir()
    for index, (top, error) in enumerate([(160, 6), (80, -6), (0, 0)]):
        lat, lon = lat_lon(160 + error, top - 40)
        write_photo(Path(f"card/{index}.jpg"), strip.ground[top:][:240], START | {"lat": lat, "lon": lon})

    assert run("--source", "card", "--fov", 90, "--out", "a.geojson").exit_code == 0

    points, fields = layer("a.geojson")
    seen_in_all = shapely.get_coordinates(points[fields["sightings"] == 3])[0, ::-1]
    assert len(points) == 5 and metres_between(seen_in_all, lat_lon(*PARKED[2])) < 0.5
    assert run("--source", "card", "--fov", 90, "--out", "a.geojson", "--no-track").exit_code == 0
    assert len(layer("a.geojson")[0]) == 9


def test_the_zones_of_a_layer_in_overlapping_geotiffs(run, strip):
    Path("tiles").mkdir()
    for top in 0, 160:
        transform = rasterio.Affine(1e-5, 0, 20, 0, -1e-5, 10 - top * 1e-5)
        write_tiff(Path(f"tiles/{top}.tif"), strip.ground[top:][:240], crs="EPSG:4326", transform=transform)
    west = shapely.geometry.mapping(shapely.box(19, 9, 20.0016, 11))
    Path("z.geojson").write_text(json.dumps({"type": "Feature", "geometry": west, "properties": {"name": "west"}}))

    assert run("--source", "tiles", "--zones", "z.geojson", "--summary", "s.json").exit_code == 0

    summary = json.loads(Path("s.json").read_text())
    assert (summary["distinct"], summary["zones"]["west"]["distinct"]) == ({NAME: 5}, {NAME: 3})
    assert "which this run reads" in run("--source", "tiles", "--zones", "z.geojson", "--out", "z.geojson").output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--zone", "1,2,3,4,5,6"], "has no name"),
        (["--line", "a=1,2,x,4"], "2 or more points"),
        ([*MARKS, "--no-track"], "Leave out --no-track"),
        (["--summary", "s.json", "--no-track"], "Add --track"),
        (["--summary", "mine.json"], "--overwrite"),
        (["--takeoff", "12"], "--dem"),
    ],
)
def test_mistakes_get_one_message_and_cost_nothing(run, strip, options, message):
    Path("mine.json").write_text("mine")

    result = run(*strip.options, *options)

    assert result.exit_code != 0 and message in result.output
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.parametrize("on_map", [False, True])
def test_a_line_is_drawn_where_it_lies_on_the_ground(strip, on_map):
    from rsedge.geo.pose import Camera

    ends = [(-500, 0), (900, 0)]
    line = Line("a", [lat_lon(*end)[::-1] for end in ends] if on_map else ends, on_map)
    with runtime_of(Runtime, MODEL) as runtime:
        *_, last = runtime.stream(strip.video, camera=Camera(fov=90), survey=Survey(zones=[line]))

    rows = np.flatnonzero((np.abs(last.draw()[:, 310].astype(int) - LINE_COLOUR[::-1]) < 40).all(axis=1))
    assert rows.mean() == pytest.approx(4 * (FRAMES - 1), abs=1.5)


def tracked(tracks, withdrawn=()):
    columns = {"track_ids": np.array(tracks, np.int64), "lat_lon": np.ones((len(tracks), 2))}
    return replace(result_with([BOX] * len(tracks), **columns), withdrawn=withdrawn)


@pytest.mark.parametrize(
    "steps", [[([1, 2, 3], ()), ([], (1,)), ([], (3,)), ([1], ())], [([1], ()), ([], (1,)), ([2], ()), ([3], (2,))]]
)
def test_a_withdrawn_object_leaves_the_map_at_once_and_may_return(tmp_path, steps):
    output, counted = GeoJsonOutput(tmp_path / "a.geojson"), set()

    def mapped():
        return sorted(
            each["properties"]["track"] for each in json.loads((tmp_path / "a.geojson").read_text())["features"]
        )

    for tracks, withdrawn in steps:
        output.write(tracked(tracks, withdrawn))
        counted = counted - set(withdrawn) | set(tracks)
        assert mapped() == sorted(counted)
    output.close()

    assert mapped() == sorted(counted)


def test_a_file_that_is_written_whole_is_good_before_the_run_ends(tmp_path):
    output = KmlOutput(tmp_path / "a.kml")

    output.write(tracked([1, 2]))
    wait_until((tmp_path / "a.kml").exists)
    assert pyogrio.read_info(tmp_path / "a.kml")["features"] == 2
    output.write(tracked([], withdrawn=(1,)))
    output.close()

    assert pyogrio.read_info(tmp_path / "a.kml")["features"] == 1


def test_the_course_of_a_long_run_keeps_its_shape_in_few_points():
    totals, results = Totals(), [tracked([1]), tracked([1, 2, 3])]
    for second in range(4000):
        totals.add(replace(results[second >= 2000], tally=Tally({"a": second}, seconds=second)))

    course = totals.as_dict()["over_time"]
    assert course["time"] == list(range(0, 4000, 8)) and course["distinct"][-1] == 3999
    assert course["in_view"] == [1] * 250 + [3] * 250
