"""The files that give class ids their names."""

from pathlib import Path

from rsedge.datasets.dataset import Problem, class_key, tidy_name
from rsedge.datasets.documents import read_json
from rsedge.datasets.labels import MAX_LABEL_FILE_BYTES, LabelError, Problems
from rsedge.datasets.tree import fold, with_suffix
from rsedge.datasets.yolo import read_class_list, read_names
from rsedge.errors import InputError

_LIST_NAMES = ("classes.txt", "_darknet.labels", "data.yaml", "data.yml")


def class_names_among(files: list[Path], problems: Problems) -> list[str] | None:
    """The names in the outermost class lists. Labelling tools append, so the longest may extend the others."""
    files = [file for file in files if fold(file.name) in _LIST_NAMES or file.suffix.lower() == ".names"]
    folders = {file.parent for file in files}
    lists = {}
    for file in (file for file in files if folders.isdisjoint(file.parent.parents)):
        with problems.catching(file):
            if names := _read(file):
                lists[file] = names
    if not lists:
        return None
    longest = max(lists, key=lambda file: len(lists[file]))
    for file, names in lists.items():
        if list(map(class_key, names)) != list(map(class_key, lists[longest][: len(names)])):
            message = f"it numbers the classes otherwise than {longest}, so their labels cannot be used together"
            problems.add(file, None, message, fatal=True)
    return lists[longest]


def _read(file: Path) -> list[str] | None:
    return read_names(file) if with_suffix([file], ".yaml", ".yml") else read_class_list(file)


def read_class_names(file: Path) -> list[str]:
    """The names in a list with one on each line, in a data.yaml, or in Hugging Face's config.json."""
    try:
        if names := _read_config(file) if with_suffix([file], ".json") else _read(file):
            return list(map(tidy_name, names))
        raise LabelError("it names no classes. Give a text file with one on each line, a data.yaml or a config.json")
    except LabelError as error:
        raise InputError(str(Problem(file, error.line, str(error), fatal=True))) from error


def _read_config(file: Path) -> list[str] | None:
    document = read_json(file, MAX_LABEL_FILE_BYTES)
    names = document.get("id2label", document) if isinstance(document, dict) else document
    if isinstance(names, dict):
        names = [names.get(str(class_id)) for class_id in range(len(names))]
    is_list = isinstance(names, list) and all(isinstance(name, str) and name.strip() for name in names)
    return names if is_list else None
