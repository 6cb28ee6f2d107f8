"""Finds the user's credentials that `install` or `setup` wrote, where an agent can read and repeat them."""

import json
import os
import subprocess
from collections.abc import Container
from pathlib import Path

from trysquare.archive.files import write
from trysquare.execution.redaction import credentials, is_telling
from trysquare.workspace.layer import Layer


def setup_secrets(layer: Layer, written: Container[str] | None = None) -> dict[str, str]:
    """Return those in the `written` files, or in any. They are kept, since a layer may outlive the shell."""
    if not (kept := Path(f"{layer.tree}.secrets")).exists():
        write(kept, json.dumps(_search(layer.tree, written)).encode())
    return dict(json.loads(kept.read_bytes()))


def _search(tree: Path, written: Container[str] | None) -> dict[str, str]:
    values = {name: value.strip().partition("\n")[0] for name, value in credentials(os.environ).items()}
    if not (wanted := {value for value in values.values() if is_telling(value)}):
        return {}
    # One pass of grep over all installed files, where Python would make one for each value.
    grep = ["grep", "-rIoF", "--null", "-f", "-", "."]
    patterns = os.fsencode("\n".join(wanted))
    hits = subprocess.run(grep, cwd=tree, input=patterns, capture_output=True).stdout
    pairs = (line.partition("\0") for line in os.fsdecode(hits).split("\n"))
    found = {value for path, _, value in pairs if written is None or path.removeprefix("./") in written}
    return {name: whole for name, whole in credentials(os.environ).items() if values[name] in found}
