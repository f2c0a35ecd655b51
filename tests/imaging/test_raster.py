import shutil
import socket
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import rasterio
from rasterio.enums import ColorInterp

from fixtures.tiffs import UTM_31N, create_tiff, write_tiff
from rsedge.errors import InputError
from rsedge.geo.georeference import map_view
from rsedge.imaging.bands import to_image
from rsedge.imaging.frames import Frame
from rsedge.imaging.raster import GeoTiff, is_tiff, read_tiff

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def noise(shape, dtype="uint8", high=256):
    return np.random.default_rng(0).integers(1, high, shape).astype(dtype)


@pytest.mark.parametrize(("dtype", "count"), [("uint8", 3), ("uint16", 1), ("uint16", 8), ("float32", 4)])
@pytest.mark.parametrize("bands", [None, (1,)])
def test_windows_the_whole_file_and_an_array_follow_one_rule(tmp_path, dtype, count, bands):
    array = (noise((40, 2600, count), high=120) * np.linspace(1, 2, 2600)[:, None]).astype(dtype)
    path = write_tiff(tmp_path / "a.tif", array)

    whole = read_tiff(path, bands)

    assert np.array_equal(whole, to_image(array, bands))
    assert np.array_equal(GeoTiff(path, bands).read((2000, 10, 64, 20)), whole[10:30, 2000:2064])


@pytest.mark.parametrize("marked_by", ["colorinterp", "descriptions"])
def test_bands_that_the_file_marks_are_preferred(tmp_path, marked_by):
    array = noise((8, 8, 4))
    with rasterio.open(write_tiff(tmp_path / "a.tif", array, photometric="minisblack"), "r+") as file:
        if marked_by == "descriptions":
            file.descriptions = ("Coastal", "Blue", "Green", "Red")
        else:
            file.colorinterp = [ColorInterp.undefined, ColorInterp.blue, ColorInterp.green, ColorInterp.red]

    assert np.array_equal(read_tiff(tmp_path / "a.tif"), array[..., 1:])
    assert np.array_equal(read_tiff(tmp_path / "a.tif", (1, 2, 3)), array[..., 2::-1])


def test_a_palette_is_applied(tmp_path):
    with create_tiff(tmp_path / "a.tif", (1, 2), count=1, photometric="palette") as file:
        file.write(np.array([[[0, 1]]], np.uint8))
        file.write_colormap(1, {0: (10, 20, 30), 1: (200, 0, 0)})

    assert read_tiff(tmp_path / "a.tif").tolist() == [[[30, 20, 10], [0, 0, 200]]]


@pytest.mark.parametrize(
    ("dtype", "fill", "nodata"),
    [("uint16", 65535, 65535), ("int16", -9999, -9999), ("float32", np.nan, None), ("float32", -1e30, -1e30)],
)
def test_nodata_is_black_and_takes_no_part_in_the_stretch(tmp_path, dtype, fill, nodata):
    data = noise((50, 50, 3), dtype, 2000)
    raster = GeoTiff(write_tiff(tmp_path / "a.tif", np.hstack([np.full_like(data, fill), data]), nodata=nodata))

    assert raster.read((0, 0, 50, 50)) is None
    assert np.array_equal(raster.overview(), np.hstack([np.zeros((50, 50, 3)), to_image(data)]))


@pytest.mark.parametrize("kind", ["alpha", "mask"])
def test_transparent_windows_hold_no_data(tmp_path, kind):
    array = noise((20, 40, 4))
    array[:, :20, 3] = 0
    if kind == "alpha":
        write_tiff(tmp_path / "a.tif", array, photometric="rgb", alpha="yes")
    else:
        write_tiff(tmp_path / "a.tif", array[..., :3])
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(tmp_path / "a.tif", "r+") as file:
            file.write_mask(array[..., 3] > 0)
    raster = GeoTiff(tmp_path / "a.tif")

    assert raster.read((0, 0, 20, 20)) is None
    assert np.array_equal(raster.read((20, 0, 20, 20)), array[:, 20:, 2::-1])


def test_a_fourth_eight_bit_band_of_zeros_that_is_not_alpha_hides_nothing(tmp_path):
    array = noise((20, 20, 4)) * np.array([1, 1, 1, 0], np.uint8)

    raster = GeoTiff(write_tiff(tmp_path / "a.tif", array, photometric="rgb", alpha="unspecified"))

    assert np.array_equal(raster.read((0, 0, 20, 20)), array[..., 2::-1])


def test_overviews_beside_the_raster_are_not_read(tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.full((64, 64), 50, np.uint8))
    write_tiff(tmp_path / "a.tif.ovr", np.full((32, 32), 200, np.uint8))
    with rasterio.open(path) as trusting:
        assert trusting.overviews(1) == [2]

    assert (GeoTiff(path).read((0, 0, 64, 64), (16, 16)) == 50).all()


@pytest.mark.parametrize("tag", range(1, 9))
def test_the_orientation_tag_is_obeyed_in_every_window(tmp_path, tag):
    picture = PIL.Image.fromarray(noise((30, 50, 3)))
    picture.save(tmp_path / "a.tif", tiffinfo={274: tag})
    picture.getexif()[274] = tag
    shown = np.asarray(PIL.ImageOps.exif_transpose(picture))[..., ::-1]

    raster = GeoTiff(tmp_path / "a.tif")

    assert np.array_equal(raster.overview(), shown)
    assert np.array_equal(raster.read((3, 5, 20, 10)), shown[5:15, 3:23])


@pytest.fixture
def server():
    """A loopback address, which fails the test if anything connects to it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        with rasterio.Env(GDAL_HTTP_TIMEOUT=1):
            yield f"/vsicurl/http://127.0.0.1:{listener.getsockname()[1]}/a.tif"
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_another_format_under_a_tiffs_name_is_not_opened(tmp_path, server):
    (tmp_path / "a.tif").write_text(
        '<VRTDataset rasterXSize="8" rasterYSize="8"><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        f"<SourceFilename>{server}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )

    assert not is_tiff(tmp_path / "a.tif")
    with pytest.raises(InputError, match="is not a whole TIFF"):
        read_tiff(tmp_path / "a.tif")


@pytest.mark.parametrize("domain", ["OVERVIEWS", "overviews"])
def test_overviews_that_a_tiff_says_are_elsewhere_are_not_fetched(tmp_path, server, domain):
    with create_tiff(tmp_path / "a.tif", (64, 64), **UTM_31N) as file:
        file.update_tags(ns=domain, OVERVIEW_FILE=server)

    with pytest.raises(InputError, match="names another file"):
        GeoTiff(tmp_path / "a.tif").read((0, 0, 64, 64), (8, 8))


def test_nothing_that_a_file_beside_the_raster_names_is_fetched(tmp_path, server):
    path = write_tiff(tmp_path / "a.tif", noise((64, 64)), **UTM_31N)
    (tmp_path / "a.tif.aux.xml").write_text(
        f'<PAMDataset><SRS>{server.removeprefix("/vsicurl/")}</SRS><Metadata domain="OVERVIEWS">'
        f'<MDI key="OVERVIEW_FILE">{server}</MDI></Metadata></PAMDataset>'
    )
    raster = GeoTiff(path)

    assert raster.read((0, 0, 64, 64), (8, 8)).shape == (8, 8, 3)
    with pytest.raises(InputError, match="no known tie"):
        map_view(Frame(0, 0, str(path), 64, 64, raster, still=True))
    (tmp_path / "a.tif.msk").write_text(f"<VRTDataset><SourceFilename>{server}</SourceFilename></VRTDataset>")
    with pytest.raises(InputError, match="not a mask"):
        GeoTiff(path)


def test_an_address_is_not_a_path(server):
    with pytest.raises(FileNotFoundError):
        GeoTiff(Path(server))


@pytest.mark.parametrize("name", ["zip:a!b.tif", "GTIFF_DIR:2:a.tif", "scène #1?.TIF"])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    shutil.move(write_tiff(tmp_path / "plain.tif", noise((4, 6))), tmp_path / name)
    monkeypatch.chdir(tmp_path)

    assert GeoTiff(Path(name)).hw == (4, 6)


def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path):
    content = write_tiff(tmp_path / "a.tif", noise((40, 40, 3), "uint16"), compress="lzw", **UTM_31N).read_bytes()
    rng, refused = np.random.default_rng(0), 0
    for _ in range(150):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(0, 400, 2)] = rng.integers(0, 256, 2)
        (tmp_path / "a.tif").write_bytes(damaged.tobytes())
        try:
            GeoTiff(tmp_path / "a.tif").read((0, 0, 1, 1))
        except InputError as error:
            refused += 1
            assert "a.tif" in str(error) and "\n" not in str(error)

    assert refused > 10


def test_a_file_cut_short_is_an_error_and_not_black(tmp_path):
    path = write_tiff(tmp_path / "a.tif", noise((200, 200, 3)))
    path.write_bytes(path.read_bytes()[:60_000])

    with pytest.raises(InputError, match="not a whole TIFF"):
        read_tiff(path)


@pytest.mark.parametrize(
    ("hw", "profile", "message"),
    [
        ((300_000, 300_000), {"tiled": True, "blockxsize": 4096, "blockysize": 4096}, "over the limit"),
        ((20_000, 20_000), {"tiled": True}, "held whole"),
        ((20_000, 20_000), {"tiled": True, "blockxsize": 16384, "blockysize": 16384}, "too large to read in parts"),
        ((4, 4), {"dtype": "complex64"}, "complex numbers"),
    ],
)
def test_files_past_the_limits_are_refused_unread(tmp_path, hw, profile, message):
    create_tiff(tmp_path / "a.tif", hw, sparse_ok=True, bigtiff="yes", **profile).close()

    with pytest.raises(InputError, match=message):
        read_tiff(tmp_path / "a.tif")


def test_a_file_whose_next_directory_is_damaged_is_refused_in_one_line(tmp_path):
    PIL.Image.fromarray(noise((8, 8, 3), "uint8")).save(path := tmp_path / "a.tif")
    content = bytearray(path.read_bytes())
    link = 10 + 12 * int.from_bytes(content[8:10], "little")
    content[link : link + 4] = (len(content) - 20).to_bytes(4, "little")
    path.write_bytes(content)

    with pytest.raises(InputError, match=r"a\.tif is not a whole TIFF"):
        GeoTiff(path)
