import click
import msgspec

from trysquare.spec.config import ConfigFile
from trysquare.spec.schema import TasksFile
from trysquare.validators import whole_scenario_type


@click.command()
@click.argument("file", type=click.Choice(["scenario", "config", "tasks"]))
def command(file: str) -> None:
    """Print a file's JSON Schema, for completion in editors.

    Editors that use Taplo find it through a first line such as: #:schema ./scenario.schema.json

    \b
    Example:
      trysquare schema scenario > scenario.schema.json
    """

    kinds = {"scenario": whole_scenario_type(), "config": ConfigFile, "tasks": TasksFile}
    click.echo(msgspec.json.format(msgspec.json.encode(msgspec.json.schema(kinds[file]))).decode())
