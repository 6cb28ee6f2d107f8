from contextlib import closing
from pathlib import Path

import click
from msgspec.structs import replace

from trysquare.cli import options
from trysquare.cluster import choose_executor
from trysquare.errors import Refusal
from trysquare.execution.host import Host
from trysquare.execution.requirements import Requirements
from trysquare.launch.events import Events
from trysquare.launch.ping import ping_all
from trysquare.loading import load
from trysquare.plan.cell_differences import CellDifferences
from trysquare.plan.preconditions import check_extensions, check_files, local_commits, oversights
from trysquare.terminal.cell_differences import difference_lines
from trysquare.terminal.scenario import blindness, size
from trysquare.terminal.screen import Screen
from trysquare.validators import MODES


@click.command()
@options.scenario
@click.option("--ping", is_flag=True, help="Send one short, paid prompt to each distinct agent and judge.")
@options.config
def command(scenario: Path, ping: bool, config: Path | None) -> None:
    """Check the files as `run` would, and write nothing.

    \b
    Example:
      trysquare validate scenario.toml
    """
    experiment, events = load(scenario, config), Events(Screen().show)
    say, cluster = events.say, experiment.machine.cluster
    check_files(experiment)
    for validator in () if cluster else experiment.validators:
        if problem := MODES[validator.mode].problem(validator):
            raise Refusal(problem)
    commits = local_commits(experiment, experiment.tasks.values(), {})
    check_extensions(experiment, at_urls=True)
    differences = CellDifferences(experiment, commits)
    differences.check(experiment.cells)
    say(f"{experiment.title}\n  matrix     {size(experiment)}")
    pins = list(dict.fromkeys((task.repo, task.etalon) for task in experiment.tasks.values()))
    for repo, etalon in pins[:5]:
        commit = commits.get((repo, etalon), "")[:12] or "a URL: resolved when a run starts"
        say(f"  etalon     {etalon} of {repo} ({commit})")
    if len(pins) > 5:
        say(f"             and {len(pins) - 5} more")
    for validator in experiment.validators:
        say(f"  validator  {validator.name}: {', '.join(validator.metrics)}")
    say(f"  verdict    {experiment.verdict.criterion}, against {experiment.verdict.reference!r}")
    if cluster:
        say(f"  cluster    {cluster.address}, whose workers `--ping`, `trysquare doctor` and `run` check")
    with closing(choose_executor(Host.of(experiment, experiment.file), say)) as executor:
        needed = replace(Requirements.of(experiment, experiment.cells), validators=())
        missing = executor.missing(needed) if ping or not cluster else []
        for line in (
            *difference_lines(differences),
            *blindness(experiment),
            *oversights(experiment),
            *(f"! {problem}" for problem in missing),
        ):
            say(line)
        if ping and (missing or not ping_all(experiment, executor, events)):
            raise Refusal("Not every agent answered. Mend that before you run the matrix.")
    say("ok")
