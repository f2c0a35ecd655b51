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


def degrade(image: Image, how: Augmentation, rng: np.random.Generator) -> Image:
    for chance, change in (
        (how.hsv, _jitter_hsv),
        (how.blur, _blur),
        (how.noise, _add_noise),
        (how.compress, _compress),
    ):
        if rng.random() < chance:
            image = change(image, rng)
    return image
