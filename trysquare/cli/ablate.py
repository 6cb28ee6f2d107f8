import math
import shlex
import sys
from pathlib import Path

import click

from trysquare.ablation.files import Ablation
from trysquare.ablation.parts import By
from trysquare.ablation.scenarios import TRIMMED
from trysquare.archive.folder import Archive
from trysquare.cli import options
from trysquare.cli.graph import execute
from trysquare.cli.paying import ask_to_pay
from trysquare.errors import Refusal
from trysquare.loading import load, open_matrix
from trysquare.plan.measures import collect
from trysquare.plan.plan import LaunchOptions
from trysquare.report.analysis import Analysis
from trysquare.report.tables import TextTable
from trysquare.spec.model import Experiment
from trysquare.terminal.plans import announce
from trysquare.terminal.screen import Screen
from trysquare.terminal.shown_launch import open_launch
from trysquare.wording import shown


@click.command()
@click.argument("file", type=options.PATH)
@options.scenario
@options.out
@click.option(
    "--by",
    type=click.Choice(["heading", "bullet"]),
    default="heading",
    help="Split the file at its headings (the default), or also at its bullets.",
)
@options.yes
@click.option("--dry-run", is_flag=True, help="Write the scenario and show the plan, but launch nothing.")
@click.option(
    "--repetitions", type=click.IntRange(min=1), help="Run every mix on every task, this many times."
)
@click.option(
    "--margin",
    type=click.FloatRange(0, min_open=True),
    help="How much worse the trimmed file may be.  [default: the scenario's, or 0.1 for a rate]",
)
@options.config
def command(
    file: Path,
    scenario: Path,
    out: Path | None,
    by: By,
    yes: bool,
    dry_run: bool,
    repetitions: int | None,
    margin: float | None,
    config: Path | None,
) -> None:
    """Find which parts of a rules file earn their tokens.

    It runs mixes of the parts on the scenario's tasks and agent, with each part in half of the runs.
    Then it writes the trimmed file, and a scenario that tests it against the whole. Run it again
    to resume.

    \b
    Example:
      trysquare ablate AGENTS.md scenario.toml
    """
    if margin is not None and not math.isfinite(margin):
        raise click.UsageError("--margin takes a finite number, such as 0.1 for 10 points.")
    ablation, say = Ablation(file, load(scenario, config), by, margin), Screen().say
    ablation.write_mixes(repetitions, out, config)
    parts = [[part.title, f"{part.tokens:,}"] for part in ablation.rules.parts]
    say(
        "\n".join(
            [*TextTable(["part", "tokens"], parts).lines(), "", f"Wrote {shown(ablation.scenario)}.", ""]
        )
    )

    experiment, archive = open_matrix(ablation.scenario, out, config)
    paths = [word for flag, path in (("-o", out), ("--config", config)) if path for word in (flag, str(path))]
    wanted = LaunchOptions(command=shlex.join(["trysquare", "run", shown(ablation.scenario), *paths]))
    with open_launch(experiment, archive, wanted) as launch:
        if dry_run:
            announce(launch, None if experiment.machine.cluster else launch.executor)
            say("Dry run: nothing was launched.")
            return
        if archive.exists:  # The plan that is agreed to must be the one that is carried out.
            launch.lock()
        announce(launch, launch.executor)
        if not yes and (launch.plan.pending or launch.plan.judgements):
            ask_to_pay(len(launch.plan.pending))
        if code := execute(launch, "matrix", announced=True):
            say("To go on, type the same `trysquare ablate` again.")
            sys.exit(code)
    say("\n".join(["", *_trim(ablation, experiment, archive, paths)]))


def _trim(ablation: Ablation, experiment: Experiment, archive: Archive, paths: list[str]) -> list[str]:
    """Write the trimmed file and its test, and return what to tell the user."""
    analysis, parts = Analysis(experiment, collect(experiment, archive), archive), ablation.rules.parts
    if any(not one.criterion or one.criterion.withheld for one in analysis.sections):
        raise Refusal("No trimmed file is written, since not every part could be weighed. See the report.")
    earning = {one.title for one in analysis.sections if one.earns_its_place}
    if len(kept := [part for part in parts if part.title in earning]) == len(parts):
        return ["Every part earns its place, so there is nothing to trim."]
    is_rate = any(one.criterion and one.criterion.kind == "rate" for one in analysis.sections)
    stayed, test = ablation.write_trimmed(kept, is_rate), [shown(ablation.trimmed_scenario), *paths]
    tokens, whole = (sum(part.tokens for part in own) for own in (kept, parts))
    made = f"Parts shown to earn their place: {len(kept)} of {len(parts)}. Wrote {shown(ablation.trimmed)}"
    made += f": about {tokens:,} of {whole:,} tokens." if kept else ", which holds no rule."
    lines = [] if ablation.trimmed in stayed else [made]
    lines += [f"! {shown(path)} is left as it was. Delete it to have it written again." for path in stayed]
    if not (is_rate or ablation.margin):
        lines += [f"! Set [verdict] margin in {test[0]}: how much worse the mean may be, in its own unit."]
    return [
        *lines,
        "No deletion is shown to be safe until this passes. The first line shows the plan, the second pays:",
        f"  {shlex.join(['trysquare', 'run', *test, '--dry-run'])}",
        f"  {shlex.join(['trysquare', 'run', *test])}",
        f"  {shlex.join(['trysquare', 'gate', *test, '--cell', TRIMMED])}",
    ]
