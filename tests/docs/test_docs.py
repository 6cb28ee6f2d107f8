"""The manual against the product."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from tests.support import ROOT
from trysquare.cli import main
from trysquare.loading import load
from trysquare.spec.config import ConfigFile
from trysquare.spec.strict import convert
from trysquare.validators import whole_scenario_type

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text())


def merged(base, part):
    tables = {key: base[key] | value for key, value in part.items() if isinstance(base.get(key), dict)}
    return base | part | tables


@each_page
def test_every_toml_example_has_only_real_keys_of_the_right_types(page):
    whole = tomllib.loads(blocks("scenario.md", "toml")[0])
    for part in map(tomllib.loads, blocks(page, "toml")):
        if part.keys() <= set(ConfigFile.__struct_fields__) - {"harness"}:
            convert(part, ConfigFile, page)
        else:
            convert(merged(whole, part), whole_scenario_type(), page)


def test_the_scenario_examples_load_with_the_cells_that_the_page_names(lab):
    whole, grid = map(tomllib.loads, blocks("scenario.md", "toml"))
    lab.scenario = whole
    assert list(lab.load().cells) == ["baseline", "rule"]
    lab.scenario = whole | grid
    lab.save()
    *first, last = (f"`{name}`" for name in load(lab.folder).cells)
    assert f"{', '.join(first)} and {last}, in that order" in (ROOT / "docs/scenario.md").read_text()


@each_page
def test_every_command_line_names_a_real_command_and_real_options(page):
    fenced = "".join(block for kind in ("sh", "console", "yaml") for block in blocks(page, kind)).replace(
        "\\\n", " "
    )
    lines = re.findall(r"(?m)^(?:\$ |\s*run: )?trysquare ([^\n|>]+)", fenced)
    for line in lines + re.findall(r"`trysquare ([a-z][^`]*)`", page.read_text()):
        command, words = main, shlex.split(line, comments=True)
        while isinstance(command, click.Group) and words:
            command = command.get_command(None, words.pop(0))
            assert command, line
        known = {"--help", *(option for parameter in command.params for option in parameter.opts)}
        assert line.startswith("doit") or {word for word in words if word.startswith("-")} <= known, line


@each_page
def test_every_link_leads_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.+?)\)", page.read_text())
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], anchor


@pytest.mark.slow
def test_the_walk_through_and_the_doit_commands_run_as_written(lab):
    text = "".join(blocks("getting-started.md", "console") + blocks("commands.md", "console"))
    script = "\n".join(line[2:] for line in text.splitlines() if line.startswith("$ "))
    env = (
        os.environ
        | lab.env
        | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "TMPDIR": str(lab.root)}
    )
    done = subprocess.run(["sh", "-ec", script], cwd=lab.root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"to do +(\d+) runs", done.stdout) == ["60", "0", "10", "0"]


def test_the_validator_example_passes_its_own_test():
    [example], names = blocks("validators.md", "python"), {"__name__": "example"}
    exec(example, names)
    names["test_three_files_are_not_small"]()


@pytest.mark.parametrize("name", ["scenario", "config", "tasks"])
def test_the_shipped_schemas_are_the_loaders_own(lab, name):
    assert lab("schema", name) == (ROOT / f"docs/schemas/{name}.schema.json").read_text()
