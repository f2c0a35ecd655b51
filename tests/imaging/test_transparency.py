"""Transparent pixels are nodata in any format: black, and no part of the stretch, whatever lies under them."""

import cv2
import numpy as np
import PIL.Image
import pytest
import rasterio
from rasterio.enums import ColorInterp

from fixtures.tiffs import create_tiff, write_tiff
from rsedge.errors import InputError
from rsedge.imaging.bands import to_image
from rsedge.imaging.images import read_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

ALPHA = np.hstack([np.zeros((20, 10)), np.ones((20, 30))])


def scene(dtype, count):
    """Pixels whose transparent part is brighter, but not by so much that it would be taken for a fill value."""
    high = 120 if dtype == "uint8" else 2000
    values = np.random.default_rng(0).integers(1, high, (20, 40, count))
    return (values + (high * (1 - ALPHA))[..., None]).astype(dtype)


def expected(array):
    return np.hstack([np.zeros((20, 10, 3)), to_image(array[:, 10:])])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("count", [1, 2, 3, 5])
@pytest.mark.parametrize("marked_by", ["colorinterp", "description", "colorinterp, beside a nodata value"])
def test_a_tiffs_alpha_band(tmp_path, dtype, count, marked_by):
    array = scene(dtype, count)
    nodata = 0 if "nodata" in marked_by else None
    with create_tiff(tmp_path / "a.tif", (20, 40), count + 1, dtype, photometric="minisblack", nodata=nodata) as file:
        if marked_by == "description":
            file.set_band_description(count + 1, "Alpha")
        else:
            file.colorinterp = [ColorInterp.gray] + [ColorInterp.undefined] * (count - 1) + [ColorInterp.alpha]
        file.write(np.dstack([array, ALPHA * 255]).astype(dtype).transpose(2, 0, 1))

    assert np.array_equal(read_image(tmp_path / "a.tif"), expected(array))


def test_infrared_that_a_writer_marked_as_alpha_hides_nothing(tmp_path):
    array = np.dstack([scene("uint8", 3), ALPHA * 99]).astype(np.uint8)
    path = write_tiff(tmp_path / "a.tif", array)

    assert np.array_equal(read_image(path, (4, 1, 2)), array[..., [1, 0, 3]])
    with rasterio.open(path, "r+") as file:
        assert file.colorinterp[3] == ColorInterp.alpha
        file.set_band_description(4, "NIR")
    assert np.array_equal(read_image(path), array[..., 2::-1])


@pytest.mark.parametrize("internal", [True, False])
def test_a_tiffs_mask_inside_or_beside_it(tmp_path, internal):
    path = write_tiff(tmp_path / "a.tif", array := scene("uint16", 3))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), rasterio.open(path, "r+") as file:
        file.write_mask(ALPHA > 0)

    assert (tmp_path / "a.tif.msk").exists() != internal
    assert np.array_equal(read_image(path), expected(array))


@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_nodata_in_an_aux_xml_file(tmp_path, suffix):
    array = np.where(ALPHA[..., None], scene("uint16", 1), 5000).astype(np.uint16)
    cv2.imwrite(str(tmp_path / f"a{suffix}"), array)
    band = '<PAMRasterBand band="1"><NoDataValue> 5.0E+03 </NoDataValue></PAMRasterBand>'
    aux = f"\ufeff<PAMDataset>\r\n{band}</PAMDataset>"
    (tmp_path / f"a{suffix}.aux.xml").write_text(aux, encoding="utf-8")

    assert np.array_equal(read_image(tmp_path / f"a{suffix}"), expected(array))
    (tmp_path / f"a{suffix}.aux.xml").write_text(aux[:-9], encoding="utf-8")
    with pytest.raises(InputError, match=r"aux\.xml is damaged"):
        read_image(tmp_path / f"a{suffix}")


def test_a_sixteen_bit_png(tmp_path):
    array = scene("uint16", 3)
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([array[..., ::-1], ALPHA * 65535]).astype(np.uint16))

    assert np.array_equal(read_image(tmp_path / "a.png"), expected(array))


@pytest.mark.parametrize(("count", "suffix"), [(3, ".png"), (1, ".png"), (3, ".webp")])
def test_an_eight_bit_alpha_channel(tmp_path, count, suffix):
    array = scene("uint8", count)
    picture = PIL.Image.fromarray(np.dstack([array, ALPHA * 255]).astype(np.uint8))
    picture.save(tmp_path / f"a{suffix}", lossless=True, exact=True)

    assert np.array_equal(read_image(tmp_path / f"a{suffix}"), expected(array))


@pytest.mark.parametrize(("mode", "key"), [("L", 200), ("P", 200), ("RGB", (200, 200, 200))])
def test_a_pngs_transparent_colour(tmp_path, mode, key):
    array = np.where(ALPHA, scene("uint8", 1)[..., 0], 200).astype(np.uint8)
    PIL.Image.fromarray(array).convert(mode).save(tmp_path / "a.png", transparency=key)

    assert np.array_equal(read_image(tmp_path / "a.png"), expected(array))


def test_a_bmps_padding_is_not_transparency(tmp_path):
    array = scene("uint8", 3)
    cv2.imwrite(str(tmp_path / "a.bmp"), np.dstack([array, np.zeros((20, 40), np.uint8)]))

    assert np.array_equal(read_image(tmp_path / "a.bmp"), array)
