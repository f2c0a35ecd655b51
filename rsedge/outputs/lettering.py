"""Text as pixels, in whichever font on this machine has its letters."""

import logging
import shutil
import subprocess
import unicodedata
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

logger = logging.getLogger(__name__)

_MAX_NAME = 40
_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


@lru_cache(maxsize=4096)
def legible_name(name: str, class_id: int) -> str:
    """The class's name or, where no font has its letters, something better than a row of empty boxes."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    name = name if len(name) <= _MAX_NAME else name[: _MAX_NAME - 3] + "..."
    if name.isascii() or _font_file(_beyond_ascii(name)):
        return name
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    stand_in = plain if plain.isascii() else f"class {class_id}"
    logger.warning(
        "No font here has the letters of %r, so it is drawn as %r. Install fontconfig and Noto", name, stand_in
    )
    return stand_in


def text_mask(text: str, height: int) -> NDArray[np.uint8]:
    """How much ink covers each pixel of a line of text with a margin. Its width is even."""
    font = _font(_beyond_ascii(text), round(height * 0.76))
    margin = height // 4
    width = 2 * round(font.getlength(text) / 2 + margin)
    mask = Image.new("L", (width, height))
    ImageDraw.Draw(mask).text((margin, round(height * 0.77)), text, fill=255, font=font, anchor="ls")
    return np.asarray(mask)


def _beyond_ascii(text: str) -> frozenset[str]:
    return frozenset(letter for letter in text if not letter.isascii())


@lru_cache(maxsize=256)
def _font(letters: frozenset[str], size: int) -> _Font:
    if letters and (found := _font_file(letters)):
        return ImageFont.truetype(found[0], size, index=found[1])
    return ImageFont.load_default(size)


@lru_cache(maxsize=4096)
def _font_file(letters: frozenset[str]) -> tuple[str, int] | None:
    """The path and index of a font that has all of `letters`, and digits for the scores beside them."""
    if not shutil.which("fc-match"):
        return None
    wanted = ":scalable=true:color=false:charset=30-39 " + " ".join(f"{ord(letter):x}" for letter in letters)
    # fc-match picks the most suitable font, but gives one even if none has the letters. fc-list gives only those.
    able, best = (_ask_fontconfig(*query) for query in (("fc-list", wanted), ("fc-match", "sans-serif" + wanted)))
    if not able:
        return None
    index, _, path = next((font for font in best if font in able), min(able)).partition(" ")
    return path, int(index)


def _ask_fontconfig(tool: str, pattern: str) -> list[str]:
    answer = subprocess.run([tool, "--format", "%{index} %{file}\n", pattern], capture_output=True, text=True)
    return answer.stdout.splitlines()
