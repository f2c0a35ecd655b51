from pathlib import Path

import pytest
from click.testing import CliRunner

from rsedge import Runtime
from rsedge.cli import main
from tests.survey.strip import MODEL, Strip, runtime_of


@pytest.fixture
def run(monkeypatch, tmp_path):
    """`rsedge run` in the test's folder, with a detector of bright blobs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rsedge.runtime.Runtime", lambda **options: runtime_of(Runtime, MODEL))
    return lambda *words: CliRunner().invoke(main, ["run", *map(str, words)], catch_exceptions=False)


@pytest.fixture(scope="session")
def strip(tmp_path_factory):
    return Strip(Path(tmp_path_factory.mktemp("strip")))
