import logging
import pickle

import pytest
from click.testing import CliRunner

from fixtures.archives import OPTIONS
from fixtures.spots import spot_model
from rsedge.batch import tasks
from rsedge.batch.process import Worker
from rsedge.cli import main
from rsedge.errors import RsedgeError


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    (path := tmp_path_factory.mktemp("model") / "spots.onnx").write_bytes(spot_model().content)
    return path


@pytest.fixture
def source(tmp_path):
    (tmp_path / "season").mkdir()
    return tmp_path / "season"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def batch(source, out, model):
    def invoke(*more, source=source, out=out, model=model, status=0):
        words = ["batch", "--source", source, "--out", out, "--model", model, *OPTIONS, *more]
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke


@pytest.fixture
def done(monkeypatch):
    """Runs the tasks in this process, which saves starting others, and lists them."""
    ran = []

    def call(worker, content):
        ran.append(task := pickle.loads(content))
        try:
            task.prepare()
        except RsedgeError as error:
            return pickle.dumps(error)
        return pickle.dumps(task.run())

    monkeypatch.setattr(Worker, "call", call)
    monkeypatch.setattr(logging.getLogger("rsedge"), "handlers", [])
    tasks._listen.cache_clear()
    yield ran
    tasks._runtimes.clear()
