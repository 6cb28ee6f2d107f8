import sys
from pathlib import Path

import click

from trysquare.cli import options
from trysquare.doctor.checkup import examine

_COLOURS = {"Ok": "green", "Warn": "yellow", "Fail": "red"}


@click.command()
@click.option("--fix", is_flag=True, help="Create missing folders, and missing sections of your own config.")
@click.option("--yes", is_flag=True, help="Do not ask before each fix.")
@click.option("--image", metavar="NAME", help="With podman or Docker: the image to look for agents in.")
@options.config
def command(fix: bool, yes: bool, image: str | None, config: Path | None) -> None:
    """Check that this machine can measure, and say how to mend what it lacks.

    \b
    Example:
      trysquare doctor --fix --yes
    """
    if yes and not fix:
        raise click.UsageError("--yes answers the questions of --fix. Give both.")
    findings = list(examine(Path(), config, image))
    mended = False
    for _, finding in findings if fix else ():
        if finding.mend and (yes or click.confirm(f"Shall I {finding.mending}?")):
            try:
                finding.mend()
            except OSError as error:
                click.echo(f"could not {finding.mending}: {error.strerror}")
            else:
                click.echo(f"done: {finding.mending}")
                mended = True
    findings = list(examine(Path(), config, image)) if mended else findings
    width = max(len(name) for name, _ in findings)
    for name, finding in findings:
        status = click.style(f"{finding.status:<4}", fg=_COLOURS[finding.status])
        click.echo(f"{status}  {name:<{width}}  " + finding.detail.replace("\n", "\n" + " " * (width + 8)))
    sys.exit(int(any(finding.status == "Fail" for _, finding in findings)))
