import numpy as np
import pytest
import rasterio

from fixtures.geotags import (
    HOVER,
    expected_lat_lon,
    frame_of,
    metres_between,
    positions,
    subtitles,
    write_photo,
    write_subtitles,
)
from fixtures.tiffs import write_tiff
from rsedge import Pose
from rsedge.errors import InputError
from rsedge.geo.locator import Locator
from rsedge.geo.pose import Camera
from rsedge.imaging.raster import GeoTiff

HW, POINT = (300, 400), (310, 40)
BLACK = np.zeros((*HW, 3), np.uint8)


def locate(locator, source, **frame):
    lat_lon = positions(locator, frame_of(source, **frame), POINT)
    return None if lat_lon is None else lat_lon[0]


def locate_in_tiff(tmp_path, **profile):
    raster = GeoTiff(write_tiff(tmp_path / "a.tif", BLACK, **profile))
    return locate(Locator(), raster.path, pixels=raster, still=True)


@pytest.fixture
def video(tmp_path):
    (tmp_path / "DJI_0001.MP4").touch()
    return tmp_path / "DJI_0001.MP4"


# Each expected position follows from the projection's definition, with no library.
@pytest.mark.parametrize(
    ("crs", "x", "y", "expected"),
    [
        ("EPSG:32631", 500_000, 0.9996 * 4_984_944.378, (45, 3)),  # the meridian's arc to 45 degrees
        ("EPSG:32721", 500_000, 1e7 - 0.9996 * 4_984_944.378, (-45, -57)),
        ("EPSG:3857", -6378137 * np.pi / 2, 6378137 * np.arcsinh(1), (45, -90)),
        ("EPSG:4326", 149.5, -20.25, (-20.25, 149.5)),
        ("EPSG:4326", 190, 10, (10, -170)),
    ],
)
@pytest.mark.parametrize("turn", [0, 30])
def test_a_geotiff_is_located_by_its_transform(tmp_path, crs, x, y, expected, turn):
    pixel = 2e-5 if crs == "EPSG:4326" else 2
    cos, sin = pixel * np.cos(np.radians(turn)), pixel * np.sin(np.radians(turn))
    column, row = POINT
    transform = rasterio.Affine(cos, sin, x - column * cos - row * sin, sin, -cos, y - column * sin + row * cos)

    assert metres_between(locate_in_tiff(tmp_path, crs=crs, transform=transform), expected) < 0.01


def test_a_tiff_with_no_tie_to_the_earth_has_no_positions(tmp_path, caplog):
    transform = rasterio.Affine(1, 0, 100, 0, -1, 100)

    assert locate_in_tiff(tmp_path) is None
    assert locate_in_tiff(tmp_path, transform=transform) is None
    assert locate_in_tiff(tmp_path, crs="EPSG:32631") is None
    assert locate_in_tiff(tmp_path, transform=transform, crs='LOCAL_CS["site",UNIT["metre",1]]') is None
    assert "no known tie to WGS 84" in caplog.text


def test_a_photo_is_located_by_its_tags_and_options_replace_them(tmp_path):
    photo = write_photo(tmp_path / "a.jpg", BLACK, HOVER)

    by_tags = locate(Locator(), photo, still=True)
    by_options = locate(Locator(camera=Camera(height=30, fov=50)), photo, still=True)

    assert metres_between(by_tags, expected_lat_lon(POINT, HW, **HOVER, fov=71.59)) < 0.05
    assert metres_between(by_options, expected_lat_lon(POINT, HW, **HOVER | {"height": 30}, fov=50)) < 0.05


def test_what_photos_lack_is_named_once(tmp_path, caplog):
    locator = Locator()

    for name in ("a.jpg", "b.jpg"):
        photo = write_photo(tmp_path / name, BLACK, {"lat": 1, "lon": 2, "pitch": -90})
        assert locate(locator, photo, still=True) is None

    assert len(caplog.messages) == 1 and "Supply --height --yaw." in caplog.text


@pytest.mark.parametrize("still", [False, True])
def test_a_source_that_says_nothing_of_its_place_passes_quietly(video, caplog, still):
    for source in (video, "rtsp://camera/live", "videotestsrc ! " * 500):
        assert locate(Locator(), source, still=still) is None
    assert not caplog.messages


def test_a_video_is_located_by_the_subtitles_beside_it(video, tmp_path):
    write_subtitles(video.with_suffix(".SRT"), "gimbal", [HOVER, HOVER | {"lat": -34.4998, "yaw": 130}])
    (tmp_path / "other.mp4").touch()
    locator = Locator(camera=Camera(fov=70))

    found = locate(locator, video, time=0.5)

    assert metres_between(found, expected_lat_lon(POINT, HW, **HOVER | {"lat": -34.4999, "yaw": 120}, fov=70)) < 0.01
    assert locate(locator, tmp_path / "other.mp4") is None


@pytest.mark.parametrize(
    ("dialect", "message"),
    [
        ("no position", "no latitude and longitude"),
        ("bracketed", "Supply --height --yaw --pitch --fov."),
        ("bare gps", "--gps-order"),
        ("range", "Supply --yaw --pitch --fov."),
        ("gimbal", "give no field of view. Supply --fov."),
    ],
)
def test_what_subtitles_lack_is_an_error_if_they_were_named_and_a_warning_if_found(video, caplog, dialect, message):
    path = write_subtitles(video.with_suffix(".srt"), dialect, [HOVER])
    locator = Locator()

    with pytest.raises(InputError, match=message):
        Locator(path)
    assert locate(locator, video) is None and locate(locator, video, time=0.5) is None
    assert len(caplog.messages) == 1 and message in caplog.text


def test_frames_on_the_ground_or_past_the_subtitles_have_no_position(video, caplog):
    path = write_subtitles(video.with_name("log.srt"), "gimbal", [HOVER | {"height": 0}, HOVER])
    locator = Locator(path, Camera(fov=70))

    assert [np.isfinite(locate(locator, video, time=time)).all() for time in (0, 1, 3, 4)] == [0, 1, 0, 0]
    assert "take-off point" in caplog.messages[0] and "first at 3.0 s" in caplog.messages[1]
    assert len(caplog.messages) == 2


def test_frames_at_another_zoom_have_no_position(video, caplog):
    path = video.with_suffix(".srt")
    path.write_text(subtitles("bracketed", [HOVER] * 2).replace("len : 240", "len : 480").replace("480", "240", 1))
    locator = Locator(camera=Camera(height=50, yaw=0, pitch=-90, fov=70))

    assert [np.isfinite(locate(locator, video, time=time)).all() for time in (0, 1)] == [1, 0]
    assert "zoomed" in caplog.text


@pytest.mark.parametrize("frame", [{}, {"still": True}, {"captured_at": 1.7e9}])
def test_named_subtitles_serve_one_video_only(video, frame):
    locator = Locator(write_subtitles(video.with_name("log.srt"), "gimbal", [HOVER]), Camera(fov=70))
    if not frame:
        locate(locator, video)

    with pytest.raises(InputError, match="describes one video file"):
        locate(locator, "another", **frame)


def test_an_application_gives_each_frames_pose():
    locator = Locator(lambda frame: Pose(**HOVER, fov=70) if frame.time < 1 else None)

    assert metres_between(locate(locator, "camera"), expected_lat_lon(POINT, HW, **HOVER, fov=70)) < 0.01
    assert np.isnan(locate(locator, "camera", time=2)).all()


def test_a_live_source_is_not_told_to_name_subtitles_that_it_would_refuse(caplog):
    assert locate(Locator(camera=Camera(fov=70)), "rtsp://camera/live", captured_at=1.7e9) is None
    assert "autopilot's address" in caplog.text and "subtitles" not in caplog.text
