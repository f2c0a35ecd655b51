from types import SimpleNamespace

import numpy as np
import pyproj
import pytest
import rasterio
from scipy.optimize import brentq

from fixtures.geotags import (
    HOVER,
    WGS84,
    expected_lat_lon,
    frame_of,
    metres_between,
    positions,
    subtitles,
    write_photo,
)
from fixtures.tiffs import write_tiff
from rsedge import Pose
from rsedge.errors import InputError
from rsedge.geo.locator import Locator
from rsedge.geo.pose import Camera

HW, POINTS = (300, 400), [(20, 60), (200, 150), (390, 290)]
BELOW = 300.0  # the ground's elevation under the camera
HOME = WGS84.fwd(HOVER["lon"], HOVER["lat"], 270, 100)[1::-1]  # on the slope, 20 m lower


def east_north(lat, lon):
    bearing, _, distance = WGS84.inv(np.full_like(lon, HOVER["lon"]), np.full_like(lat, HOVER["lat"]), lon, lat)
    return distance * np.sin(np.radians(bearing)), distance * np.cos(np.radians(bearing))


def slope(east, north):
    return BELOW + 0.2 * east - 0.1 * north


def ridge(east, north):
    return BELOW + 50 * np.exp(-(((east - 45) / 12) ** 2))


def write_dem(path, ground=slope, crs="EPSG:32721", unit=None, **profile):
    project = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    (x, y), cell = project.transform(HOVER["lon"], HOVER["lat"]), 2e-5 if crs == "EPSG:4326" else 2
    rows, columns = np.mgrid[:300, :300] + 0.5
    lon, lat = project.transform(x + (columns - 150) * cell, y - (rows - 150) * cell, direction="INVERSE")
    values = ground(*east_north(lat, lon)).astype(np.float32) / (0.3048 if unit else 1)
    write_tiff(
        path, values, crs=crs, transform=rasterio.Affine(cell, 0, x - 150 * cell, 0, -cell, y + 150 * cell), **profile
    )
    if unit:
        with rasterio.open(path, "r+") as file:
            file.units = [unit]
    return path


def expected(point, ground, altitude):
    """The flat-ground position at the first drop for which the ground is really that far down."""

    def at(drop):
        return expected_lat_lon(point, HW, **HOVER | {"height": drop}, fov=70)

    def clearance(drop):
        return altitude - drop - ground(*east_north(*at(drop)))

    beyond = next(drop for drop in range(1, 400) if clearance(drop) < 0)
    return at(brentq(clearance, beyond - 1, beyond))


def worst_m(found, ground=slope, altitude=BELOW + 80):
    return max(
        metres_between(each, expected(point, ground, altitude)) for each, point in zip(found, POINTS, strict=True)
    )


@pytest.mark.parametrize("ground", [slope, ridge])
@pytest.mark.parametrize("form", [{}, {"crs": "EPSG:4326"}, {"unit": "ft"}])
def test_rays_meet_the_terrain_where_an_independent_calculation_does(tmp_path, ground, form):
    locator = Locator(lambda frame: Pose(**HOVER, fov=70), dem=write_dem(tmp_path / "a.tif", ground, **form))

    assert worst_m(positions(locator, frame_of("camera"), *POINTS), ground) < (0.02 if ground is slope else 0.3)


@pytest.mark.parametrize(
    ("recorded", "camera", "altitude", "said"),
    [
        (BELOW + 60, {}, BELOW + 60, "take-off was at 280.0 m"),
        (2000, {}, BELOW + 80, "taken to be at 300.0 m"),
        (BELOW + 60, {"takeoff": 290.0}, BELOW + 70, ""),
        (2000, {"takeoff": HOME}, BELOW + 60, ""),
        (BELOW + 60, {"height": 50}, BELOW + 50, ""),
    ],
)
def test_a_height_above_take_off_is_tied_to_the_terrain(tmp_path, caplog, recorded, camera, altitude, said):
    caplog.set_level("INFO")
    photo = write_photo(tmp_path / "a.jpg", np.zeros((*HW, 3), np.uint8), HOVER, AbsoluteAltitude=recorded)
    locator = Locator(camera=Camera(fov=70, **camera), dem=write_dem(tmp_path / "a.tif"))

    assert worst_m(positions(locator, frame_of(photo, still=True), *POINTS), altitude=altitude) < 0.05
    assert said in caplog.text and bool(said) == bool(caplog.text)


def test_the_home_point_in_subtitles_is_the_take_off_and_the_flight_may_go_below_it(tmp_path):
    uphill = WGS84.fwd(HOVER["lon"], HOVER["lat"], 90, 250)
    text = subtitles("gimbal", [HOVER | {"height": -10}]).replace("12.5, 41.9", f"{uphill[0]:.7f}, {uphill[1]:.7f}")
    (tmp_path / "a.srt").write_text(text, encoding="utf-8")
    locator = Locator(tmp_path / "a.srt", Camera(fov=70), write_dem(tmp_path / "a.tif"))

    assert worst_m(positions(locator, frame_of("a.mp4"), *POINTS), altitude=BELOW + 40) < 0.05


def test_a_log_with_only_an_altitude_needs_no_height(tmp_path):
    fields = {name: value for name, value in HOVER.items() if name != "height"} | {"altitude": BELOW + 80, "fov": 70}
    log = SimpleNamespace(description="The poses", fields_at=lambda frame: fields, close=lambda: None)

    assert worst_m(positions(Locator(log, dem=write_dem(tmp_path / "a.tif")), frame_of("a.ts"), *POINTS)) < 0.05


def test_no_position_is_given_in_a_void_or_off_the_model(tmp_path, caplog):
    dem = write_dem(tmp_path / "a.tif", lambda east, north: np.where(east > 60, -9999, BELOW), nodata=-9999)
    locator = Locator(lambda frame: Pose(**HOVER | {"lat": HOVER["lat"] + frame.time}, fov=70), dem=dem)

    assert np.isfinite(positions(locator, frame_of("camera"), *POINTS)[:, 0]).tolist() == [False, False, True]
    assert np.isnan(positions(locator, frame_of("camera", time=1), *POINTS)).all()
    assert "no elevation below the camera" in caplog.text


def test_what_is_no_terrain_model_is_refused(tmp_path):
    plain = write_tiff(tmp_path / "plain.tif", np.zeros((4, 4), np.float32))
    for dem, message in (plain, "no georeference"), (write_dem(tmp_path / "a.tif", crs="EPSG:2263"), "feet or metres"):
        with pytest.raises(InputError, match=message):
            Locator(dem=dem)
    with pytest.raises(InputError, match="--takeoff is outside"):
        Locator(camera=Camera(takeoff=(0, 0)), dem=write_dem(tmp_path / "b.tif"))
