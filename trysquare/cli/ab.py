import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trysquare.ab.agent_choice import KEYS
from trysquare.ab.comparison import Comparison, Question, folder_of
from trysquare.ab.outcome import afresh_lines, can_establish_nothing, estimate, write_summary
from trysquare.agents import NAMES, agent
from trysquare.cli import options
from trysquare.cli.gate import NOT_PASSED
from trysquare.cli.graph import execute
from trysquare.cli.paying import ask_to_pay, budgets_of
from trysquare.cli.tasks import shared
from trysquare.errors import Refusal
from trysquare.launch.budget import Budget
from trysquare.launch.launch import Launch
from trysquare.loading import open_matrix
from trysquare.plan.measures import collect
from trysquare.plan.plan import LaunchOptions
from trysquare.rehearsal.matrix import rehearse_all
from trysquare.report.gate import decide
from trysquare.report.text import plain
from trysquare.terminal.plans import announce
from trysquare.terminal.shown_launch import open_launch
from trysquare.wording import shown

_UNFINISHED = "The comparison has not finished. Its log says why, and the next launch goes on from there."
_REFUSED = "The comparison was refused, so there is no verdict. Its log says why, and what to change."


@click.command()
@click.option("--base", metavar="REF", help="The reference's files, or `none`.  [default: the merge base]")
@click.option("--head", metavar="REF", help="The files under test.  [default: the working tree]")
@click.option("--cli", type=click.Choice(NAMES), help="The agent.  [default: the one that is installed]")
@click.option("--provider", metavar="NAME", help="[default: as last time, or as the agent is set up]")
@click.option("--model", metavar="NAME", help="[default: the same]")
@click.option("--thinking", metavar="LEVEL", help="[default: the same]")
@click.option("--command", metavar="COMMAND", help="A program of your own, as the agent.")
@click.option("--head-cli", type=click.Choice(NAMES), help="Ask whether this agent is no worse.")
@click.option("--head-provider", metavar="NAME", help="Ask the same of this provider.")
@click.option("--head-model", metavar="NAME", help="Ask the same of this model, such as a cheaper one.")
@click.option("--head-thinking", metavar="LEVEL", help="Ask the same of this level.")
@click.option(
    "--margin",
    type=options.Positive(0, 1, min_open=True, max_open=True),
    metavar="FRACTION",
    help="Pass when the head is at most this much worse.  [default: 0.1 for another agent or model]",
)
@click.option("--also", multiple=True, metavar="GLOB", help="More agent files, such as a hook's script.")
@click.option("--tasks", type=click.IntRange(min=1), default=10, metavar="N", help="[default: 10]")
@click.option(
    "--repetitions",
    type=click.IntRange(min=1),
    metavar="N",
    help="The most runs of a side on a task.  [default: 180 over the tasks]",
)
@click.option("--test-command", metavar="COMMAND", help="For mining, where the manifests do not tell.")
@click.option("--setup", metavar="COMMAND", help="The same, to install a task's tree.")
@click.option("--retry", is_flag=True, help="Mine again the commits that their tests ruled out.")
@click.option("--into", type=options.PATH, help="The experiment's folder.  [default: in ~/.local/share]")
@click.option("--folder", is_flag=True, help="Print the path of the experiment's folder, and do no more.")
@click.option("--summary", type=options.PATH, help="Write the verdict here, as Markdown fit to publish.")
@options.max_cost
@options.max_tokens
@options.yes
@click.option("--dry-run", is_flag=True, help="Do all that is free and show the plan, but launch nothing.")
def command(
    folder: bool,
    summary: Path | None,
    max_cost: float | None,
    max_tokens: int | None,
    yes: bool,
    dry_run: bool,
    **typed: Any,
) -> None:
    """Find whether your change to the agent's set-up helps.

    Type it in your repository. It makes tasks of the history, compares the working tree's agent
    files with the default branch's, and asks before it spends. Type it again to resume.

    Exits 0 when the head is shown to be better, or with a margin no worse, or when nothing differs.
    Exits 3 when that is not shown, and 1 when there is no verdict: it was stopped, or refused.

    \b
    Example:
      trysquare ab --max-cost 20
    """

    def conclude(heading: str, text: str) -> None:
        if summary:
            write_summary(summary, heading, text)

    if folder:
        click.echo(folder_of(typed["into"], Path()))
        return
    conclude("no verdict yet", _UNFINISHED)
    try:
        _compare(_question(typed), budgets_of(max_cost, max_tokens), yes, dry_run, conclude)
    except (Refusal, click.UsageError):
        # The reason may quote a rule or a prompt, so it is not for publishing.
        conclude("refused", _REFUSED)
        raise


def _compare(
    question: Question, budgets: list[Budget], yes: bool, dry_run: bool, conclude: Callable[[str, str], None]
) -> None:
    comparison, events = Comparison(question, Path()), shared.events(no_progress=False)
    if same := comparison.sameness():
        conclude("nothing to compare", "The two sides give the agent the same. Nothing was spent.")
        events.say(same)
        return
    scenario = comparison.write(shared.CORES, events)
    experiment, archive = open_matrix(scenario, None, None)
    wanted = LaunchOptions(command=shlex.join(["trysquare", "run", shown(scenario)]))
    with open_launch(experiment, archive, wanted, budgets) as launch:
        if archive.exists and not dry_run:  # The plan that is agreed to must be the one that is carried out.
            launch.lock()
        _show(launch, dry_run)
        where = f"For any other `trysquare` command, first: cd {shlex.quote(shown(comparison.folder.path))}"
        for line in (*afresh_lines(launch.plan, comparison.folder), where):
            events.say(line)
        if dry_run:
            events.say(f"Dry run: nothing was launched. The scenario is {shown(scenario)}")
            return
        if yes and can_establish_nothing(launch.plan):
            raise Refusal(
                "Nothing was launched, as --yes does not pay for a design that can establish nothing. "
                "Raise --repetitions or --tasks."
            )
        if launch.plan.pending and not yes:
            if not sys.stdin.isatty():
                raise Refusal("Nothing was launched, as there is no terminal to ask on. To pay, add --yes.")
            ask_to_pay(len(launch.plan.pending))
        code = execute(launch, "matrix", announced=True)
        events.say(where)
        if code or not (measures := collect(experiment, archive)).complete:
            events.say("There is no verdict yet. To go on, type the same `trysquare ab` again.")
            sys.exit(code or 1)
    head = next(name for name in experiment.cells if name != experiment.verdict.reference)
    decision = decide(experiment, measures, archive, head)
    heading = "passed" if decision.passed else "not passed"
    conclude(heading, decision.why)
    events.say(f"\n{heading.capitalize()}: {plain(decision.why)}")
    sys.exit(0 if decision.passed else NOT_PASSED)


def _question(typed: dict[str, Any]) -> Question:
    if empty := [key for key, value in typed.items() if value == ""]:
        raise click.UsageError(f"--{empty[0].replace('_', '-')} is empty. Give it a value, or leave it out.")
    own = {key: value for key in (*KEYS, "command") if (value := typed.pop(key))}
    head = {key: value for key in KEYS if (value := typed.pop(f"head_{key}"))}
    return Question(agent=own, head_agent=head, **typed)


def _show(launch: Launch, dry_run: bool) -> None:
    """Rehearse what is to be paid for, and show the plan."""
    experiment, plan = launch.experiment, launch.plan
    if any(agent(experiment.inputs(run).cli).program for run in plan.pending):
        rehearse_all(experiment, launch.events)
        launch.events.say("")
    executor = None if dry_run and experiment.machine.cluster else launch.executor
    announce(launch, executor, estimate(plan, bool(launch.budgets)))
