"""Finds the repository to mine, and the range of its commits. It is only ever read."""

from pathlib import Path

from trysquare.errors import Refusal, suggestion
from trysquare.init.project import find_top
from trysquare.spec.config import is_url
from trysquare.spec.model import Machine
from trysquare.workspace.repository import Repository


def find_repository(given: str, machine: Machine) -> tuple[Repository, str]:
    """Return the repository, under its name in the config or a free one, and the folder that was given."""
    where = machine.repos.get(given, given)
    if is_url(where):
        raise Refusal(f"Mining reads a repository on this machine. Clone {where}, and give the clone's path.")
    path = Path(where).expanduser().resolve()
    if not path.is_dir():
        raise Refusal(
            f"There is no folder {where}. Give a repository's path, or a name from [repos]. "
            f"{suggestion(given, machine.repos)}"
        )
    folder, path = path, find_top(path)
    names = [name for name, other in machine.repos.items() if Path(other).resolve() == path]
    name = given if given in names else names[0] if names else path.name
    while name in machine.repos and name not in names:
        name += "-2"
    return Repository(path, name), "/".join(folder.relative_to(path).parts)


def span(repository: Repository, rev: str) -> tuple[str | None, str]:
    """Return the commit to stop at, if any, and the one to go back from."""
    old, _, new = rev.rpartition("..")

    def commit(name: str) -> str:
        if not (name.isprintable() and (found := repository.objects([f"{name}^{{commit}}"]))):
            raise Refusal(f"The repository {repository.name!r} has no commit {name!r}. Check --rev.")
        return found[f"{name}^{{commit}}"][0]

    tip = commit(new or "HEAD")
    # Their common ancestor, since the clone that is mined holds nothing but the tip's history.
    since = repository.ask("merge-base", commit(old), tip).decode().strip() if old else ""
    return since or None, tip
