import json
import socket
import zipfile

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely

from rsedge.errors import InputError
from rsedge.survey import Line, Survey, Zone, read_zones

RING = [(20, 10), (20.01, 10), (20.01, 10.01), (20, 10.01), (20, 10)]
HOLE = [(20.004, 10.004), (20.006, 10.004), (20.006, 10.006), (20.004, 10.004)]
SHAPES = {
    "Pré <1>": shapely.Polygon(RING, [HOLE]),
    "gate": shapely.LineString(RING[1::-1]),
    "pin": shapely.Point(20, 10),
}


def write_layer(path, shapes=SHAPES, crs="EPSG:4326"):
    project = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform
    projected = shapely.transform(list(shapes.values()), lambda xy: np.column_stack(project(*map(list, xy.T))))
    names = [np.array([name.rstrip() for name in shapes], object)]
    driver = {".kml": "KML", ".gpkg": "GPKG"}.get(path.suffix, "GeoJSON")
    pyogrio.raw.write(path, shapely.to_wkb(projected), names, ["Name"], geometry_type="Unknown", crs=crs, driver=driver)
    return path


def assert_as_drawn(zones):
    zone, line = zones
    assert (type(zone), zone.name, type(line), line.name, zone.on_map) == (Zone, "Pré <1>", Line, "gate", True)
    assert zone.shape.symmetric_difference(SHAPES["Pré <1>"]).area < 1e-10
    assert shapely.get_coordinates(line.shape) == pytest.approx(np.array(RING[1::-1]))


@pytest.mark.parametrize(
    ("name", "crs"), [("a.geojson", 4326), ("a.geojson", 32634), ("a.kml", 4326), ("a.gpkg", 4326), ("a.gpkg", 3857)]
)
def test_layers_as_gdal_writes_them(tmp_path, name, crs):
    assert_as_drawn(read_zones(write_layer(tmp_path / name, crs=f"EPSG:{crs}")))


@pytest.mark.parametrize("name", ["a.geojson", "a.kml"])
def test_layers_as_people_save_them(tmp_path, name):
    text = write_layer(tmp_path / name).read_text(encoding="utf-8").replace(",", ", ").replace("\n", " \r\n")
    (saved := tmp_path / name.upper()).write_text(text, encoding="utf-8-sig")

    assert_as_drawn(read_zones(saved))


def test_google_earths_kmz(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.write(write_layer(tmp_path / "a.kml"), "doc.kml")

    assert_as_drawn(read_zones(tmp_path / "a.kmz"))


def test_every_zone_gets_a_name_of_its_own_and_a_knot_is_mended(tmp_path):
    knot = shapely.Polygon([RING[index] for index in (0, 2, 1, 3)])
    path = write_layer(tmp_path / "a.geojson", {"bay": shapely.Polygon(RING), "bay ": knot, "": shapely.Polygon(HOLE)})

    assert [zone.name for zone in read_zones(path)] == ["bay", "bay (2)", "zone 3"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.geojson", '{"type": "LineString", "coordinates": [[500000, 1100000], [500010, 1100000]]}', "WGS 84"),
        ("a.geojson", '{"type": "Point", "coordinates": [20, 10]}', "no polygon and no line"),
        ("a.geojson", "[1, 2]", "not a whole map layer"),
        ("a.kml", "<kml><Placemark>", "not a whole map layer"),
        (
            "a.kml",
            "<k><Placemark><LineString><coordinates>20,1,10,2 20,3,10,4</coordinates></LineString></Placemark></k>",
            "decimal",
        ),
        ("a.gpkg", "<OGRVRTDataSource/>", "not a GeoPackage"),
        ("a.shp", "", "Save the layer"),
    ],
)
def test_what_is_no_layer_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)

    with pytest.raises(InputError, match=message):
        read_zones(tmp_path / name)


def test_an_address_in_a_layer_is_not_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        for crs in {"type": "link", "properties": {"href": address}}, {"type": "name", "properties": {"name": address}}:
            (tmp_path / "a.geojson").write_text(json.dumps({"type": "LineString", "coordinates": RING, "crs": crs}))
            with pytest.raises(InputError):
                read_zones(tmp_path / "a.geojson")
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Zone("a", [1, 2, 3, 4, 5]), "3 or more points"),
        (lambda: Zone("a", [(0, 0), (1, 1), (1, 0), (0, 1)]), "crosses itself"),
        (lambda: Line("a", [(1, 1), (1, 1)]), "no length"),
        (lambda: Line("a", [(1, 1), (1, np.nan)]), "2 or more points"),
        (lambda: Survey(zones=[Zone("a", RING)] * 2), "Two zones"),
        (lambda: Survey(min_size_m=5, max_size_m=2), "No size"),
    ],
)
def test_impossible_requests_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
