"""The files of an archive, and which of them belong together."""

import logging
import os
import stat
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Literal, TypeAlias

from PIL.ExifTags import IFD

from rsedge.errors import InputError
from rsedge.imaging.raster import read_tiff_tags
from rsedge.imaging.sidecars import read_aux_xml, read_world_file
from rsedge.sources.finding import is_media, is_still, name_other_files, natural_order
from rsedge.sources.names import public_name
from rsedge.util.cache import key_of
from rsedge.util.progress import ProgressFn, no_progress

logger = logging.getLogger(__name__)

STATE_FOLDER = ".rsedge"  # in every folder of results
_SYSTEM_FOLDERS = ("@eaDir", "@Recycle", "#recycle", "#snapshot", "$RECYCLE.BIN", "System Volume Information")
_GEO_TAGS = {33922, 34264}  # ModelTiepoint, ModelTransformation

# A scene, such as an orthomosaic, stands alone. A folder's photos are one survey. The overview covers everything.
Kind: TypeAlias = Literal["video", "scene", "photo", "folder", "overview"]


@dataclass(frozen=True, slots=True)
class Item:
    """Something that has results of its own. They are named `name`, with a format's suffix added."""

    name: str  # from the top of the archive
    kind: Kind
    version: str  # changes with the file, and with those beside it that are read too
    size: int = 0

    @property
    def folder(self) -> str:
        return os.path.dirname(self.name)  # noqa: PTH120 (many times as fast as pathlib)

    @property
    def title(self) -> str:
        return shown(f"{self.folder or '.'}/" if self.kind == "folder" else self.name)


@dataclass
class Archive:
    items: list[Item] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)  # the reason, by title


def shown(name: str) -> str:
    """As valid Unicode, and unlike any other name."""
    return os.fsencode(name).decode(errors="backslashreplace")


def folder_item(photos: Sequence[Item]) -> Item:
    """No file can have its name, which lacks a suffix."""
    return Item(str(PurePath(photos[0].folder, "photos")), "folder", key_of(photos, packages=()))


def scan(root: Path, out: Path, report: ProgressFn = no_progress) -> Archive:
    """Every image and video under `root`, except in `out` and other batches' results. Each folder is in order."""
    archive, missed = Archive(), set[Path]()
    for folder, paths in _walk(root, out, archive.unread):
        media = sorted(filter(is_media, paths), key=natural_order)
        beside = defaultdict(list)
        for path in sorted(set(paths).difference(media)):
            missed.add(folder / path.name)
            for stem in _stems(path.name):
                beside[stem].append(path)
        for path in media:
            name, sidecars = str(folder / path.name), beside.get(path.stem.casefold(), [])
            missed.difference_update(folder / sidecar.name for sidecar in sidecars)
            try:
                archive.items.append(_item(name, path, sidecars))
            except OSError as error:
                archive.unread[shown(name)] = f"It cannot be read: {error.strerror}"
            report("Finding files", len(archive.items), None)
    name_other_files(missed, [], lambda problem: archive.unread.update({"other formats": problem}))
    if not archive.items:
        why = "".join(f". {title}: {reason}" for title, reason in list(archive.unread.items())[:1])
        raise InputError(f"There is no image or video to read under {public_name(root)}{why}")
    return archive


def _walk(root: Path, out: Path, unread: dict[str, str]) -> Iterator[tuple[Path, list[Path]]]:
    """Links come last, so that a folder which is reached twice is read once, under its own name."""
    waiting, seen = deque([Path()]), {out.resolve()}
    while waiting:
        folder = waiting.popleft()
        if (real := (root / folder).resolve()) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(root / folder), key=lambda entry: entry.name)
        except OSError as error:
            unread[shown(f"{folder}/")] = f"It cannot be read: {error.strerror}"
            continue
        if folder.name and any(entry.name == STATE_FOLDER for entry in entries):
            continue
        files = []
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                continue
            if entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112 (never raises)
                waiting.append(folder / entry.name)
            elif entry.is_dir(follow_symlinks=False):
                waiting.appendleft(folder / entry.name)
            else:
                files.append(Path(entry))
        yield folder, files


def _stems(name: str) -> list[str]:
    """a.tif.aux.xml may belong to a.tif, to a.tif.jpg or to a.tif.aux.jpg."""
    return [name.casefold().rsplit(".", suffixes)[0] for suffixes in range(1, min(3, name.count(".")) + 1)]


def _item(name: str, path: Path, sidecars: list[Path]) -> Item:
    if not stat.S_ISREG((status := path.stat()).st_mode):
        raise OSError(0, "it is a pipe or a device")
    beside = [(each.name, file_version(each)) for each in sidecars if os.path.isfile(each)]  # noqa: PTH113
    kind: Kind = "video" if not is_still(path) else "photo" if _is_photo(path, bool(beside)) else "scene"
    return Item(name, kind, key_of(file_version(path), beside, packages=()), status.st_size)


def file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _is_photo(path: Path, has_sidecars: bool) -> bool:
    """Two maps of one place are usually of different days, and must not be merged as two photos are."""
    try:
        if has_sidecars and (read_world_file(path) or read_aux_xml(path).transform):
            return False
    except InputError:  # which is said when the picture is read
        return False
    if path.suffix.lower() not in (".tif", ".tiff"):
        return True
    with path.open("rb") as file:
        tags = set(read_tiff_tags(file))
    return bool(tags & {IFD.Exif, IFD.GPSInfo}) and not tags & _GEO_TAGS
