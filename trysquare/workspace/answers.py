"""Refuses an etalon from which an agent could read its task's hidden tests or solution."""

from pathlib import Path

from trysquare.errors import Refusal
from trysquare.spec.model import Experiment, Task
from trysquare.workspace.git import paths
from trysquare.workspace.repository import Repository


def check_answers_are_absent(experiment: Experiment, task: Task, repository: Repository, commit: str) -> None:
    """Look for the answers where they would be had the experiment been committed: under their own paths."""
    hidden, origins = task.judging.hidden, experiment.contents.origins
    # A hidden test may be taken from the project's own tests, whose earlier version is no secret.
    own_places = set(hidden.files) if hidden else set()
    places = {place for key in task.answers if (place := _place_in_git(origins[key]))} - own_places
    if not places:
        return
    names = [f":(literal){place}" for place in sorted(places)]
    if any(cell.inputs[task.id].history for cell in experiment.cells.values()):
        found = repository.ask(
            "log", "--format=", "--name-only", "-z", "--full-history", commit, "--", *names
        )
    else:
        found = repository.ask("ls-tree", "-r", "--name-only", "-z", commit, "--", *names)
    if found:
        raise Refusal(
            f"The agent could read {paths(found)[0].strip()}, which gives the task away: it was committed to "
            f"{repository.name!r} at or before {task.etalon}. Choose an earlier etalon; or tag a commit "
            "without the experiment, and set history = false under [task]."
        )


def _place_in_git(file: Path) -> str | None:
    real = file.resolve()
    top = next((folder for folder in real.parents if (folder / ".git").exists()), None)
    return str(real.relative_to(top)) if top else None
