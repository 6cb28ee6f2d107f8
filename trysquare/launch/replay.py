"""Rebuilding a run's tree for the user to look at."""

from pathlib import Path

from trysquare.errors import Refusal
from trysquare.launch.launch import Launch
from trysquare.launch.steps import scoring_input
from trysquare.spec.model import Judging, Run
from trysquare.validators.base import BadAnswer
from trysquare.workspace.files import remove


def replay(launch: Launch, run: Run) -> Path:
    """Return a copy of the tree as the agent left it, which stays until the run is replayed again."""
    remove(copy := launch.executor.scratch / "replays" / run.id)
    copy.parent.mkdir(exist_ok=True)
    try:
        launch.executor.rebuild(scoring_input(launch, run, Judging()), copy)
    except BadAnswer as damage:
        raise Refusal(str(damage)) from None
    return copy
