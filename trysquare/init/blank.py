"""Makes a new experiment's files."""

from typing import Any

import jinja2
import tomli_w

from trysquare import sandbox
from trysquare.spec.model import Isolation


def render(name: str, task: dict[str, Any] | None = None, address: str = "path/or/url") -> bytes:
    """Return one file. `task` has the `[task]` table of a real repository, which lies at `address`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    environment.globals |= {
        "pair": lambda key, value: tomli_w.dumps({key: value}).strip(),
        "sandbox_problem": lambda: sandbox.choose(Isolation()).problem(),
    }
    values = {"task": task or {"repo": "my-repo", "etalon": "v1.0"}, "real": bool(task), "address": address}
    return environment.get_template(f"{name}.j2").render(values).encode()
