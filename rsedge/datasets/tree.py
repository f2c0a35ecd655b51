"""Finding a data set's files, and telling which labels belong to which image."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from rsedge.errors import InputError
from rsedge.imaging.images import IMAGE_SUFFIXES

MAX_FILES = 5_000_000

# Folders that say what kind of file they hold, and so differ between an image's path and its label's.
KIND_FOLDER = re.compile(r"(jpeg)?images?|labels?|labeltxt|annotations?|ground.truth|positive.image.set")
_SPLIT_WORD = re.compile(r"(?<![a-z])(?:(train)(?:ing|val)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:set)?(?![a-z])")


def fold(name: str) -> str:
    """A file name as Windows and macOS compare them."""
    return unicodedata.normalize("NFC", name).casefold()


def written_path(text: str) -> PurePosixPath:
    """A path as someone wrote it into a file, perhaps on Windows."""
    return PurePosixPath(text.strip().strip('"').replace("\\", "/"))


def list_files(root: Path) -> list[Path]:
    """Every file below `root` but hidden ones, sorted. Links are followed, unless they lead back to a folder above."""
    files: list[Path] = []
    waiting = [(root, [root.resolve()])]
    while waiting:
        folder, above = waiting.pop()
        with os.scandir(folder) as listing:
            items = sorted((item for item in listing if not item.name.startswith((".", "__MACOSX"))), key=os.fspath)
        for item in reversed(items):
            if item.is_dir():
                real = Path(item).resolve()
                if not any(visited.is_relative_to(real) for visited in above):
                    waiting.append((folder / item.name, [*above, real]))
        # A dangling link is kept, to be reported when it is opened.
        files += (folder / item.name for item in items if item.is_file() or not Path(item).exists())
        if len(files) > MAX_FILES:
            raise InputError(
                f"{root} holds over {MAX_FILES:,} files, which is the limit. Name the data set's own folder"
            )
    return files


def with_suffix(files: Iterable[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def images_among(files: Iterable[Path]) -> list[Path]:
    return with_suffix(files, *IMAGE_SUFFIXES)


def split_named(name: str) -> str | None:
    """The split in a name such as 'valid', 'train2017' or 'VisDrone2019-DET-test-dev'."""
    words = {word for groups in _SPLIT_WORD.findall(name.lower()) for word in groups if word}
    return words.pop() if len(words) == 1 else None


def split_of_folder(folder: Path, root: Path) -> str | None:
    """The split that the innermost folder below `root` is named after."""
    parts = folder.parts[len(root.parts) :] if folder.is_relative_to(root) else ()
    return next(filter(None, map(split_named, reversed(parts))), None)


def pair(images: list[Path], label_files: list[Path], root: Path) -> dict[Path, Path]:
    """Each image's label file: one of its name in the matching folder, or failing that, in the same split."""
    place = cache(lambda folder: tuple(p for p in map(fold, folder.parts) if not KIND_FOLDER.fullmatch(p)))
    split = cache(lambda folder: split_of_folder(folder, root))
    paired = dict(_matches(images, label_files, lambda file: (place(file.parent), file.stem)))
    looser_keys: list[Callable[[Path], Hashable]] = [
        lambda file: (place(file.parent), fold(file.stem)),
        lambda file: (split(file.parent), fold(file.stem)),
    ]
    if not any(split(file.parent) for file in label_files):  # one folder of labels for all the splits
        looser_keys.append(lambda file: fold(file.stem))
    for key in looser_keys:
        taken = set(paired.values())
        unpaired = [image for image in images if image not in paired]
        paired.update(_matches(unpaired, [file for file in label_files if file not in taken], key, alone=True))
    return paired


def _matches(
    images: list[Path], label_files: list[Path], key: Callable[[Path], Hashable], *, alone: bool = False
) -> Iterator[tuple[Path, Path]]:
    """Images and label files of equal key. With `alone`, a key that two images share is too vague to go by."""
    first_label = {key(file): file for file in reversed(label_files)}
    images_of: dict[Hashable, list[Path]] = defaultdict(list)
    for image in images if first_label else ():
        images_of[key(image)].append(image)
    for shared, group in images_of.items():
        if shared in first_label and not (alone and len(group) > 1):
            yield from ((image, first_label[shared]) for image in group)
