"""Runs any program as an agent. It gets the prompt on stdin, and reports the run in a line of JSON."""

import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from trysquare.agents import layouts, tool_names
from trysquare.agents.base import (
    LONGEST_LINE,
    Invocation,
    Output,
    Preferences,
    Reading,
    Request,
    json_lines,
    json_object,
)
from trysquare.agents.cell_checks import check_stated
from trysquare.agents.hosts import provider_hosts
from trysquare.agents.provider_errors import record_failure
from trysquare.archive.records import Event, Transcript, Usage
from trysquare.errors import Refusal
from trysquare.processes.runner import tail
from trysquare.sandbox.programs import locate
from trysquare.spec.model import Contents, Inputs
from trysquare.spec.schema import UNSTATED

_PLACEHOLDER = re.compile(r"\{(provider|model|thinking|system)\}")
_EXAMPLE = '{"usage": {"input": 1200, "output": 80}, "response": "..."}'
_ALIASES = {"cache_read": "cacheRead", "cache_write": "cacheWrite"}
_LONGEST_RESPONSE = 100_000

Count = Annotated[int, Meta(ge=0, le=10**15)]


class _Figures(Struct, rename="camel"):
    input: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    output: Count = 0
    turns: Count | None = None
    retries: Count = 0
    cost: Annotated[float, Meta(ge=0, le=1e15)] | None = None


class _Report(Struct):
    usage: _Figures
    response: str | None = None


class CommandAgent:
    program: str | None = None
    layout = layouts.COMMAND
    tools = tool_names.COMMAND

    def check(self, inputs: Inputs, contents: Contents, *, judge: bool = False) -> None:
        if inputs.command is None:
            raise Refusal('cli = "command" needs a program to run. Add, for example: command = "./agent.sh"')
        named = _PLACEHOLDER.findall(" ".join(inputs.command.words))
        check_stated(inputs, named, "`command`")
        if inputs.system and not any("{system}" in word for word in inputs.command.words):
            raise Refusal(
                "`system` would not reach the program. Add {system} to `command`: "
                "it becomes the path of a file that holds the system prompt."
            )
        if kinds := [brick.kind for brick in inputs.bricks if brick.kind != "files"]:
            raise Refusal(
                f'cli = "command" cannot take a brick of kind "{kinds[0]}". '
                'Give the program its files with kind = "files", or choose another cli.'
            )

    def preferences(self) -> Preferences:
        return Preferences(UNSTATED, UNSTATED, UNSTATED)

    def prepare(self, request: Request) -> Invocation:
        inputs, home = request.inputs, request.place.home
        assert inputs.command
        # Empty in a cell without `system`, so that one command serves the whole matrix.
        system = Path(".system-prompt")
        if any("{system}" in word for word in inputs.command.words):
            (home / system).write_bytes(request.contents[inputs.system] if inputs.system else b"")
        values = {
            "provider": inputs.provider,
            "model": inputs.model,
            "thinking": inputs.thinking,
            "system": str(request.inside.home / system),
        }
        first, *arguments = inputs.command.words
        filled = [_PLACEHOLDER.sub(lambda match: values[match[1]], word) for word in arguments]
        program = msgspec.structs.replace(inputs.command, words=(first, *filled))
        argv, reads = locate(program, request.contents, home / ".program")
        return Invocation(argv, reads=reads, hosts=provider_hosts(inputs.provider))

    def read(self, output: Output) -> Reading:
        report, answer = None, None
        for line in json_lines(output.stdout):
            report, answer = line if "usage" in line else report, _answer(line) or answer
        if output.inputs.usage:
            reading = _from_report(report, answer, output.stdout)
        else:
            transcript = Transcript(response=tail(output.stdout, _LONGEST_RESPONSE))
            reading = Reading("finished", transcript=transcript, answer=answer)
        last = json_object(tail(output.stdout, LONGEST_LINE).rpartition("\n")[2]) or {}
        reading.final = (
            "usage" in last and isinstance(last.get("response"), str) and reading.ending != "crashed"
        )
        exited = output.outcome.how == "exited"
        # A program that reports an overflow or a refusal may well exit non-zero because of it.
        ended_well = (output.outcome.ok or reading.cause) if exited else reading.final
        if reading.ending != "provider_error" and not ended_well:
            reading.ending, reading.cause, reading.final = "crashed", None, False
            reading.detail = f"the program {output.outcome}. {tail(output.stderr, 500)}".strip()
        if response := reading.transcript.response:
            reading.transcript.events.append(Event("assistant", response, usage=reading.usage))
        return reading


def _from_report(last: dict[str, Any] | None, answer: dict[str, Any] | None, stdout: Path) -> Reading:
    if last is None:
        return Reading(
            "no_tokens",
            f"the program reported no usage. Have it print a last line such as {_EXAMPLE}, "
            "or set [agent] usage = false",
        )
    try:
        report = msgspec.convert(last | {"usage": _tidied(last["usage"])}, _Report)
    except msgspec.ValidationError as fault:
        reading = Reading("crashed", f"the program's report is malformed: {fault}. Print it as {_EXAMPLE}")
    else:
        unknown = sorted(last["usage"].keys() - {*_Figures.__struct_encode_fields__, *_ALIASES})
        detail = f"not counted in its usage: {', '.join(unknown)}" if unknown else ""
        usage = Usage(**msgspec.structs.asdict(report.usage))
        reading = Reading(
            "finished", detail, usage, Transcript(response=report.response or ""), answer=answer
        )
    if error := last.get("error"):
        printed, wait = stdout.stat().st_mtime, last.get("retry_after")
        record_failure(reading, str(error), printed)
        if reading.ending == "provider_error" and isinstance(wait, int | float) and 0 <= wait < 1e9:
            reading.cause, reading.retry_at = reading.cause or "rate_limit", printed + wait
    return reading


def _tidied(figures: object) -> object:
    """Accept figures such as 1200.0 and null, which are not worth paying for the run again."""
    if not isinstance(figures, dict):
        return figures
    return {
        _ALIASES.get(name, name): int(value) if isinstance(value, float) and value.is_integer() else value
        for name, value in figures.items()
        if value is not None
    }


def _answer(line: dict[str, Any]) -> dict[str, Any] | None:
    if not isinstance(line.get("metrics"), dict):
        return None
    reasons = line.get("reasons")
    return {"metrics": line["metrics"], "reasons": reasons if isinstance(reasons, dict) else {}}
