import cv2
import numpy as np
import pyproj
import pytest
import rasterio
from rasterio.control import GroundControlPoint

from fixtures.geotags import metres_between, positions
from fixtures.tiffs import UTM_31N, write_tiff
from rsedge.geo.locator import Locator
from rsedge.sources import open_source

BLACK, POINT = np.zeros((48, 64, 3), np.uint8), (50, 10)
UTM = "EPSG:32634"
WORLD = "0.2\n0\n0\n-0.2\n500000.1\n1099999.9\n"
PRJ = pyproj.CRS(UTM).to_wkt("WKT1_ESRI")
CORNERS = [(0, 0), (64, 0), (0, 48), (64, 48)]


def on_map(x, y, bend=0.0):
    return 500_000 + 0.2 * x + bend * y * y, 1_100_000 - 0.2 * y


def error_m(path, bend=0.0):
    with open_source(path) as source:
        lat_lon = positions(Locator(), next(iter(source)), POINT)
    expected = pyproj.Transformer.from_crs(UTM, "EPSG:4326").transform(*on_map(*POINT, bend))
    return None if lat_lon is None else metres_between(lat_lon[0], expected)


def with_control_points(path, pixels, place=on_map):
    return write_tiff(path, BLACK, crs=UTM, gcps=[GroundControlPoint(y, x, *place(x, y)) for x, y in pixels])


@pytest.mark.parametrize(
    ("picture", "world", "text"),
    [
        ("a.tif", "a.tfw", WORLD),
        ("a.TIF", "a.TFW", "\ufeff" + WORLD.replace("\n", " \r\n\r\n")),
        ("a.tiff", "a.tiffw", WORLD.replace(".", ",")),
        ("a.jpg", "a.jgw", WORLD),
        ("a.v2.png", "a.v2.wld", WORLD),
    ],
)
def test_a_world_file_with_its_prj(tmp_path, caplog, picture, world, text):
    cv2.imwrite(str(tmp_path / picture), BLACK)
    (tmp_path / world).write_text(text, encoding="utf-8")

    assert error_m(tmp_path / picture) is None and ".prj file" in caplog.text
    (tmp_path / picture).with_suffix(".prj").write_text(PRJ)
    assert error_m(tmp_path / picture) < 0.001


def test_a_world_file_that_contradicts_the_tags_is_named(tmp_path, caplog):
    write_tiff(tmp_path / "a.tif", BLACK, crs=UTM, transform=rasterio.Affine(0.2, 0, 500_000, 0, -0.2, 1_100_000))
    (tmp_path / "a.tfw").write_text(WORLD)
    assert error_m(tmp_path / "a.tif") < 0.001 and not caplog.text

    (tmp_path / "a.tfw").write_text(WORLD.replace("500000", "500050"))
    assert error_m(tmp_path / "a.tif") < 0.001 and "contradicts" in caplog.text


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@pytest.mark.parametrize("by_points", [False, True])
def test_an_aux_xml_file_replaces_the_tags(tmp_path, name, by_points):
    write_tiff(tmp_path / "a.tif", BLACK, **UTM_31N)
    cv2.imwrite(str(tmp_path / "a.png"), BLACK)
    points = "".join('<GCP Pixel="{}" Line="{}" X="{}" Y="{}"/>'.format(*xy, *on_map(*xy)) for xy in CORNERS)
    transform = f"<SRS>{PRJ}</SRS><GeoTransform> 5e5, 0.2, 0, 1.1e6, 0, -0.2</GeoTransform>"
    content = f'<GCPList Projection="{UTM}">{points}</GCPList>' if by_points else transform
    (tmp_path / f"{name}.aux.xml").write_text(f"<PAMDataset>{content}</PAMDataset>")

    assert error_m(tmp_path / name) < 0.001


def test_control_points_give_a_plane_or_a_curved_map(tmp_path):
    grid = [(x, y) for x in (0, 32, 64) for y in (0, 24, 48)]

    assert error_m(with_control_points(tmp_path / "a.tif", CORNERS)) < 0.001
    assert error_m(with_control_points(tmp_path / "b.tif", grid, lambda x, y: on_map(x, y, 0.002)), 0.002) < 0.001


@pytest.mark.parametrize(
    ("pixels", "place", "message"),
    [
        ([(0, 0), (9, 9), (20, 20)], on_map, "in one line"),
        (CORNERS, lambda x, y: on_map(x + x * y / 99, y), "contradict"),
    ],
)
def test_control_points_that_fix_no_map_give_a_reason(tmp_path, caplog, pixels, place, message):
    assert error_m(with_control_points(tmp_path / "a.tif", pixels, place)) is None
    assert message in caplog.text


def test_a_correction_from_arcgis_is_not_ignored(tmp_path, caplog):
    write_tiff(tmp_path / "a.tif", BLACK, **UTM_31N)
    (tmp_path / "a.tif.aux.xml").write_text(
        '<PAMDataset><Metadata domain="xml:ESRI"><GeodataXform><SourceGCPs/></GeodataXform></Metadata></PAMDataset>'
    )

    assert error_m(tmp_path / "a.tif") is None and "ArcGIS" in caplog.text


@pytest.mark.parametrize(("crs", "y", "metres"), [(UTM, 1_100_000, 0.5 / 0.9996), ("EPSG:3857", 8_399_738, 0.2502)])
def test_the_resolution_is_in_metres_on_the_ground(tmp_path, crs, y, metres):
    path = write_tiff(tmp_path / "a.tif", BLACK, crs=crs, transform=rasterio.Affine(0.5, 0, 500_000, 0, -0.5, y))

    with open_source(path) as source:
        assert Locator().resolution(next(iter(source))) == pytest.approx(metres, rel=1e-3)
