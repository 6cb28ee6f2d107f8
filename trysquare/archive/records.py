"""The records that the archive holds. Changing what a field means needs a new FORMAT and a migration."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from trysquare.spec.model import Claim, Digest, Inputs, Limits, Run

FORMAT = 2

Ending = Literal[
    "finished",
    "timeout",
    "limit",
    "no_tokens",
    "provider_error",
    "crashed",
    "setup_failed",
    "mismatch",
    "interrupted",
]
RESULTS: frozenset[Ending] = frozenset({"finished", "timeout", "limit"})
"""The endings that are scored, and never launched again."""
Cause = Literal["overflow", "refusal", "memory", "rate_limit", "usage_cap", "outage", "blocked"]
"""Why an attempt ended as it did, if that is known. `blocked` means that we refused its provider's host."""
MENDED_BY_WAITING: frozenset[Cause] = frozenset({"rate_limit", "usage_cap", "outage"})
Why = Literal["established", "futile", "within_margin"]
"""Why a cell stops at a planned look."""
State = Literal["valid", "validator_failed", "unscored", "empty", "missing"]


class Record(Struct, kw_only=True):
    format: int = FORMAT


class Usage(Struct, frozen=True, rename="camel"):
    """What a call used, with one meaning for every agent.

    `input` leaves cached tokens out, `output` includes reasoning.
    """

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    turns: int | None = None
    retries: int = 0
    cost: float | None = None

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def tokens(self) -> int:
        return self.prompt + self.output


def total(usages: Iterable[Usage | None]) -> Usage | None:
    """Return the sum of what was reported. A figure that nothing reported stays None."""
    known = [usage for usage in usages if usage]
    sums: dict[str, Any] = {}
    for field in Usage.__struct_fields__:
        if values := [value for usage in known if (value := getattr(usage, field)) is not None]:
            sums[field] = sum(values)
    return Usage(**sums) if known else None


class Event(Struct, omit_defaults=True):
    """One entry of a transcript, the same for every agent."""

    kind: Literal["user", "assistant", "reasoning", "tool", "error"]
    text: str = ""
    """For a tool call, its result."""
    name: str = ""
    arguments: dict[str, Any] = {}
    failed: bool = False
    writes: list[str] = []
    """The files that a tool call wrote, relative to the tree."""
    usage: Usage | None = None
    by_subagent: bool = False
    """Only Claude Code shows the calls of its subagents."""


class Transcript(Record):
    events: list[Event] = []
    response: str = ""
    feedback: str = ""
    skills_expanded: list[str] = []


class Attempt(Record):
    """One launch of the agent. Written as `interrupted` before it starts, so none goes uncounted."""

    run: Run
    number: int
    ending: Ending = "interrupted"
    detail: str = ""
    usage: Usage | None = None
    duration: float = 0
    cause: Cause | None = None
    started: datetime | None = None
    refused: list[str] = []
    scratch: str | None = None
    """Until the attempt is concluded: the key of its folder in the workdir."""


class Change(Struct, frozen=True, omit_defaults=True):
    path: str
    lines: int = 0
    """Added plus removed; 0 for a binary file."""
    raw_path: bytes | None = None
    """Only for a name that is not UTF-8."""


class Result(Record):
    """The content of run.json, whose presence means that the run is paid for."""

    run: Run
    ending: Ending
    detail: str
    usage: Usage | None
    duration: float
    attempts: int
    patch: Digest
    changes: list[Change]
    carried_from: str | None = None
    cause: Cause | None = None
    started: datetime | None = None
    """When the agent was started, in UTC. The first release did not record it."""
    refused: list[str] = []
    """The hosts that the agent asked for and that its network did not allow."""


class Conditions(Struct, frozen=True, omit_defaults=True):
    """What a run ran under, beside its inputs."""

    commit: str
    agent: str
    version: str
    isolation: str
    concurrency: int
    timeout: int | float
    image: str | None = None
    """The digest that the image's name stood for."""
    build: tuple[str, ...] = ()
    """The build variables, as NAME=value."""


class Offer(Struct, frozen=True, array_like=True):
    """A skill, a subagent or an MCP server that an agent could use."""

    kind: str
    name: str
    version: str
    """The start of the digest of its content."""
    alias: str = ""
    """A skill is named after its folder. Some agents go by this name, from its header."""


class Given(Struct, frozen=True):
    """What an agent really found in its tree and its home."""

    fingerprint: Digest
    """Two runs of one task with the same fingerprint had the same treatment."""
    offers: tuple[Offer, ...] = ()


class Configuration(Record):
    conditions: Conditions
    inputs: Inputs
    model_answered: str | None = None
    thinking_answered: str | None = None
    given: Given | None = None

    def __post_init__(self) -> None:
        if self.format == 1:  # Its runs had the machine's network and their web tools, and did not say so.
            self.inputs = replace(self.inputs, network="host", web=True)


class Score(Record):
    """One validator's answer on one run. An unjudged metric is None, with its reason."""

    mode: str
    fingerprint: Digest
    metrics: dict[str, Any] = {}
    reasons: dict[str, str] = {}
    cut_at: float | None = None
    """The timeout, if a test command met it. A longer one makes this score stale."""
    timed_out: list[str] = []
    """The metrics that this decided."""
    error: str | None = None
    usage: Usage | None = None
    """What a judge has spent on this run, failed calls included."""
    scratch: str | None = None
    """While a judge's call is not recorded: the key of its folder in the workdir."""


class Row(Struct, kw_only=True):
    """One line of measures.json. Published rows may lack any field that has a default."""

    id: str = ""
    cell: str
    task: str | None = None
    repetition: int = 0
    usage: Usage | None = None
    duration: float | None = None
    metrics: dict[str, Any] = {}
    reasons: dict[str, Any] = {}
    state: State = "valid"
    ending: Ending | None = None
    detail: str = ""
    attempts: int = 1
    cause: Cause | None = None
    started: datetime | None = None
    cli: str | None = None
    cli_version: str | None = None
    model: str | None = None
    """The model that was asked for, as `provider/model`."""
    model_answered: str | None = None
    timed_out: list[str] = []
    """The metrics whose test command met its time limit."""
    refused: list[str] = []


class Stop(Struct, frozen=True):
    """A cell that was stopped at a planned look, before the last."""

    cell: str
    repetitions: int
    why: Why


class Looks(Record):
    """The content of looks.json: the planned looks and what they are taken on, frozen with the first run."""

    looks: tuple[int, ...]
    criterion: str
    reference: str
    validity: tuple[str, ...]
    claim: Claim = "similar_tasks"
    margin: float | None = None
    better: Literal["higher", "lower"] | None = None
    """This is recorded only with a margin."""
    max_cost_ratio: float | None = None
    quiet: dict[str, dict[int, list[str]]] = {}
    """For each cell and look, the tasks on which its runs and the reference's had all agreed."""
    passed: dict[str, int] = {}
    """For each cell, the last look that was taken."""
    stops: list[Stop] = []


class Measures(Struct, kw_only=True):
    """All that a report says about an archive."""

    rows: list[Row]
    """Every archived run and every declared one, launched or not, in the order of measures.json."""
    complete: bool
    stale: list[str] = []
    """Archived cells that the scenario no longer declares. Their runs are among the rows."""
    stale_tasks: list[str] = []
    """Archived tasks that the scenario no longer declares. Nothing can score them, so they have no rows."""
    added_tasks: list[str] = []
    """Tasks that were declared since the last launch. They have no rows, so the verdict stands."""
    failed_attempts: list[Attempt] = []
    conditions: dict[str, Conditions] = {}
    """By run id."""
    judge_usage: Usage | None = None
    superseded: int = 0
    """Runs that `--overwrite` set aside."""
    carried: int = 0
    """Runs that `--extend` copied from a smaller matrix."""
    stops: list[Stop] = []


class RunState(Struct, omit_defaults=True):
    cell: str
    repetition: int
    state: State
    attempts: int
    task: str | None = None


class MatrixState(Record):
    """The content of state.json."""

    load: Limits
    overrides: dict[str, int | float]
    repetitions: int
    validators: list[str]
    complete: bool
    runs: dict[str, RunState]
