import ast
from graphlib import TopologicalSorter
from pathlib import Path
from pkgutil import resolve_name

import pytest

ROOT = Path(__file__).parents[1]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def offences(paths, forbidden):
    paths = list(paths)
    assert paths
    prefixes = tuple(f"{name}." for name in forbidden)
    return [(path.name, name) for path in paths for name in imported_by(path) if f"{name}.".startswith(prefixes)]


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("calibration", ["rsedge", "rsedge_train", "torch"]),
        ("rsedge", ["rsedge_train", "torch"]),
        ("train", ["torchvision"]),
    ],
)
def test_imports_run_one_way(folder, forbidden):
    assert offences((ROOT / folder).rglob("*.py"), [*forbidden, "tests", "fixtures", "benchmarks", "ultralytics"]) == []


@pytest.mark.parametrize("folder", ["benchmarks", "fixtures"])
def test_nothing_imports_from_the_tests(folder):
    assert offences((ROOT / folder).glob("*.py"), ["tests"]) == []


def test_only_commands_import_the_command_line():
    sources = [path.relative_to(ROOT) for folder in ("rsedge", "train") for path in (ROOT / folder).rglob("*.py")]
    library = [ROOT / path for path in sources if "cli" not in path.parts and path.name != "__main__.py"]
    assert offences(library, ["rsedge.cli", "rsedge_train.cli"]) == []


# Each part of the package may import only from those before it.
ORDER = (
    *("version", "errors", "util", "structures", "native", "model", "imaging", "ops", "cuda", "engines", "backends"),
    *(
        "sources",
        "tracking",
        "geo",
        "telemetry",
        "survey",
        "datasets",
        "synthetic",
        "outputs",
        "runtime",
        "evaluation",
        "export",
        "picking",
        "app",
        "batch",
    ),
    *("cli", "__main__", "__init__"),
)


def import_graph(package):
    """For each module, the modules of its own package that it imports: at the top, in functions or for types."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    return {
        module: {name if name in paths else name.rpartition(".")[0] for name in imported_by(path)} & paths.keys()
        for module, path in paths.items()
    }


def test_each_folder_imports_only_from_those_before_it():
    def place(module):
        return ORDER.index(f"{module}.__init__".split(".")[1])

    graph = import_graph(ROOT / "rsedge")
    assert {place(module) for module in graph} == set(range(len(ORDER)))
    assert [(module, other) for module in graph for other in graph[module] if place(other) > place(module)] == []


@pytest.mark.parametrize("package", ["rsedge", "calibration/rsedge_calibration", "train/rsedge_train"])
def test_no_modules_import_each_other(package):
    TopologicalSorter(import_graph(ROOT / package)).prepare()  # raises CycleError, which lists the cycle


@pytest.mark.parametrize(
    "name",
    [
        *(f"rsedge:{name}" for name in ("Detections", "Pose", "Result", "RsedgeError", "Runtime", "soft_nms")),
        *(f"rsedge.synthetic:{name}" for name in ("FlyOver", "render_scene", "write_clip", "write_dataset")),
        *(f"rsedge.evaluation:{name}" for name in ("EVAL_CONF", "evaluate", "score")),
        *(f"rsedge.export:{name}" for name in ("AccuracyError", "ExportOptions", "export_model")),
        *(f"rsedge_calibration:{name}" for name in ("measure_ranges", "quantise", "rank_layers")),
        *("rsedge.engines:Profile", "rsedge.engines:build_engine", "rsedge.model:load_model"),
        *("rsedge.datasets:load_dataset", "rsedge.errors:InputError", "rsedge.geo.pose:Camera"),
        *("rsedge.native:find_library", "rsedge.sources:open_source", "rsedge.tracking:Tracker"),
        *("rsedge_train:build_model", "rsedge_train.recipes:Recipe", "rsedge_train.training:train"),
    ],
)
def test_names_that_the_docs_have_shown_still_import(name):
    assert resolve_name(name) is not None
