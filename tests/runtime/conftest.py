import pytest

from fixtures.spots import spot_model
from rsedge import Runtime
from rsedge.synthetic import render_scene


@pytest.fixture(scope="package")
def spots():
    """A real OpenVINO runtime, whose model finds red, green and blue cells."""
    with Runtime(spot_model(), device="cpu") as runtime:
        yield runtime


@pytest.fixture(scope="package")
def bundled():
    with Runtime(device="cpu") as runtime:
        yield runtime


@pytest.fixture(scope="package")
def scene():
    return render_scene(7, (720, 1280), objects=80, car_px=40)
