"""An experiment once loaded: every file read, every default applied, nothing left to resolve."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

Digest = str
Words = tuple[str, ...]
Backend = Literal["bwrap", "podman", "docker", "none"]
Piece = Literal["prompt", "response", "diff"]


def digest(value: object) -> Digest:
    """Bytes are hashed as they are, anything else as canonical JSON."""
    data = value if isinstance(value, bytes) else msgspec.json.encode(value, order="deterministic")
    return hashlib.sha256(data).hexdigest()


class Contents:
    """The bytes behind each digest, as they were when the experiment was loaded."""

    def __init__(self) -> None:
        self.data: dict[Digest, bytes] = {}
        self.origins: dict[Digest, Path] = {}

    def add(self, data: bytes, origin: Path | None = None) -> Digest:
        key = digest(data)
        self.data[key] = data
        if origin:
            self.origins[key] = origin
        return key

    def __getitem__(self, key: Digest) -> bytes:
        return self.data[key]

    def text(self, key: Digest) -> str:
        return self[key].decode()


class Program(Struct, frozen=True, omit_defaults=True):
    """A command. When it starts with one of the user's files, that counts by content and not by path."""

    words: Words
    file: Digest | None = None


class Brick(Struct, frozen=True, omit_defaults=True):
    kind: Literal["skills", "agents", "extension", "mcp", "files"]
    files: dict[str, Digest] = {}
    """By relative path: within the tree for `files`, within the brick otherwise."""
    executable: tuple[str, ...] = ()
    model: str | None = None
    repo: str | None = None
    tag: str | None = None
    load: str = ""


class Inputs(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """All that decides a paid run. Runs may share a row of a table only when these are equal."""

    repo: str = ""
    etalon: str = ""
    history: bool = True
    setup: Program | None = None
    cli: str
    provider: str
    model: str
    thinking: str
    command: Program | None = None
    usage: bool = True
    image: str | None = None
    cpus: float | None = None
    memory: str | None = None
    prompt: Digest
    context: Digest | None = None
    """Replaces the rules file."""
    no_context: bool = False
    context_append: Digest | None = None
    system: Digest | None = None
    bricks: tuple[Brick, ...] = ()

    def digests(self) -> Iterator[Digest]:
        programs = (program.file for program in (self.setup, self.command) if program)
        yield from filter(None, (self.prompt, self.context, self.context_append, self.system, *programs))
        for brick in self.bricks:
            yield from brick.files.values()


class Hidden(Struct, frozen=True):
    files: dict[str, Digest]
    executable: tuple[str, ...]
    command: Words
    protected: tuple[str, ...]


class Judging(Struct, frozen=True):
    """What a task says about scoring. Editing it rescores, and launches nothing."""

    test_command: Words | None = None
    prepare: tuple[Words, ...] = ()
    scope: tuple[str, ...] | None = None
    artefacts: tuple[str, ...] = ()
    hidden: Hidden | None = None


class Task(Struct, frozen=True):
    id: str
    """Empty for a scenario's single `[task]`."""
    repo: str
    etalon: str
    judging: Judging
    solution: Digest | None = None

    @property
    def answers(self) -> list[Digest]:
        """The files that an agent must never read."""
        hidden = self.judging.hidden
        return [*(hidden.files.values() if hidden else ()), *filter(None, [self.solution])]


class Cell(Struct, frozen=True):
    name: str
    inputs: dict[str, Inputs]
    """By task id."""
    axes: dict[str, str] = {}
    """The value of each axis, for a cell of the grid."""
    description: str = ""
    control: bool = False


class Judge(Struct, frozen=True):
    cli: str
    provider: str
    model: str
    thinking: str
    rubric: Digest
    pieces: tuple[Piece, ...]
    command: Program | None = None


class Validator(Struct, frozen=True):
    name: str
    mode: Literal["checks", "script", "judge", "form"]
    metrics: tuple[str, ...]
    fingerprint: Digest
    """Changes with anything of the validator's own that could change its answer."""
    command: Words = ()
    files: tuple[Path, ...] = ()
    """A script and what it may read."""
    judge: Judge | None = None
    problem: str | None = None
    """Why its script cannot run. Refused where it would be needed, since published measures need none."""


class Verdict(Struct, frozen=True):
    criterion: str
    reference: str
    validity: tuple[str, ...] = ()
    draws: int = 10_000
    seed: int = 20260729
    better: Literal["higher", "lower"] | None = None
    also: tuple[str, ...] = ()
    margin: float | None = None


class Limits(Struct, frozen=True):
    concurrency: int = 5
    timeout: int | float = 900
    attempts: int = 3
    stream_limit: int | float = 1024
    """In MB."""


class Isolation(Struct, frozen=True):
    backend: Backend = "bwrap"
    env: tuple[str, ...] = ()
    bind: tuple[str, ...] = ()


class Build(Struct, frozen=True):
    cargo_target_dir: Path | None = None
    """None for a folder per repository, under the user's home."""
    jobs: int = 2
    sccache: bool = False


class Cluster(Struct, frozen=True):
    address: str
    tls: tuple[str, ...] = ()
    """The files of the authority, of our certificate and of our key."""


class Machine(Struct, frozen=True):
    """What the config says: where things are, never what is measured."""

    workdir: Path
    repos: dict[str, str] = {}
    """Absolute paths and URLs, by logical name."""
    harness: dict[str, str] = {}
    isolation: Isolation = Isolation()
    file: Path | None = None
    build: Build = Build()
    cluster: Cluster | None = None


class Run(Struct, frozen=True):
    id: str
    cell: str
    repetition: int
    task: str = ""


class Experiment(Struct, frozen=True, kw_only=True):
    file: Path
    name: str
    title: str
    hypothesis: str = ""
    folder_name: str
    tasks: dict[str, Task]
    cells: dict[str, Cell]
    axes: dict[str, tuple[str, ...]] = {}
    repetitions: int
    looks: tuple[int, ...] = ()
    """The repetition counts at which a cell may stop, ending at `repetitions`."""
    validators: tuple[Validator, ...]
    verdict: Verdict
    load: Limits = Limits()
    overrides: dict[str, int | float] = {}
    """What the command line changed."""
    prompt_feedback: bool = False
    machine: Machine
    contents: Contents

    @property
    def is_suite(self) -> bool:
        return "" not in self.tasks

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(metric for validator in self.validators for metric in validator.metrics)

    def inputs(self, run: Run) -> Inputs:
        return self.cells[run.cell].inputs[run.task]

    def runs(self) -> list[Run]:
        """In starting order: interleaved, so that a provider's bad hour falls on every cell alike."""
        return [
            Run(digest([self.name, cell, task, repetition])[:16], cell, repetition, task)
            for repetition in range(self.repetitions)
            for task in self.tasks
            for cell in self.cells
        ]
