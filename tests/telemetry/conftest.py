import pytest

from fixtures import flight
from fixtures.spots import spot_model
from rsedge import Runtime
from tests.ops.painted import BlobRunner


@pytest.fixture(scope="package")
def blobs():
    with Runtime(spot_model(), runner=BlobRunner, imgsz=320, nms="none") as runtime:
        yield runtime


@pytest.fixture(scope="package")
def clip(tmp_path_factory):
    return flight.write_video(tmp_path_factory.mktemp("flight") / "flight.mp4", 4)
