"""Recognising the format of the data at a path, and listing its images with their labels and splits."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rsedge.datasets import yolo
from rsedge.datasets.class_lists import class_names_among
from rsedge.datasets.coco import read_coco
from rsedge.datasets.cvat import read_cvat
from rsedge.datasets.extra_columns import refuse_extra_columns
from rsedge.datasets.image_index import ImageIndex
from rsedge.datasets.labelme import is_labelme, read_labelme
from rsedge.datasets.labels import Entry, Listing, Problems, parse_lines
from rsedge.datasets.line_formats import YOLO, LineFormat, likeliest, recognise
from rsedge.datasets.splits import is_split_list, stated_splits
from rsedge.datasets.tree import fold, images_among, list_files, pair, with_suffix
from rsedge.datasets.voc import read_voc
from rsedge.errors import InputError
from rsedge.util.progress import ProgressFn

_YAML = (".yaml", ".yml")
_WHAT_TO_NAME = "Name a data set's folder, its data.yaml, its COCO JSON file or its CVAT XML file"
_BACKGROUND_FOLDER = re.compile("negative|background")


class _DocumentFormat(NamedTuple):
    """A format that gives each image an XML or JSON file."""

    name: str
    read: Callable[[Path, Path, Problems], Entry]
    class_names: None = None


_VOC, _LABELME = _DocumentFormat("Pascal VOC", read_voc), _DocumentFormat("LabelMe", read_labelme)


def root_of(path: Path) -> Path:
    """The folder of the data set that `path` stands for."""
    if path.is_dir():
        return path
    if not path.exists():
        raise InputError(f"{path} does not exist. {_WHAT_TO_NAME}")
    if not with_suffix([path], ".json", ".xml", *_YAML):
        raise InputError(f"{path} is not a data set. {_WHAT_TO_NAME}")
    in_annotations = not with_suffix([path], *_YAML) and fold(path.parent.name) == "annotations"
    return path.parent.parent if in_annotations else path.parent


def discover(path: Path, root: Path, problems: Problems, report: ProgressFn) -> Listing | None:
    """None if no format fits."""
    if path.is_file() and not with_suffix([path], *_YAML):
        return _read_whole([path], lambda: images_among(list_files(root)), root, problems)
    description = _description(path, problems)
    if description and description.images:
        return _described(description, root, problems, report)
    if any(problem.fatal for problem in problems) or (path.is_file() and not description):
        return None
    files = list_files(root)
    # An archive is often unpacked into a folder of its own.
    if not description and files and len(tops := {file.parts[len(root.parts)] for file in files}) == 1:
        inner = root / tops.pop()
        if inner.is_dir() and with_suffix(files, *_YAML):
            return discover(inner, inner, problems, report)
    return _undescribed(files, description.class_names if description else None, root, problems, report)


def _description(path: Path, problems: Problems) -> yolo.Description | None:
    files = [path] if path.is_file() else with_suffix(sorted(path.glob("[!.]*")), *_YAML)
    found = {}
    for file in [file for file in files if fold(file.stem) == "data"] or files:
        with problems.catching(file):
            if description := yolo.read_description(file, problems):
                found[file.name] = description
    if len(found) > 1:
        raise InputError(f"{path} has several descriptions ({', '.join(found)}). Name the one to use")
    return next(iter(found.values()), None)


def _described(description: yolo.Description, root: Path, problems: Problems, report: ProgressFn) -> Listing:
    splits: dict[Path, list[str]] = defaultdict(list)
    for split, images in description.images.items():
        for image in images:
            splits[image].append(split)
    label_files = yolo.label_files_for(list(splits))
    paired = pair(list(splits), label_files, root)
    form = recognise(paired.values()) or likeliest(paired.values())
    entries = _read(list(splits), paired, form, problems, report)
    entries = _without_unlabelled_splits(_placed(entries, splits), root, problems)
    _report_orphans(label_files, paired, list(splits), problems)
    for folder, count in _unlabelled_folders([entry.image for entry in entries], paired).items():
        problems.tell(folder, f"its {count} images have no label files, and are taken to show no objects")
    return Listing(form.name, entries, description.class_names if form is YOLO else form.class_names)


def _undescribed(
    files: list[Path], class_names: list[str] | None, root: Path, problems: Problems, report: ProgressFn
) -> Listing | None:
    images = images_among(files)
    label_files = with_suffix(files, ".txt")
    paired = pair(images, label_files, root)
    lists = sorted(set(filter(is_split_list, label_files)) - set(paired.values()))
    xml_files = [file for file in with_suffix(files, ".xml") if not fold(file.name).endswith(".aux.xml")]
    labelme_files = {
        image: file for image, file in pair(images, with_suffix(files, ".json"), root).items() if is_labelme(file)
    }
    documents = {_VOC: pair(images, xml_files, root), _LABELME: labelme_files}
    form: LineFormat | _DocumentFormat | None = recognise(paired.values())
    if not form and any(documents.values()):
        form = max(documents, key=lambda each: len(documents[each]))
        label_files, paired = xml_files if form is _VOC else with_suffix(files, ".json"), documents[form]
    elif not form:
        if listing := _read_whole(files, lambda: images, root, problems):
            if not any(entry.split for entry in listing.entries):
                splits = stated_splits(images, lists, root, problems)
                listing = replace(listing, entries=_placed(listing.entries, splits))
            return listing
        if not paired:
            return None
        form = likeliest(paired.values())
    for other, others in documents.items():
        if missed := [file for image, file in others.items() if image not in paired]:
            message = f"{len(missed)} images have only {other.name} labels, and the rest {form.name}; convert them"
            problems.add(missed[0], None, message, fatal=True)
    if form is YOLO and class_names is None:
        class_names = class_names_among(files, problems)
    strays, labelled_stems = _strays(images, paired, problems), {image.stem for image in paired}
    # A mask bears its image's name, which would make a list of bare names ambiguous.
    listable = [image for image in images if image not in strays or image.stem not in labelled_stems]
    entries = _read([image for image in images if image not in strays], paired, form, problems, report)
    entries = _without_unlabelled_splits(
        _placed(entries, stated_splits(listable, lists, root, problems)), root, problems
    )
    _report_orphans(label_files, paired, images, problems)
    return Listing(form.name, entries, class_names if form is YOLO else form.class_names)


def _read_whole(files: list[Path], images: Callable[[], list[Path]], root: Path, problems: Problems) -> Listing | None:
    """The formats in which one file labels many images."""
    index = ImageIndex(images, root, problems)
    return read_coco(with_suffix(files, ".json"), index, root, problems) or read_cvat(
        with_suffix(files, ".xml"), index, root, problems
    )


def _read(
    images: list[Path],
    paired: dict[Path, Path],
    form: LineFormat | _DocumentFormat,
    problems: Problems,
    report: ProgressFn,
) -> list[Entry]:
    """An image without a label file shows no objects."""
    entries = []
    for done, image in enumerate(images):
        report("Reading labels", done, len(images))
        if (file := paired.get(image)) is None:
            entries.append(Entry(image))
        elif isinstance(form, LineFormat):
            entries.append(Entry(image, file, parse_lines(file, form.parse, problems), relative=form is YOLO))
        else:
            entries.append(form.read(image, file, problems))
    refuse_extra_columns(entries, problems)
    return entries


def _strays(images: list[Path], paired: dict[Path, Path], problems: Problems) -> set[Path]:
    """Previews, masks and a challenge's test images: a folder without any labels, unless it is for negatives."""
    folders = _unlabelled_folders(images, paired)
    for folder, count in folders.items():
        problems.tell(folder, f"its {count} images have no labels, and are left out")
    return {image for image in images if image.parent in folders}


def _unlabelled_folders(images: list[Path], paired: dict[Path, Path]) -> dict[Path, int]:
    labelled = {image.parent for image in paired}
    counts = Counter(image.parent for image in images if image.parent not in labelled)
    return {folder: count for folder, count in counts.items() if not _BACKGROUND_FOLDER.match(fold(folder.name))}


def _placed(entries: list[Entry], splits: dict[Path, list[str]]) -> list[Entry]:
    in_order = sorted(entries, key=lambda entry: str(entry.image))
    return [replace(entry, split=split or None) for entry in in_order for split in splits.get(entry.image, [""])]


def _without_unlabelled_splits(entries: list[Entry], root: Path, problems: Problems) -> list[Entry]:
    """A challenge's test images come without labels, and must not pass for images without objects."""
    unlabelled = {entry.split for entry in entries} - {entry.split for entry in entries if entry.label_file} - {None}
    for split in sorted(map(str, unlabelled)):
        if split == "test":
            problems.tell(root, "the test images have no labels, and are left out")
        else:
            message = f"no {split} image has a label file; each needs one of its own name, beside it or under labels/"
            problems.add(root, None, message, fatal=True)
    return [entry for entry in entries if entry.split not in unlabelled]


def _report_orphans(label_files: list[Path], paired: dict[Path, Path], images: list[Path], problems: Problems) -> None:
    used = set(paired.values())
    label_folders = {file.parent for file in used}
    stems = {fold(image.stem) for image in images}
    passed_over = set()
    for file in label_files:
        if file in used or is_split_list(file) or fold(file.name).startswith(("classes.", "readme")):
            continue
        if file.parent in label_folders:
            problems.add(file, None, "belongs to no image of the data set, and is left out", fatal=False)
        elif fold(file.stem) in stems:
            passed_over.add(file.parent)
    for folder in sorted(passed_over):
        problems.tell(folder, "holds a second set of labels for the same images, which is not used")
