"""Finding the images that a list or an annotation file names, although the folders have since been moved.

Cameras restart their counters, so a missing `DJI_0001.JPG` nearly always has a namesake in another flight. An image
that is not where it is said to be is therefore taken only if nothing speaks for its being another one.
"""

import operator
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath

from rsedge.datasets.labels import LabelError, Problems, excerpt
from rsedge.datasets.tree import KIND_FOLDER, fold, images_among, split_named, split_of_folder, written_path

_PLAIN_FOLDER = re.compile(r"/|\.\.|\w:|data|imgs?|obj(_\w+_data)?|default")  # roots, and Darknet's and CVAT's folders


class ImageIndex:
    """`list_images` is called only if some image is not where it is said to be."""

    def __init__(self, list_images: Callable[[], Iterable[Path]], root: Path, problems: Problems) -> None:
        self._list_images = list_images
        self._root = root
        self._problems = problems
        self._named_by: dict[Path, tuple[str, ...]] = {}  # the folders under which each image was asked for
        self._by_folder: dict[str, dict[str, list[Path]]] = {}

    def locate(self, text: str, file: Path, split: str | None) -> Path:
        """The image that `file`, which describes `split`, calls `text`: a path, a name, or one without its suffix."""
        written = written_path(text)
        image = self._as_written(written, file) or self._moved(written, file, split)
        folders = _telling(written.parent.parts)
        earlier = self._named_by.setdefault(image, folders)
        if any(a != b for a, b in zip(earlier[::-1], folders[::-1], strict=False)):
            raise LabelError(
                f"{excerpt(text)} and its namesake in {excerpt('/'.join(earlier))} are two images, "
                f"but there is only {image}"
            )
        return image

    def has(self, text: str, file: Path) -> bool:
        """Whether there is any image of this name."""
        written = written_path(text)
        return bool(self._as_written(written, file)) or fold(written.name) in self._by_name

    def _as_written(self, written: PurePosixPath, file: Path) -> Path | None:
        base = file.parent if os.path.isdir(file.parent / written.parent) else self._root  # noqa: PTH112 (takes any text)
        return next(filter(os.path.isfile, images_among([Path(os.path.normpath(base / written))])), None)

    def _moved(self, written: PurePosixPath, file: Path, split: str | None) -> Path:
        found = self._namesakes(written, file)
        if len(found) > 1:
            fit = [self._fit(image, written, file, split) for image in found]
            if fit.count(max(fit)) > 1:
                raise LabelError(f"{len(found)} images are called {excerpt(written)}; write its folder too")
            found = [found[fit.index(max(fit))]]
        if not found:
            raise LabelError(f"the image {excerpt(written)} is not under {self._root}")
        [image] = found
        if self._is_another(image, written, file, split):
            raise LabelError(
                f"the image {excerpt(written)} is missing. If {image} is the same one, and not a namesake, "
                "correct the path"
            )
        if (folders := _telling(written.parent.parts)) and folders[-1] not in map(fold, image.parts):
            self._problems.tell(file, f"{excerpt(written.parent)} does not exist, so {image.parent} is used for it")
        return image

    def _namesakes(self, written: PurePosixPath, file: Path) -> list[Path]:
        name = fold(written.name)
        found = self._by_name.get(name, [])
        if len(found) > 1:  # a thousand flights may each have this name, so they are not compared one by one
            if name not in self._by_folder:
                self._by_folder[name] = defaultdict(list)
                for image in found:
                    for folder in set(self._place(image.parent)):
                        self._by_folder[name][folder].append(image)
            hints = (*self._place(file.parent), *_telling(written.parent.parts))
            found = min(filter(None, map(self._by_folder[name].get, hints[-2:])), key=len, default=found)
        return found

    def _fit(self, image: Path, written: PurePosixPath, file: Path, split: str | None) -> tuple[int, ...]:
        """Which of several images of one name is meant: the higher, the likelier."""
        return (
            _shared_start(map(fold, image.parent.parts[::-1]), map(fold, written.parent.parts[::-1])),
            split_of_folder(image.parent, self._root) == split,
            _shared_start(image.parts, file.parts),
            fold(file.stem) in self._place(image.parent),
            written.name in (image.name, image.stem),
        )

    def _is_another(self, image: Path, written: PurePosixPath, file: Path, split: str | None) -> bool:
        said, place = _telling(written.parent.parts), self._place(image.parent)
        if not said:
            return self._is_out_of_reach(image, file, split)
        known = {*map(fold, image.parts)}
        known |= {*filter(None, map(split_named, place))}
        lost = [folder for folder in said if folder not in known and split_named(folder) not in known]
        if not lost:
            return False
        if lost[-1] in self._folder_names:  # that folder is still there, without this image
            return True
        unsaid = [folder for folder in (fold(self._root.name), *place) if folder not in said]
        if _without_digits(lost[-1]) in map(_without_digits, unsaid):  # flight2 and flight1
            return True
        if split_named(lost[-1]) and split_of_folder(image.parent, self._root):
            return True
        if not any(folder not in said and not split_named(folder) for folder in place):
            return False
        # A path from another machine may end in any folder, but then there must be only one that it can stand for.
        from_elsewhere = bool(re.fullmatch(r"/|\.\.|\w:", written.parts[0]))
        return not from_elsewhere or len(self._flights) > 1

    def _is_out_of_reach(self, image: Path, file: Path, split: str | None) -> bool:
        """For a bare name: the file has images of its own, in its folder, split or name, and this is not among them."""
        place = self._place(image.parent)
        if split in self._splits and split_of_folder(image.parent, self._root) not in (split, None):
            return True
        own = [name for name in (*self._place(file.parent), fold(file.stem)) if not split_named(name)]
        if any(name in self._folder_names and name not in place for name in own):
            return True
        return any(name not in place and _without_digits(name) in map(_without_digits, place) for name in own)

    def _place(self, folder: Path) -> tuple[str, ...]:
        return _telling(folder.parts[len(self._root.parts) :])

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for image in self._list_images():
            by_name[fold(image.name)].append(image)
            by_name[fold(image.stem)].append(image)
        return dict(by_name)

    @cached_property
    def _places(self) -> set[tuple[str, ...]]:
        return set(map(self._place, {image.parent for images in self._by_name.values() for image in images}))

    @cached_property
    def _folder_names(self) -> set[str]:
        return {name for place in self._places for name in place}

    @cached_property
    def _splits(self) -> set[str]:
        return set(filter(None, map(split_named, self._folder_names)))

    @cached_property
    def _flights(self) -> set[tuple[str, ...]]:
        return {tuple(name for name in place if not split_named(name)) for place in self._places}


def _telling(folders: Sequence[str]) -> tuple[str, ...]:
    """The folders of a path that tell one flight or split from another, unlike `images`."""
    return tuple(
        name for name in map(fold, folders) if not (KIND_FOLDER.fullmatch(name) or _PLAIN_FOLDER.fullmatch(name))
    )


def _without_digits(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _shared_start(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, first, second)))
