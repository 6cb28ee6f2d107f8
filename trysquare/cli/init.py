import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import click
import tomli_w

from trysquare import sandbox
from trysquare.cli import options
from trysquare.errors import Refusal
from trysquare.init.blank import render
from trysquare.init.example import build_repository, example_files
from trysquare.init.project import read_project, require_programs, task_table
from trysquare.spec.config import FILE_NAME, find, is_url, load_config

_FILES = ("scenario.toml", "prompt.md", "hypothesis.md", "dodo.py")
_FILL_IN = (
    "Write the request in prompt.md, and what you expect in hypothesis.md.",
    "In scenario.toml, set the agent, provider and model, and the cells to compare.",
)
_START = ("trysquare validate", "trysquare run --dry-run    (then without --dry-run, which spends tokens)")


@click.command()
@click.argument("folder", type=options.PATH, default=".")
@click.option("--repo", metavar="PATH", help="Read how this repository, or package, is installed and tested.")
@click.option("--example", is_flag=True, help="Write a whole experiment that runs offline.")
def command(folder: Path, repo: str | None, example: bool) -> None:
    """Write the files of a new experiment. Never overwrites one.

    \b
    Example:
      trysquare init my-experiment --repo ~/code/my-project
    """
    if repo and example:
        raise click.UsageError("--example brings its own repository. Leave out --repo.")
    steps = _example(folder) if example else _for_repository(folder, repo) if repo else _blank(folder)
    steps = [f"cd {shlex.quote(str(folder))}", *steps] if folder != Path() else steps
    click.echo("\nNext:\n" + "\n".join(f"  {number}. {step}" for number, step in enumerate(steps, 1)))


def _example(folder: Path) -> list[str]:
    files = example_files() | {"dodo.py": render("dodo.py")}
    _write(folder, files, essential=list(files))
    build_repository(folder)
    return ["trysquare run    (60 runs of a scripted agent: offline, free, a few seconds)"]


def _blank(folder: Path) -> list[str]:
    config = find(folder)
    _write(folder, {name: render(name) for name in (*_FILES, *[FILE_NAME] * (not config))}, _FILES[:1])
    return [
        f"Name your repository in {config or FILE_NAME}, and in scenario.toml with its etalon.",
        *_FILL_IN,
        'Write score.py, or score without code: mode = "checks".',
        *_START,
    ]


def _for_repository(folder: Path, repo: str) -> list[str]:
    if is_url(repo):
        raise Refusal(
            "--repo takes a path. Clone the repository first; a URL can then replace the path in [repos]."
        )
    project, config, steps = read_project(Path(repo)), find(folder), []
    machine = load_config(folder).machine
    # With containers or a cluster, the tools are elsewhere.
    if not (machine.cluster or sandbox.choose(machine.isolation).takes_image):
        require_programs(project)
    address = os.path.relpath(project.top, (config.parent if config else folder).resolve())
    if config:
        known = machine.repos
        name = next((name for name, where in known.items() if Path(where).resolve() == project.top), None)
        # The name may be taken by another repository, which must not be measured in this one's place.
        project.name = name or project.name + "-2" * (project.name in known)
        if not name:
            steps.append(f"Add to [repos] in {config}:  {tomli_w.dumps({project.name: address}).strip()}")
    if not project.test_command:
        steps.append("No manifest says how the project is tested. Set test_command in scenario.toml.")
    names = (*_FILES, *[FILE_NAME] * (not config))
    _write(folder, {name: render(name, task_table(project), address) for name in names}, _FILES[:1])
    mine = f"Optionally, make tasks from its history: trysquare tasks mine {shlex.quote(project.name)}"
    return [*steps, *_FILL_IN, mine, *_START]


def _write(folder: Path, files: dict[str, bytes], essential: Sequence[str]) -> None:
    if taken := [name for name in essential if os.path.lexists(folder / name)]:
        raise Refusal(f"{folder / taken[0]} exists already, so nothing was written. Choose another folder.")
    for name, data in files.items():
        path = folder / name
        if os.path.lexists(path):
            click.echo(f"kept   {path}")
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        click.echo(f"wrote  {path}")
