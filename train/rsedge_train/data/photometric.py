"""What light, lenses, sensors and codecs do to a picture."""

import cv2
import numpy as np

from rsedge.structures.pixels import Image
from rsedge_train.recipes import Augmentation

_LEVELS = np.arange(256, dtype=np.float32)
_HUES = 180  # OpenCV's scale


def _jitter_hsv(image: Image, rng: np.random.Generator) -> Image:
    hue = (_LEVELS + round(rng.normal(0, 4))) % _HUES
    saturation = _LEVELS * rng.uniform(0.4, 1.6)
    value = 255 * (_LEVELS / 255) ** np.exp(rng.normal(0, 0.18)) * rng.uniform(0.7, 1.3)
    table = np.stack([hue, saturation, value], axis=-1).clip(0, 255).astype(np.uint8)[None]
    return np.asarray(cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table), cv2.COLOR_HSV2BGR))


def _blur(image: Image, rng: np.random.Generator) -> Image:
    """Unequal in the two directions, as motion leaves it."""
    return np.asarray(cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.2), sigmaY=rng.uniform(0.3, 1.2)))


def _add_noise(image: Image, rng: np.random.Generator) -> Image:
    grain = rng.standard_normal(image.shape[:2], np.float32)[..., None] * np.float32(rng.uniform(2, 10))
    return (image + grain).clip(0, 255).astype(np.uint8)


def _compress(image: Image, rng: np.random.Generator) -> Image:
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 85))])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def _relight(image: Image, rng: np.random.Generator) -> Image:
    pivot, contrast = rng.uniform(70, 170), np.exp(rng.uniform(-0.6, 0.5))
    table = (pivot + (_LEVELS[:, None] - pivot) * contrast) * np.exp(rng.normal(0, 0.06, 3))
    return np.asarray(cv2.LUT(image, table.clip(0, 255).astype(np.uint8)[None]))


def _cast_shadow(image: Image, rng: np.random.Generator) -> Image:
    """Lit by the sky alone, a shadow is bluer than its surroundings."""
    mask = np.zeros(image.shape[:2], np.uint8)
    corners = rng.uniform(-0.3, 1.3, (int(rng.integers(3, 6)), 2)) * len(image)
    cv2.fillPoly(mask, [corners.astype(np.int32)], (1,))
    gains = rng.uniform(0.3, 0.7) * np.array([rng.uniform(1, 1.25), 1, rng.uniform(0.85, 1), 0])
    return np.asarray(cv2.copyTo(cv2.multiply(image, tuple(gains)), mask, image))


def _recolour(image: Image, rng: np.random.Generator) -> Image:
    if rng.random() < 0.3:
        return np.asarray(cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR))
    return np.asarray(cv2.transform(image, np.eye(3, dtype=np.float32)[rng.permutation(3)]))


def _send_as_analog(image: Image, rng: np.random.Generator) -> Image:
    colour = cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb)
    smeared = np.asarray(cv2.blur(colour, (int(rng.integers(3, 8)), 2)))
    luma, ringing = cv2.blur(colour[..., 0], (int(rng.integers(1, 4)), 1)), rng.uniform(0, 1.5)
    smeared[..., 0] = cv2.addWeighted(luma, 1 + ringing, cv2.blur(luma, (5, 3)), -ringing, 0)
    # The camera moved between the two fields. They go opposite ways, so that the labels stay about true.
    for field, sign in (smeared[0::2], 1), (smeared[1::2], -1):
        field[:] = np.roll(field, sign * int(rng.integers(3)), axis=1)
    return np.asarray(cv2.cvtColor(smeared, cv2.COLOR_YCrCb2BGR))


def degrade(image: Image, how: Augmentation, rng: np.random.Generator) -> Image:
    size = image.shape[1::-1]
    if rng.random() < how.low_res:
        factor = rng.uniform(0.4, 0.8)
        image = np.asarray(cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA))
    for chance, change in (
        (how.shadow, _cast_shadow),
        (how.hsv, _jitter_hsv),
        (how.light, _relight),
        (how.recolour, _recolour),
        (how.invert, lambda image, _: 255 - image),
        (how.blur, _blur),
        (how.analog, _send_as_analog),
        (how.noise, _add_noise),
        (how.compress, _compress),
    ):
        if rng.random() < chance:
            image = change(image, rng)
    return np.asarray(cv2.resize(image, size))
