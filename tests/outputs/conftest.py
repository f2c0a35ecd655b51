import pytest

from tests.outputs.browser import chromium
from tests.outputs.runs import lay_out


@pytest.fixture(scope="module")
def _chromium(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as driver:
        yield driver


@pytest.fixture
def browser(_chromium):
    yield _chromium
    _chromium.get("about:blank")
    _chromium.delete_network_conditions()
    _chromium.execute_cdp_cmd("Network.setBlockedURLs", {"urls": []})
    _chromium.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The working folder, with spots.onnx and clip.mp4 in it."""
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path)
    return tmp_path
