import pytest

from rsedge import Runtime
from tests.backends.spots import spot_model
from tests.ops.painted import BlobRunner
from tests.telemetry import flight


@pytest.fixture(scope="package")
def blobs():
    with Runtime(spot_model(), runner=BlobRunner, imgsz=320, nms="none") as runtime:
        yield runtime


@pytest.fixture(scope="package")
def clip(tmp_path_factory):
    return flight.write_video(tmp_path_factory.mktemp("flight") / "flight.mp4", 4)
