import re
import sys
from pathlib import Path

import click

from trysquare import wording
from trysquare.archive.folder import Archive
from trysquare.cli import options
from trysquare.cli.graph import execute
from trysquare.errors import Refusal
from trysquare.launch.replay import replay
from trysquare.loading import load
from trysquare.terminal.shown_launch import open_launch


@click.command()
@click.argument("folder", type=options.PATH)
@click.option("--scenario", type=options.PATH, default="scenario.toml", show_default=True)
@click.option(
    "--rescore", is_flag=True, help="Instead, run the free validators again on every run, and render."
)
@options.config
def command(folder: Path, scenario: Path, rescore: bool, config: Path | None) -> None:
    """Rebuild runs' trees from the etalon and their patches.

    FOLDER is a matrix's archive, or one cell's or one run's folder within it.

    \b
    Example:
      trysquare replay out/scope_v1_scripted_dice_n10/runs/none_vague
    """
    experiment, folder = load(scenario, config), folder.resolve()
    own = Archive.of(experiment, folder)
    found = own if own.exists else Archive.named(folder)
    if not found.exists:
        raise Refusal(f"{found.folder} holds measures without their runs, so there is no tree to rebuild.")
    if (count := re.search(r"_n(\d+)$", found.folder.name)) and int(count[1]) != experiment.repetitions:
        experiment = load(scenario, config, repetitions=int(count[1]))
    with open_launch(experiment, found) as launch:
        if rescore:
            sys.exit(execute(launch, "--always-execute", "render"))
        launch.lock()
        entries = [e for e in found.runs.values() if e.result and e.folder.is_relative_to(folder)]
        if not entries:
            raise Refusal(f"{folder} holds no finished run. Give another folder.")
        for entry in sorted(
            entries, key=lambda entry: (entry.run.repetition, entry.run.cell, entry.run.task)
        ):
            launch.events.say(f"{wording.label(entry.run)}  {replay(launch, entry.run)}")
