"""Refuses an etalon from which an agent could read its task's hidden tests or solution."""

from pathlib import Path

from trysquare.errors import Refusal
from trysquare.spec.model import Experiment, Task
from trysquare.workspace.git import paths
from trysquare.workspace.repository import Repository


def check_answers_are_absent(experiment: Experiment, repository: Repository, commits: dict[str, str]) -> None:
    """Look for the answers where committing the experiment would have put them. `commits` are by task id."""
    places = {task: _places(experiment, experiment.tasks[task]) for task in commits}
    # One walk of the history clears a whole suite.
    if not _committed(repository, set(commits.values()), set().union(*places.values()), history=True):
        return
    for task, commit in commits.items():
        history = any(cell.inputs[task].history for cell in experiment.cells.values())
        if found := _committed(repository, {commit}, places[task], history=history):
            raise Refusal(
                f"The agent could read {found[0]}, which gives the task away: it was committed to "
                f"{repository.name!r} at or before {experiment.tasks[task].etalon}. Choose an earlier one; "
                "or tag a commit without the experiment, and set history = false under [task]."
            )


def _committed(repository: Repository, commits: set[str], places: set[str], *, history: bool) -> list[str]:
    if not (history and places):
        found = repository.objects(f"{c}:{place}" for c in commits for place in places) if places else {}
        return sorted(name.partition(":")[2] for name in found)
    asked = "\n".join([*commits, "--", *(f":(literal){place}" for place in places)]).encode()
    options = ("--format=", "--name-only", "-z", "--full-history", "--no-renames", "--no-follow", "--stdin")
    return [name.strip() for name in paths(repository.ask("log", *options, stdin=asked))]


def _places(experiment: Experiment, task: Task) -> set[str]:
    found = (_place_in_git(experiment.contents.origins[key]) for key in task.answers)
    # A hidden test may be taken from the project's own tests, whose earlier version is no secret.
    return set(filter(None, found)).difference(task.judging.hidden.files if task.judging.hidden else ())


def _place_in_git(file: Path) -> str | None:
    real = file.resolve()
    top = next((folder for folder in real.parents if (folder / ".git").exists()), None)
    return str(real.relative_to(top)) if top else None
