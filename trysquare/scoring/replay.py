"""A run's tree, rebuilt to look at."""

from pathlib import Path

from trysquare.archive.run_folder import RunFolder
from trysquare.measuring.launch import Launch
from trysquare.scoring.subject import Subject, rebuilt
from trysquare.spec.model import Judging
from trysquare.workspace.files import remove, system


def replay(launch: Launch, entry: RunFolder) -> Path:
    """The copy stays in the workdir until it is replayed again."""
    subject, copy = Subject.of(entry, Judging()), launch.site.scratch / "replays" / entry.run.id
    launch.archive.recall_inputs(subject.inputs, launch.site.contents)
    remove(copy)
    copy.parent.mkdir(exist_ok=True)
    with rebuilt(launch.site, subject) as tree:
        system("cp", "-a", tree, copy)
    return copy
