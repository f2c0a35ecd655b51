from pathlib import Path

import pytest
from packaging.requirements import Requirement


def requirements_on(kernel):
    project = pytest.importorskip("tomllib").loads((Path(__file__).parents[2] / "pyproject.toml").read_text())[
        "project"
    ]
    every = map(Requirement, [*project["dependencies"], *project["optional-dependencies"]["gpu"]])
    return [each for each in every if not each.marker or each.marker.evaluate({"platform_release": kernel})]


@pytest.mark.parametrize(
    ("kernel", "is_jetson"), [("5.15.148-tegra", True), ("6.8.12-tegra", True), ("6.8.0-45-generic", False)]
)
def test_an_install_leaves_jetpacks_tensorrt_working_and_gives_a_container_opencv(kernel, is_jetson):
    requirements = requirements_on(kernel)

    def allows_numpy(version):
        return all(version in each.specifier for each in requirements if each.name == "numpy")

    names = {each.name for each in requirements}
    assert "opencv-python-headless" in names
    assert ("tensorrt" in names) != is_jetson
    assert allows_numpy("1.26.4")
    assert allows_numpy("2.2.0") != is_jetson
