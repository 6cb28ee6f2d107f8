from pathlib import Path

import click

from trysquare.cli import options
from trysquare.errors import Refusal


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
    from trysquare.measuring import readiness, wording
    from trysquare.measuring.screen import Screen
    from trysquare.measuring.site import Site
    from trysquare.spec.load import load

    experiment, say = load(scenario, config), Screen().say
    readiness.check_files(experiment)
    commits = readiness.local_commits(experiment, experiment.tasks.values(), {})
    say(f"{experiment.title}\n  matrix     {wording.size(experiment)}")
    pins = list(dict.fromkeys((task.repo, task.etalon) for task in experiment.tasks.values()))
    for repo, etalon in pins[:5]:
        commit = commits.get((repo, etalon), "")[:12] or "a URL: resolved when a run starts"
        say(f"  etalon     {etalon} of {repo} ({commit})")
    if len(pins) > 5:
        say(f"             and {len(pins) - 5} more")
    for validator in experiment.validators:
        say(f"  validator  {validator.name}: {', '.join(validator.metrics)}")
    say(f"  verdict    {experiment.verdict.criterion}, against {experiment.verdict.reference!r}")
    site = Site.of(experiment, experiment.file)
    if cluster := experiment.machine.cluster:
        say(f"  cluster    {cluster.address}, whose workers `trysquare doctor` and `run` check")
    here = ping or not cluster
    problems = list(readiness.machine_problems(experiment, site.sandbox, experiment.cells)) if here else []
    for line in (
        *wording.blindness(experiment),
        *wording.oversights(experiment),
        *(f"! {problem}" for problem in problems),
    ):
        say(line)
    if ping:
        from trysquare.measuring.ping import ping_all

        if problems or not ping_all(experiment, site, say):
            raise Refusal("Not every agent answered. Mend that before you run the matrix.")
    say("ok")
