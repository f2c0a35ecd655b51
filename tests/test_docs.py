import os
import re
import subprocess
import sys
from itertools import chain
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from rsedge.cli import main
from rsedge.synthetic import write_clip

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = main.list_commands(click.Context(main))
RUNNERS = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}


def examples_of(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    write_clip(tmp_path / "clip.mp4", frames=5, hw=(180, 320))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, code in examples_of(page):
        ran = subprocess.run([*RUNNERS[language], code], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert ran.returncode == 0, f"{code}\n{ran.stderr}"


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
