import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import chain
from pathlib import Path

import click
import cv2
import pytest
import rasterio
from click.testing import CliRunner

import rsedge
from fixtures.geotags import HOVER, write_photo
from rsedge.cli import main
from rsedge.synthetic import render_scene, write_clip, write_dataset

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = main.list_commands(click.Context(main))


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """What the examples take a reader to have. All are of one size, so that few input shapes are compiled."""
    folder, hw, lat, lon = tmp_path_factory.mktemp("reader"), (180, 320), HOVER["lat"], HOVER["lon"]
    write_clip(folder / "flight.mp4", frames=3, hw=hw)
    for name in ("clip.mp4", "thermal.mp4"):
        shutil.copy(folder / "flight.mp4", folder / name)
    rows = [f"{time},{lat},{lon},80,0,-90" for time in (0, 1)]
    (folder / "flight.csv").write_text("\n".join(["time,lat,lon,height,yaw,pitch", *rows]))
    write_dataset(folder / "my-data", train=2, val=1, hw=hw)

    image = render_scene(seed=0, hw=hw).image
    cv2.imwrite(str(folder / "photo.jpg"), image)
    (folder / "photos").mkdir()
    write_photo(folder / "photos" / "DJI_0001.JPG", image, HOVER | {"pitch": -90})
    place = {"crs": "EPSG:32632", "transform": rasterio.Affine(0.1, 0, 5e5, 0, -0.1, 5e6)}
    with rasterio.open(folder / "ortho.tif", "w", "GTiff", *hw[::-1], 3, dtype="uint8", **place) as ortho:
        ortho.write(image[..., ::-1].transpose(2, 0, 1))
    ring = [[lon, lat], [lon + 0.001, lat], [lon, lat + 0.001], [lon, lat]]
    area = {"type": "Feature", "properties": {"name": "north"}, "geometry": {"type": "Polygon", "coordinates": [ring]}}
    (folder / "areas.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [area]}))
    return folder


def examples_of(page, languages="python|sh"):
    blocks = re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code.replace("\\\n", "")) for language, code in blocks]


def run_line(line):
    """A plain rsedge command runs in this process, since starting one would take longer than the command."""
    if line.startswith("rsedge ") and not re.search(r" [|>&]", line):
        result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"
    else:
        subprocess.run(["sh", "-ec", line], check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, users_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "reader"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for language, code in examples_of(page):
        if language == "python":
            exec(compile(code, f"An example in {page.name}", "exec"), {"__name__": "__main__"})
        else:
            for line in code.splitlines():
                run_line(line)


def test_the_examples_that_cannot_run_here_have_options_that_exist():
    code = "".join(code for page in PAGES for _, code in examples_of(page, "console"))
    commands = re.findall(r"\brsedge (\w+) (--.*)", code)

    assert commands
    for name, words in commands:
        command = main.get_command(click.Context(main), name)
        command.make_parser(click.Context(command)).parse_args(shlex.split(words, comments=True))


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "python-api.md").read_text()

    assert [name for name in rsedge.__all__ if not re.search(rf"`(rsedge\.)?{name}\b", page)] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def options_of(name):
    return [each for each in main.get_command(click.Context(main), name).params if isinstance(each, click.Option)]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_on_the_command_line_page_or_one_that_its_command_links_to(name):
    page = ROOT / "docs" / "command-line.md"
    [row] = re.findall(rf"^\| `{name}` \| [A-Z].*", page.read_text(), re.MULTILINE)
    text = "".join(each.read_text() for each in [page, *(page.parent / f for f in re.findall(r"\(([\w-]+\.md)", row))])

    flags = [[*option.opts, *option.secondary_opts] for option in options_of(name)]
    assert [names for names in flags if not re.search(rf"({'|'.join(names)})(?![\w-])", text)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_every_option_and_lists_the_command_uncut(name):
    listing = CliRunner().invoke(main, ["--help"], terminal_width=78).output

    assert re.search(rf"^  {name} .*\w\.$", listing, re.MULTILINE)
    assert [option.name for option in options_of(name) if not option.help] == []


def test_help_puts_a_few_main_options_first_and_loses_none():
    for name in COMMANDS:
        sections = CliRunner().invoke(main, [name, "--help"]).output.partition("\nOptions:\n")[2].split("\n\n")
        flags = [re.findall(r"^  (?:-h, )?(--[\w-]+)", section, re.MULTILINE) for section in sections]

        assert len(flags[0]) <= 10
        assert sorted(chain(*flags)) == sorted(["--help", *(option.opts[0] for option in options_of(name))])
