import os
import shlex
from pathlib import Path

import click
import tomli_w

from trysquare.cli import options
from trysquare.errors import Refusal
from trysquare.init.blank import Project, describe, render
from trysquare.init.example import build_repository, example_files
from trysquare.spec.config import FILE_NAME, find, load_config


@click.command()
@click.argument("folder", type=options.PATH, default=".")
@click.option("--repo", metavar="PATH", help="Fill in this repository, and score with the built-in checks.")
@click.option("--example", is_flag=True, help="Write a whole experiment that runs offline.")
def command(folder: Path, repo: str | None, example: bool) -> None:
    """Write the files of a new experiment. Never overwrites one.

    \b
    Example:
      trysquare init my-experiment --repo ~/code/my-project
    """
    if repo and example:
        raise click.UsageError("--example brings its own repository. Leave out --repo.")
    steps = _example(folder) if example else _blank(folder, repo)
    steps = [f"cd {shlex.quote(str(folder))}", *steps] if folder != Path() else steps
    click.echo("\nNext:\n" + "\n".join(f"  {number}. {step}" for number, step in enumerate(steps, 1)))


def _example(folder: Path) -> list[str]:

    files = example_files() | {"dodo.py": render("dodo.py", Project())}
    _write(folder, files, essential=list(files))
    build_repository(folder)
    return ["trysquare run    (60 runs of a scripted agent: offline, free, a few seconds)"]


def _blank(folder: Path, repo: str | None) -> list[str]:

    config = find(folder)
    project = describe(repo, config.parent if config else folder) if repo else Project()
    steps = (
        []
        if repo
        else [f"Name your repository in {config or FILE_NAME}, and in scenario.toml with its etalon."]
    )
    if config and repo:
        known = load_config(folder).machine.repos
        name = next(
            (name for name, where in known.items() if Path(where).resolve() == Path(repo).resolve()), None
        )
        # The name may be taken by another repository, which must not be measured in this one's place.
        project.name = name or project.name + "-2" * (project.name in known)
        if not name:
            steps.append(
                f"Add to [repos] in {config}:  {tomli_w.dumps({project.name: project.address}).strip()}"
            )
    names = ["scenario.toml", "prompt.md", "hypothesis.md", "dodo.py", *([] if config else [FILE_NAME])]
    _write(folder, {name: render(name, project) for name in names}, essential=["scenario.toml"])
    return [
        *steps,
        "Write the request in prompt.md, and what you expect in hypothesis.md.",
        "In scenario.toml, set the agent, provider and model, and the cells to compare.",
        *([] if repo else ['Write score.py, or score without code: mode = "checks".']),
        *(
            [f"Optionally, make tasks from its history: trysquare tasks mine {shlex.quote(project.name)}"]
            if repo
            else []
        ),
        "trysquare validate",
        "trysquare run --dry-run    (then without --dry-run, which spends tokens)",
    ]


def _write(folder: Path, files: dict[str, bytes], essential: list[str]) -> None:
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
