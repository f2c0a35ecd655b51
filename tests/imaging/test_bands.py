import numpy as np
import pytest

from rsedge.errors import InputError
from rsedge.imaging.bands import to_image


@pytest.fixture
def levels():
    return np.random.default_rng(0).uniform(0, 1, (60, 80, 4))


def test_eight_bit_values_are_kept_and_only_reordered(levels):
    array = (levels * 100).astype(np.uint8)

    assert np.array_equal(to_image(array), array[..., [2, 1, 0]])
    assert np.array_equal(to_image(array, (4, 1, 2)), array[..., [1, 0, 3]])
    assert np.array_equal(to_image(array, [4]), array[..., [3, 3, 3]])
    assert np.array_equal(to_image(array[..., :2]), array[..., [0, 0, 0]])
    assert np.array_equal(to_image(array[..., 0]), array[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("uint16", 0, 65535),
        ("uint16", 200, 2047),
        ("int16", -30_000, 30_000),
        ("uint32", 0, 4e9),
        ("float32", 0, 0.3),
        ("float64", -25, 5),
    ],
)
def test_any_range_of_values_fills_the_grey_scale(levels, dtype, low, high):
    image = to_image((low + levels * (high - low)).astype(dtype))

    assert np.abs(image - levels[..., 2::-1] * 255).max() < 3.5


@pytest.mark.parametrize(
    ("dtype", "unit"),
    [
        ("uint16", 257),
        ("uint16", 256),
        ("uint16", 1),
        ("int32", 1),
        ("float32", 1),
        ("float32", 1 / 255),
        ("uint32", 0x01010101),
    ],
)
def test_an_eight_bit_picture_in_a_wider_type_is_its_plain_twin(levels, dtype, unit):
    hazy = (90 + levels[..., :3] * (60, 50, 40)).astype(np.uint8)

    assert np.array_equal(to_image((hazy * float(unit)).astype(dtype)), to_image(hazy))


@pytest.mark.parametrize(("dtype", "white"), [("uint16", 65535), ("float32", 1)])
def test_an_editors_deep_export_is_its_plain_twin(levels, dtype, white):
    plain = (30 + levels[..., :3] * (190, 170, 150)).round()
    finer = plain + np.random.default_rng(1).uniform(-0.45, 0.45, plain.shape)

    assert np.array_equal(to_image((finer * white / 255).astype(dtype)), plain[..., ::-1])


def test_a_dim_sensors_counts_are_still_stretched(levels):
    assert to_image((levels * 60).astype(np.uint16)).max() == 255


@pytest.mark.parametrize(("dtype", "fill"), [("uint16", 0), ("float32", -9999), ("float32", 2**32)])
def test_an_undeclared_border_takes_no_part_in_the_stretch(levels, dtype, fill):
    thermal = (29_000 + levels[..., 0] * 900).astype(dtype)

    assert np.array_equal(to_image(np.hstack([thermal, np.full_like(thermal, fill)]))[:, :80], to_image(thermal))


def test_linear_light_with_a_few_glints_is_neither_black_nor_clipped():
    counts = np.random.default_rng(0).lognormal(5, 0.8, (100, 100)).astype(np.uint16)
    counts[0, :20] = 65535

    image = to_image(counts)

    assert 70 < np.median(image) < 110
    assert (image == 255).mean() < 0.01 and (image == 0).mean() < 0.01


def test_a_small_object_on_an_even_ground_stays_visible():
    sea = np.full((100, 100), 300, np.uint16)
    sea[50:53, 50:53] = 900

    assert np.array_equal(to_image(sea)[..., 0], (sea == 900) * 255)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0.0, 1e30, np.nan, -np.inf])
def test_a_picture_of_one_value_is_black(value):
    assert not to_image(np.full((4, 4), value, np.float32)).any()


@pytest.mark.parametrize("bands", [(0, 1, 2), (1, 2, 5), (1, 2), ()])
def test_bands_that_the_picture_lacks_are_refused(levels, bands):
    with pytest.raises(InputError, match=r"--bands .* a\.png, which has 4 band"):
        to_image(levels, bands, "a.png")
