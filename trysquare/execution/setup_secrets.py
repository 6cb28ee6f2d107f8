"""The user's credentials that `setup` wrote into a template, where an agent can read and repeat them."""

import json
import os
import subprocess
from pathlib import Path

from trysquare.archive.files import write
from trysquare.execution.redaction import credentials, is_telling
from trysquare.workspace.template import Template


def setup_secrets(template: Template) -> dict[str, str]:
    """Return them by name. They are kept beside the template, which may outlive the shell that had them."""
    if not template.written:
        return {}
    if not (kept := Path(f"{template.tree}.secrets")).exists():
        write(kept, json.dumps(_search(template)).encode())
    return dict(json.loads(kept.read_bytes()))


def _search(template: Template) -> dict[str, str]:
    values = {name: value.strip().partition("\n")[0] for name, value in credentials(os.environ).items()}
    if not (wanted := {value for value in values.values() if is_telling(value)}):
        return {}
    # One pass of grep over all installed files, where Python would make one for each value.
    grep = ["grep", "-rIoF", "--null", "-f", "-", "."]
    patterns = os.fsencode("\n".join(wanted))
    hits = subprocess.run(grep, cwd=template.tree, input=patterns, capture_output=True).stdout
    pairs = (line.partition("\0") for line in os.fsdecode(hits).split("\n"))
    found = {value for path, _, value in pairs if path.removeprefix("./") in template.written}
    return {name: whole for name, whole in credentials(os.environ).items() if values[name] in found}
