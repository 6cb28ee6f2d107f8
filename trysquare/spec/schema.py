"""Declares the tables and keys of a scenario file."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from trysquare.spec.bricks import BrickTable
from trysquare.spec.config import Draws
from trysquare.spec.config_keys import Attempts, Concurrency, Timeout
from trysquare.spec.model import Claim
from trysquare.spec.reader import Explicit
from trysquare.spec.strict import Table

Name = Annotated[str, Meta(min_length=1, max_length=200)]
Text = str | Explicit
UNSTATED = "unstated"
"""Only a `command` agent may leave its provider, model and thinking level at this."""


class ScenarioTable(Table, frozen=True):
    name: Name | None = None
    title: str | None = None
    hypothesis: str | None = None
    tasks: str | None = None


class HiddenTable(Table, frozen=True):
    files: dict[str, str]
    command: str | None = None
    protected: tuple[str, ...] | None = None
    report: str | bool | None = None
    listed: str | None = None


class TaskTable(Table, frozen=True):
    repo: Name | None = None
    etalon: Name | None = None
    prompt: Text | None = None
    test_command: str | None = None
    prepare: str | tuple[str, ...] | None = None
    install: str | tuple[str, ...] | None = None
    install_files: tuple[str, ...] | None = None
    setup: str | None = None
    history: bool | None = None
    network: str | tuple[str, ...] | None = None
    scope: tuple[str, ...] | None = None
    artefacts: tuple[str, ...] | None = None
    hidden: HiddenTable | None = None
    solution: str | None = None


class SharedTaskTable(TaskTable, frozen=True):
    prompt_feedback: bool = False


class TaskEntry(TaskTable, frozen=True, kw_only=True):
    id: Name
    title: Name | None = None


class TasksFile(Table, frozen=True):
    tasks: tuple[TaskEntry, ...]


class AgentTable(Table, frozen=True):
    provider: Name = UNSTATED
    model: Name = UNSTATED
    thinking: Name = UNSTATED
    cli: Name = "pi"
    command: str | None = None
    usage: bool = True
    web: bool | None = None
    image: Name | None = None
    cpus: Annotated[float, Meta(ge=0.01, le=1024)] | None = None
    memory: str | None = None


class ProtocolTable(Table, frozen=True):
    repetitions: Annotated[int, Meta(ge=1)]
    concurrency: Concurrency | None = None
    timeout: Timeout | None = None
    attempts: Attempts | None = None
    looks: Annotated[tuple[Annotated[int, Meta(ge=1)], ...], Meta(max_length=20)] = ()


class AgentFilesTable(Table, frozen=True):
    ref: Name | None = None
    path: str | None = None
    also: tuple[Name, ...] = ()


class Delta(Table, frozen=True):
    """A delta says how a cell differs from the task and the agent as the scenario gives them."""

    prompt: Text | None = None
    prompt_template: Text | None = None
    context: Text | bool | None = None
    context_by_task: dict[str, Text | bool] | None = None
    context_append: Text | None = None
    agent_files: AgentFilesTable | bool | None = None
    system: Text | None = None
    thinking: Name | None = None
    model: Name | None = None
    provider: Name | None = None
    cli: Name | None = None
    command: str | None = None
    usage: bool | None = None
    harness: tuple[str, ...] = ()
    setup: str | None = None
    history: bool | None = None
    network: str | tuple[str, ...] | None = None
    web: bool | None = None
    use: tuple[str, ...] = ()
    description: str | None = None
    control: bool | None = None


class Included(Delta, frozen=True):
    name: Name | None = None


class SectionTable(Table, frozen=True):
    title: Name
    tokens: Annotated[int, Meta(ge=0)]
    cells: tuple[str, ...] | dict[str, tuple[str, ...]]


class VerdictTable(Table, frozen=True):
    criterion: str
    reference: str | dict[str, str]
    validity: tuple[str, ...] = ()
    draws: Draws | None = None
    seed: int | None = None
    better: Literal["higher", "lower"] | None = None
    also: tuple[str, ...] = ()
    margin: Annotated[float, Meta(gt=0, le=1e15)] | None = None
    max_cost_ratio: Annotated[float, Meta(gt=0, le=1e15)] | None = None
    claim: Claim = "similar_tasks"
    sections: tuple[SectionTable, ...] = ()


class ScenarioFile(Table, frozen=True, kw_only=True):
    scenario: ScenarioTable = ScenarioTable()
    task: SharedTaskTable = SharedTaskTable()
    tasks: tuple[TaskEntry, ...] = ()
    agent: AgentTable
    protocol: ProtocolTable
    axes: dict[str, Any] = {}
    """This holds a list of values for each axis, and may hold `exclude` and `include`."""
    values: dict[str, dict[str, Delta]] = {}
    variants: dict[str, Delta] = {}
    presets: dict[str, Delta] = {}
    harness: dict[str, BrickTable] = {}
    validation: Annotated[tuple[dict[str, Any], ...], Meta(min_length=1)]
    """Each table has the keys of its `mode`."""
    verdict: VerdictTable
