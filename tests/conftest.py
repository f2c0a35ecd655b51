import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.backends.devices"]

# The same examples on every run, and no verdict that depends on how busy the machine is.
settings.register_profile("rsedge", derandomize=True, deadline=None, database=None)
settings.load_profile("rsedge")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share fixtures that take long to build, so they stay in one process."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


def pytest_collection_finish():
    """Hundreds of tests collect garbage, and each would otherwise walk all that torch and the tests have imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RSEDGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """Published data sets and clips, which may not be kept in this repository."""
    folder = Path(os.environ.get("RSEDGE_TEST_DATA", ""))
    if not (folder / "nwpu").is_dir():
        pytest.skip("RSEDGE_TEST_DATA names no folder of real data")
    return folder.resolve()


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives the graph of `lively(arch)`. An export takes seconds, so all processes share each one."""
    pytest.importorskip("torch")
    import onnx
    from filelock import FileLock

    from rsedge_train.onnx_graph import to_onnx
    from tests.train.models import lively

    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def graph_of(arch):
        path = folder / f"{arch}.onnx"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                onnx.save(to_onnx(lively(arch)), path)
        return onnx.load(path)

    return graph_of
