"""Makes a new experiment's files."""

import os
from pathlib import Path

import jinja2
import tomli_w
from msgspec import Struct

from trysquare import sandbox
from trysquare.errors import Refusal
from trysquare.spec.config import is_url
from trysquare.spec.model import Isolation
from trysquare.workspace.repository import Repository

# The first file that a repository has says how its tests are likely run.
_TEST_COMMANDS = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "pyproject.toml": "python3 -m pytest -q",
    "setup.py": "python3 -m pytest -q",
    "package.json": "npm test",
}


class Project(Struct):
    name: str = "my-repo"
    address: str = "path/or/url"
    etalon: str = "v1.0"
    test_command: str | None = None
    real: bool = False


def describe(repo: str, config_folder: Path) -> Project:
    """Describe a repository of this machine, as it stands at HEAD."""
    if is_url(repo):
        raise Refusal(
            "--repo takes a path. Clone the repository first; a URL can then replace the path in [repos]."
        )
    path = Path(repo).expanduser().resolve()
    repository = Repository(path, path.name)
    if not (head := repository.objects(["HEAD"])):
        raise Refusal(f"The repository at {path} has no commit to measure. Commit something first.")
    listing = repository.ask("for-each-ref", "--points-at=HEAD", "--format=%(refname:lstrip=2)", "refs/tags")
    tags = listing.decode().split()
    present = repository.objects(f"HEAD:{name}" for name in _TEST_COMMANDS)
    command = next((command for name, command in _TEST_COMMANDS.items() if f"HEAD:{name}" in present), None)
    address = os.path.relpath(path, config_folder.resolve())
    return Project(path.name, address, tags[-1] if tags else head["HEAD"][0], command, real=True)


def render(name: str, project: Project) -> bytes:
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
    return environment.get_template(f"{name}.j2").render(project=project).encode()
