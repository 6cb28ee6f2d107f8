"""Describes a loaded experiment, in which every file is read and every default applied."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

Digest = str
Words = tuple[str, ...]
Backend = Literal["bwrap", "podman", "docker", "none"]
Network = Literal["host"] | tuple[str, ...]
"""A network is this machine's own, or a private one with the further hosts that it may reach."""
Piece = Literal["prompt", "response", "diff"]
Claim = Literal["similar_tasks", "these_tasks"]


def digest(value: object) -> Digest:
    """Hash bytes as they are, and anything else as canonical JSON."""
    data = value if isinstance(value, bytes) else msgspec.json.encode(value, order="deterministic")
    return hashlib.sha256(data).hexdigest()


class Contents(Struct, eq=False):
    """Holds the bytes behind each digest, as they were when the experiment was loaded."""

    data: dict[Digest, bytes] = {}
    origins: dict[Digest, Path] = {}

    def add(self, data: bytes, origin: Path | None = None) -> Digest:
        key = digest(data)
        self.data[key] = data
        if origin:
            self.origins[key] = origin
        return key

    def only(self, keys: Iterable[Digest]) -> "Contents":
        """Return the part that one attempt or scoring needs."""
        data = {key: self[key] for key in keys}
        return Contents(data, {key: self.origins[key] for key in data if key in self.origins})

    def __getitem__(self, key: Digest) -> bytes:
        return self.data[key]

    def text(self, key: Digest) -> str:
        return self[key].decode()


class Program(Struct, frozen=True, omit_defaults=True):
    """A program is a command. A file of the user's that it starts with counts by content, not by path."""

    words: Words
    file: Digest | None = None


class Brick(Struct, frozen=True, omit_defaults=True):
    kind: Literal["skills", "agents", "extension", "mcp", "files"]
    files: dict[str, Digest] = {}
    """The paths are relative to the tree for the kind `files`, and to the brick otherwise."""
    executable: tuple[str, ...] = ()
    model: str | None = None
    repo: str | None = None
    tag: str | None = None
    load: str = ""


class AgentFiles(Struct, frozen=True, omit_defaults=True):
    """These files take the place of the etalon's own agent files. They count by content, not by origin."""

    files: dict[str, Digest] = {}
    executable: tuple[str, ...] = ()
    also: tuple[str, ...] = ()
    """The etalon's files that match these globs are taken out too."""
    problem: str | None = None
    """This says why the files could not be read. It is refused only where a run needs them."""


class Inputs(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """These are all that decides a paid run. Runs may share a row of a table only when they are equal."""

    repo: str = ""
    etalon: str = ""
    history: bool = True
    install: tuple[Program, ...] = ()
    install_files: tuple[str, ...] | None = None
    """None stands for the usual manifests and lock files."""
    setup: Program | None = None
    cell_setup: Program | None = None
    """A cell's own `setup` runs after the task's."""
    network: Network = ()
    web: bool = False
    """The agent keeps its tools that search and fetch the web."""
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
    """This text replaces all the rules."""
    no_context: bool = False
    context_append: Digest | None = None
    system: Digest | None = None
    bricks: tuple[Brick, ...] = ()
    with_imports: dict[str, Digest] = {}
    """Where `context` or `context_append` imports other files, this gives its whole text under that key."""
    agent_files: AgentFiles | None = None
    edition: int = 1
    """This says how the inputs become a tree and a home. The first release's runs have edition 1."""

    def digests(self) -> Iterator[Digest]:
        commands = (*self.install, self.setup, self.cell_setup, self.command)
        programs = (program.file for program in commands if program)
        yield from filter(None, (self.prompt, self.context, self.context_append, self.system, *programs))
        yield from self.with_imports.values()
        for holder in filter(None, (*self.bricks, self.agent_files)):
            yield from holder.files.values()


class Hidden(Struct, frozen=True, omit_defaults=True):
    files: dict[str, Digest]
    executable: tuple[str, ...]
    command: Words
    protected: tuple[str, ...]
    report: str | bool | None = None
    """This is a glob of JUnit files, or whether a runner reports. None takes a report if one comes."""
    fail_to_pass: tuple[str, ...] = ()
    """If any tests are listed, these must pass, and those of `pass_to_pass` must pass or be skipped."""
    pass_to_pass: tuple[str, ...] = ()


class Judging(Struct, frozen=True):
    """This is what a task says about scoring. Editing it rescores, and launches nothing."""

    test_command: Words | None = None
    prepare: tuple[Words, ...] = ()
    scope: tuple[str, ...] | None = None
    artefacts: tuple[str, ...] = ()
    hidden: Hidden | None = None


class Task(Struct, frozen=True):
    id: str
    """The id is empty for a scenario's single `[task]`."""
    repo: str
    etalon: str
    judging: Judging
    solution: Digest | None = None
    title: str = ""
    """People read this instead of the id. It is no input, so editing it changes only the report."""

    @property
    def answers(self) -> list[Digest]:
        """Return the files that an agent must never read."""
        hidden = self.judging.hidden
        return [*(hidden.files.values() if hidden else ()), *filter(None, [self.solution])]


class Cell(Struct, frozen=True):
    name: str
    inputs: dict[str, Inputs]
    """The key is a task's id."""
    axes: dict[str, str] = {}
    """A cell of the grid has a value for each axis."""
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
    mode: str
    metrics: tuple[str, ...]
    fingerprint: Digest
    """The fingerprint changes with anything of the validator's own that could change its answer."""
    command: Words = ()
    files: tuple[Path, ...] = ()
    """These are its script and what that may read."""
    folder: Path = Path()
    """Its command runs in this folder."""
    runs_code: bool = False
    """A validator that runs code needs a sandbox and the run's tree. Any other reads only its record."""
    settings: object = None
    """This holds whatever else its mode keeps from the scenario."""
    judge: Judge | None = None
    problem: str | None = None
    """This says why its script cannot run. It is refused only where needed: published measures need none."""


class Section(Struct, frozen=True):
    """A section is a part of a rules file, which half of the cells are given."""

    title: str
    tokens: int
    cells: tuple[str, ...] | dict[str, tuple[str, ...]]
    """These cells have it on every task, or else the table names them task by task."""

    def cells_on(self, task: str) -> tuple[str, ...]:
        return self.cells.get(task, ()) if isinstance(self.cells, dict) else self.cells


class Verdict(Struct, frozen=True):
    criterion: str
    reference: str
    validity: tuple[str, ...] = ()
    draws: int = 10_000
    seed: int = 20260729
    better: Literal["higher", "lower"] | None = None
    also: tuple[str, ...] = ()
    margin: float | None = None
    claim: Claim = "similar_tasks"
    sections: tuple[Section, ...] = ()
    """With any, the report compares the runs with and without each section, and no cell."""
    max_cost_ratio: float | None = None


class Limits(Struct, frozen=True):
    concurrency: int = 5
    timeout: int | float = 900
    attempts: int = 3
    stream_limit: int | float = 1024
    """The limit is in MB."""


class Isolation(Struct, frozen=True):
    backend: Backend = "bwrap"
    env: tuple[str, ...] = ()
    bind: tuple[str, ...] = ()
    parallel_tests: bool = False


class Build(Struct, frozen=True):
    cargo_target_dir: Path | None = None
    """None means a folder for each repository, under the user's home."""
    jobs: int = 2
    sccache: bool = False


class Cluster(Struct, frozen=True):
    address: str
    tls: tuple[str, ...] = ()
    """These are the files of the authority, of our certificate and of our key."""


class Machine(Struct, frozen=True):
    """This is what the config says: where things are, and never what is measured."""

    workdir: Path
    repos: dict[str, str] = {}
    """Each repository's name maps to an absolute path or a URL."""
    harness: dict[str, str] = {}
    isolation: Isolation = Isolation()
    file: Path | None = None
    build: Build = Build()
    cluster: Cluster | None = None
    shared_workdir: Path | None = None
    """The installs are kept in this workdir, where `workdir` is only a command's own."""

    @property
    def installs(self) -> Path:
        return (self.shared_workdir or self.workdir) / "installs"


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
    """A cell may stop at these numbers of repetitions. The last is `repetitions`."""
    validators: tuple[Validator, ...]
    verdict: Verdict
    load: Limits = Limits()
    overrides: dict[str, int | float] = {}
    """The command line changed these values."""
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
        """Return the runs interleaved, so that a provider's bad hour falls on every cell alike."""
        return [
            Run(digest([self.name, cell, task, repetition])[:16], cell, repetition, task)
            for repetition in range(self.repetitions)
            for task in self.tasks
            for cell in self.cells
        ]
