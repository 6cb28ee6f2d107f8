"""The mode `behaviour`: true-or-false tests of what the agent did, read from its transcript and its diff."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, cast

from msgspec import Meta
from msgspec.structs import asdict

from trysquare.agents import agent
from trysquare.agents.actions import Actions, tool_name
from trysquare.archive.files import read_record
from trysquare.archive.records import Configuration, Transcript
from trysquare.assay.globs import is_artefact, matches
from trysquare.errors import Refusal
from trysquare.spec.model import Validator, digest
from trysquare.spec.schema import Name
from trysquare.spec.strict import Table
from trysquare.validators.base import (
    Answer,
    BadAnswer,
    Declaration,
    Mode,
    RunTrees,
    ScoringInput,
    ValidationTable,
)
from trysquare.workspace.patch_lines import added_lines

Wanted = Annotated[str, Meta(min_length=1)] | None
Tests = dict[str, tuple[str, str]]
"""Each metric has one kind of test, and what that test looks for."""

_FROM_CALLS = ("skill", "subagent", "tool", "ran", "read")
_PATTERNS = ("ran", "response", "added")
_FAILURES = {
    "skill": "did not load the skill",
    "subagent": "did not start the subagent",
    "tool": "did not call the tool",
    "ran": "ran no command that matches",
    "read": "read no file that matches",
    "response": "gave no response that matches",
    "added": "added no line that matches",
}


class BehaviourTest(Table, frozen=True):
    skill: Wanted = None
    subagent: Wanted = None
    tool: Wanted = None
    ran: Wanted = None
    read: Wanted = None
    response: Wanted = None
    added: Wanted = None


class BehaviourTable(ValidationTable, frozen=True, tag="behaviour"):
    metrics: Annotated[dict[Name, BehaviourTest], Meta(min_length=1)]  # type: ignore[assignment]


def tests_of(validator: Validator) -> Tests:
    """Return a validator's tests of behaviour. One of another mode has none."""
    return cast("Tests", validator.settings) if validator.mode == "behaviour" else {}


def check_agent(validator: Validator, cli: str) -> None:
    """Refuse a test of tool calls for an agent that shows none, since it would always be false."""
    for metric, (kind, _) in tests_of(validator).items():
        if kind in _FROM_CALLS and not agent(cli).tools.shell:
            raise Refusal(
                f'cli = "{cli}" shows no tool calls, which the metric {metric!r} tests. '
                "Test its `response` or the lines it `added`, or choose another cli."
            )


def _load(table: BehaviourTable, declaration: Declaration) -> Validator:
    tests: Tests = {}
    for metric, test in table.metrics.items():
        if len(given := [(kind, wanted) for kind, wanted in asdict(test).items() if wanted]) != 1:
            raise declaration.refuse(f"must give {metric!r} exactly one test, out of {', '.join(_FAILURES)}.")
        kind, wanted = tests[metric] = given[0]
        if "\b" in wanted:
            raise declaration.refuse(f"has a backspace in {metric!r}. To write \\b, use single quotes.")
        try:
            re.compile(wanted if kind in _PATTERNS else "")
        except re.error as error:
            raise declaration.refuse(
                f"has {wanted!r} for {metric!r}, which is no regular expression: {error}. "
                "Put a backslash before a character that stands for itself."
            ) from None
    return Validator(
        declaration.name, "behaviour", tuple(tests), digest(["behaviour", tests]), settings=tests
    )


def _answer(validator: Validator, scoring: ScoringInput, _: RunTrees) -> Answer:
    try:
        check_agent(validator, scoring.inputs.cli)
        transcript = read_record(scoring.folder / "session/transcript.json", Transcript)
        record = read_record(scoring.folder / "configuration.json", Configuration)
    except Refusal as refusal:
        raise BadAnswer(str(refusal)) from None
    if not transcript:
        raise BadAnswer("the run has lost its transcript.json. Restore it from a copy.")
    actions = Actions(transcript, agent(scoring.inputs.cli).tools, record.given if record else None)

    def holds(kind: str, wanted: str) -> bool:
        match kind:
            case "tool":
                return any(fnmatchcase(tool, tool_name(wanted)) for tool in actions.tools)
            case "read":
                return any(matches(path, [wanted]) for path in actions.reads)
            case "ran":
                return _found(wanted, actions.commands)
            case "response":
                return _found(wanted, [transcript.response])
            case "added":
                lines = added_lines((scoring.folder / "diff.patch").read_bytes())
                artefacts = scoring.judging.artefacts
                return _found(wanted, (line for path, line in lines if not is_artefact(path, artefacts)))
        return actions.used(kind, wanted)

    tests = tests_of(validator)
    metrics = {metric: holds(*test) for metric, test in tests.items()}
    failed = {metric: test for metric, test in tests.items() if not metrics[metric]}
    return Answer(
        metrics, {metric: f"{_FAILURES[kind]} {wanted}" for metric, (kind, wanted) in failed.items()}
    )


def _found(pattern: str, texts: Iterable[str]) -> bool:
    return any(map(re.compile(pattern, re.MULTILINE).search, texts))


MODE = Mode(BehaviourTable, _load, _answer)
