"""Lists the files of each task's etalon, from a repository that is already on this machine."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from trysquare.errors import Refusal
from trysquare.spec.config import is_url
from trysquare.spec.model import Experiment
from trysquare.workspace.listing import Listing
from trysquare.workspace.repository import Repository, is_commit
from trysquare.workspace.source import source_folder


class Etalon(NamedTuple):
    repository: Repository
    commit: str


def listings(found: Mapping[str, Etalon]) -> Iterator[tuple[str, Listing]]:
    """Yield each task with the files of its etalon."""
    for repository, group in groupby(found, key=lambda task: found[task].repository):
        tasks = list(group)
        yield from zip(
            tasks, Listing.of_commits(repository, [found[task].commit for task in tasks]), strict=True
        )


def etalons(experiment: Experiment, commits: Mapping[tuple[str, str], str]) -> dict[str, Etalon]:
    """Return each task's etalon, where it can be read without the network.

    `commits` holds those that are already settled, by repository and etalon. A URL's is read in our clone.
    """
    machine, wanted = experiment.machine, dict[Repository, dict[str, str]]()
    open_repository = cache(Repository)
    for task in experiment.tasks.values():
        where, commit = machine.repos.get(task.repo), commits.get((task.repo, task.etalon))
        if where and (commit or is_commit(task.etalon) or not is_url(where)):
            folder = (
                source_folder(machine.workdir, task.repo, where, task.etalon)
                if is_url(where)
                else Path(where)
            )
            if folder.is_dir():
                repository = open_repository(folder, task.repo, ours=is_url(where))
                wanted.setdefault(repository, {})[task.id] = commit or task.etalon
    found: dict[str, Etalon] = {}
    for repository, names in wanted.items():
        try:
            present = repository.commits(set(names.values()))
        except Refusal:
            continue  # It is refused where a run needs it.
        found |= {task: Etalon(repository, present[name]) for task, name in names.items() if name in present}
    return {task: found[task] for task in experiment.tasks if task in found}
