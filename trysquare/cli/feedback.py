from pathlib import Path
from textwrap import indent

import click

from trysquare import wording
from trysquare.cli import options
from trysquare.errors import Refusal
from trysquare.loading import open_matrix
from trysquare.terminal.screen import Screen


@click.command()
@options.scenario
@options.out
@options.repetitions
@options.config
def command(scenario: Path, out: Path | None, repetitions: int | None, config: Path | None) -> None:
    """Read, cell by cell, what the agents said about their prompts.

    It needs `prompt_feedback = true` in [task] when the runs are made.

    \b
    Example:
      trysquare feedback scenario.toml -o out
    """
    experiment, archive = open_matrix(scenario, out, config, repetitions=repetitions)
    if not experiment.prompt_feedback:
        raise Refusal(
            f"{scenario} asks for no feedback. Set prompt_feedback = true in [task] before measuring."
        )
    entries = sorted(
        (e for e in archive.runs.values() if e.result), key=lambda e: (e.run.task, e.run.repetition)
    )
    if not entries:
        raise archive.nothing_measured()
    say = Screen().say
    for cell in dict.fromkeys([*experiment.cells, *(entry.run.cell for entry in entries)]):
        said = [(entry.run, entry.transcript().feedback) for entry in entries if entry.run.cell == cell]
        say(f"{cell}: from {sum(bool(text) for _, text in said)} of {wording.counted(len(said), 'run')}")
        for run, text in said:
            if text:
                say(f"  {wording.label(run)}\n{indent(text, '    ')}")
