"""What a validator mode is given and must give back, refusing whatever could become a wrong number."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

from msgspec import Meta, Struct

from trysquare.archive.records import Change
from trysquare.assay.globs import is_artefact
from trysquare.assay.suite import Execution, Retry
from trysquare.errors import Refusal
from trysquare.runners.task_tests import TaskTests, Trial
from trysquare.spec.model import Contents, Digest, Inputs, Judging, Run, Task, Validator, Verdict
from trysquare.spec.reader import Reader
from trysquare.spec.schema import AgentTable, Name
from trysquare.spec.strict import Table
from trysquare.workspace.files import File
from trysquare.workspace.workspace import Workspace

Kind = Literal["true or false", "a number", "neither"]


class ValidationTable(Table, frozen=True, kw_only=True, tag_field="mode"):
    """The keys of every `[[validation]]`. A mode's subclass gives its name as `tag`, and adds its own."""

    metrics: Annotated[tuple[Name, ...], Meta(min_length=1)]
    name: Name | None = None


class Declaration(Struct, frozen=True):
    """Where in the scenario a validator is declared, and what else the scenario says."""

    name: str
    reader: Reader
    agent: AgentTable
    tasks: Collection[Task]

    @property
    def where(self) -> str:
        return f"[[validation]] {self.name!r}"

    def refuse(self, message: str) -> Refusal:
        return self.reader.refuse(self.where, message)


class ScoringInput(Struct, frozen=True):
    """One run, as a free validator scores it."""

    run: Run
    inputs: Inputs
    commit: str
    judging: Judging
    contents: Contents
    changes: Sequence[Change]
    folder: Path
    """Holds `diff.patch`, and `base.patch` and `session` where the run has them."""
    retry: Retry = Retry()
    tests: TaskTests | None = None
    """The task's hidden tests. There are none while they are being found, or if the task lists them."""
    solution: Digest | None = None
    """The task's solution. A run that edits a manifest may need what that one installs."""

    @property
    def work(self) -> list[Change]:
        """The changes that are not by-products."""
        return [change for change in self.changes if not is_artefact(change.path, self.judging.artefacts)]


class RunTrees(Protocol):
    """The trees of the run that is being scored. None is built until it is asked for."""

    def patched(self, protected: Sequence[str] = ()) -> AbstractContextManager[Workspace]:
        """Lend the tree as the agent left it, but for the `protected` globs, which stay as it found them."""

    def original(self, name: str) -> File | None:
        """Return one file as the agent found it."""

    def etalon(self) -> tuple[Path, Collection[str]]:
        """Return a shared checkout of the etalon, and the names of its files."""


class Answer(Struct):
    """A validator's answer on one run. An unjudged metric is None."""

    metrics: dict[str, Any]
    reasons: dict[str, str]
    executions: list[Execution] = []
    timed_out: list[str] = []
    """The metrics that a test command's timeout decided."""
    trial: Trial | None = None
    """Each hidden test's result, for a scoring that was given no `tests`."""


class BadAnswer(Exception):
    """The validator gave no usable answer on this run."""

    def __init__(self, cause: str, output: str = "", disturbed: bool = False) -> None:
        super().__init__(cause)
        self.output = output
        self.disturbed = disturbed
        """Whether it ended by a signal or a full disk."""


class BadPatch(BadAnswer):
    """git could not make the run's tree from its patch."""


class UnpreparedTree(BadAnswer):
    """`setup` or `prepare` failed on the untouched tree."""


class Mode(Struct, frozen=True):
    """One value of `mode` in `[[validation]]`."""

    table: type[ValidationTable]
    load: Callable[[Any, Declaration], Validator]
    """Checks an instance of `table`, and reads the files that it names."""
    answer: Callable[[Validator, ScoringInput, RunTrees], Answer] | None = None
    """Scores a run for free. It is None where a model or a person answers."""
    problem: Callable[[Validator], str | None] = lambda validator: None
    """Says why the validator cannot work on this machine, before anything is spent."""


def kind(value: object) -> Kind:
    if isinstance(value, bool):
        return "true or false"
    return "a number" if isinstance(value, int | float) else "neither"


def allowed_kinds(verdict: Verdict, metric: str) -> tuple[Kind, ...]:
    if metric in verdict.validity:
        return ("true or false",)
    if metric == verdict.criterion or metric in verdict.also:
        return ("true or false", "a number")
    return ("true or false", "a number", "neither")


def read_answer(payload: object, declared: Sequence[str]) -> Answer:
    """Check what a validator printed. Only the declared metrics are taken: others may have another owner."""
    keys = ("metrics", "reasons", "unjudged")
    parts = [payload.get(key) or {} for key in keys] if isinstance(payload, dict) else []
    if not parts or not all(isinstance(part, dict) for part in parts):
        raise BadAnswer('its answer is not of the form {"metrics": {...}, "reasons": {...}}')
    values, reasons, unjudged = parts
    if absent := [name for name in declared if name not in values and name not in unjudged]:
        raise BadAnswer(f"it gave no value for {', '.join(map(repr, absent))}")
    metrics = {name: None if name in unjudged else values[name] for name in declared}
    for name, value in metrics.items():
        try:
            json.dumps(value, allow_nan=False)
            if kind(value) == "a number":
                float(value)  # type: ignore[arg-type]
        except (ValueError, OverflowError):
            raise BadAnswer(f"{name!r} is {str(value)[:40]}, and a number must be finite") from None
    said = reasons | unjudged
    return Answer(metrics, {name: str(said[name]) for name in declared if said.get(name)})
