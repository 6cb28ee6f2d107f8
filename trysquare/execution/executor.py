"""What every executor offers, and what goes in and out of an attempt."""

from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from trysquare.archive.files import write
from trysquare.archive.records import RESULTS, Cause, Change, Conditions, Ending, Given, Usage
from trysquare.execution.requirements import Requirements
from trysquare.spec.model import Contents, Digest, Inputs, Validator
from trysquare.validators.base import Answer, ScoringInput
from trysquare.workspace.source import Source

SENT = "sent"
"""The file that names the worker, in the folder of an attempt that went to a cluster."""


class AttemptSpec(Struct, frozen=True):
    """One paid call of an agent or a judge."""

    inputs: Inputs
    contents: Contents
    """The files behind the digests of `inputs`."""
    commit: str = ""
    """Without one the agent gets an empty folder, as a judge does."""
    feedback: bool = False
    answer: tuple[str, ...] = ()
    """The metrics that a judge must give."""
    endpoint: str | None = None
    """In a rehearsal, the scripted model to call instead of the provider."""


class AttemptResult(Struct):
    """What an attempt gave, beside the files in `files_of(folder)`."""

    ending: Ending
    detail: str = ""
    cause: Cause | None = None
    retry_at: float | None = None
    usage: Usage | None = None
    duration: float = 0
    started: datetime | None = None
    refused: list[str] = []
    patch: Digest = ""
    changes: list[Change] = []
    answer: dict[str, Any] | None = None
    asked: tuple[str, ...] = ()
    """The metrics that a judge was to give in `answer`."""
    inputs: Inputs | None = None
    conditions: Conditions | None = None
    model: str | None = None
    thinking: str | None = None
    given: Given | None = None

    @property
    def is_scored(self) -> bool:
        """Whether this ending is a result, which is never paid for again."""
        return self.ending in RESULTS

    def save(self, folder: Path) -> None:
        write(folder / "result.json", msgspec.json.encode(self))


def files_of(folder: Path) -> Path:
    """Return the folder that holds an attempt's patch and session, as the archive will."""
    return folder / "files"


class Executor(Protocol):
    """Carries out attempts and scorings, on this machine or on a cluster. Any thread may call it."""

    scratch: Path
    """A folder of this machine that is kept between launches, for the attempts' folders."""

    def lock(self) -> None:
        """Take the scratch folder. Only `missing`, `image` and `version` work before this."""

    def missing(self, requirements: Requirements) -> list[str]:
        """Return a sentence for each requirement that is not met where commands execute."""

    def image(self, name: str) -> str | None:
        """Return the digest that an image's name stands for in this launch, or None if it is absent."""

    def version(self, inputs: Inputs) -> str:
        """Return the version of the agent that these inputs would launch."""

    def fetch(self, inputs: Inputs, commit: str | None) -> Source:
        """Clone the repository and the pinned extensions that these inputs need."""

    def attempt(self, spec: AttemptSpec, folder: Path) -> AttemptResult:
        """Start the agent at most once, and leave its files in `folder`."""

    def recover(self, folder: Path) -> AttemptResult | None:
        """Finish an attempt whose launch died. Return None if its agent never started."""

    def score(self, validator: Validator, run: ScoringInput) -> Answer:
        """Run one free validator once, or raise BadAnswer."""

    def rebuild(self, run: ScoringInput, destination: Path) -> None:
        """Copy the tree as the agent left it to a folder of this machine."""

    def discard(self, inputs: Inputs, commit: str) -> None:
        """Remove the template of these inputs, which no run is using."""

    def throw_away(self, folder: Path) -> None:
        """Remove a folder within `scratch`, without waiting for that."""

    def wind_down(self) -> None:
        """Start to remove the idle trees, since little more will be asked."""

    def redact(self, text: str) -> str:
        """Return the text without this machine's credentials and paths."""

    def stop(self) -> None:
        """Interrupt every command in flight, and start no other. This is safe in a signal handler."""

    def close(self) -> None: ...
