"""The `[[validation]]` entries, and the verdict that rests on their metrics."""

import os
import re
import shutil
import sys
from collections.abc import Collection
from pathlib import Path

from trysquare.errors import Refusal, suggestion
from trysquare.spec.config import DefaultsTable
from trysquare.spec.model import Digest, Judge, Task, Validator, Verdict, Words, digest
from trysquare.spec.reader import Reader
from trysquare.spec.schema import AgentTable, ScenarioFile, ValidationTable, VerdictTable
from trysquare.spec.validator_files import closure, fingerprint

# Each built-in check, with the key that it needs in every task.
CHECKS = {
    "delivered": None,
    "in_scope": "scope",
    "tests": "test_command",
    "hidden_tests": "hidden",
    "touched": None,
    "lines_changed": None,
}
_KEYS = {
    "script": {"command"},
    "judge": {"rubric", "provider", "model", "thinking", "cli", "pieces", "command"},
}
_MEASURES = ("in", "out", "turns", "duration", "cost")


def load_validators(file: ScenarioFile, tasks: Collection[Task], reader: Reader) -> tuple[Validator, ...]:
    modes = [table.mode for table in file.validation]
    validators: dict[str, Validator] = {}
    owners: dict[str, str] = {}
    for index, table in enumerate(file.validation):
        number = modes[: index + 1].count(table.mode)
        name = table.name or (table.mode if number == 1 else f"{table.mode}-{number}")
        where = f"[[validation]] {name!r}"
        if not re.fullmatch(r"\w[\w .-]*", name) or name.lower() in validators:
            raise reader.refuse(
                where, "needs a name of its own, in letters, digits, spaces, dots and dashes."
            )
        for key in sorted(_KEYS["judge"] - _KEYS.get(table.mode, set())):
            if getattr(table, key) is not None:
                raise reader.refuse(
                    where, f"sets {key!r}, which mode {table.mode!r} does not take. Remove it."
                )
        for metric in table.metrics:
            if metric in owners:
                raise reader.refuse(
                    where, f"declares {metric!r}, as {owners[metric]!r} does. A metric has one owner."
                )
            owners[metric] = name
        if table.mode == "script":
            validator = _script(name, table, reader, where)
        elif table.mode == "judge":
            validator = _judge(name, table, file.agent, reader, where)
        else:
            if table.mode == "checks":
                _check_needs(table, tasks, reader, where)
            validator = Validator(
                name, table.mode, table.metrics, digest([table.mode, sorted(table.metrics)])
            )
        validators[name.lower()] = validator
    return tuple(validators.values())


def _check_needs(table: ValidationTable, tasks: Collection[Task], reader: Reader, where: str) -> None:
    for metric in table.metrics:
        if metric not in CHECKS:
            raise reader.refuse(where, f"has no built-in check {metric!r}. {suggestion(metric, CHECKS)}")
        for task in tasks:
            if (key := CHECKS[metric]) and getattr(task.judging, key) is None:
                place = f"the task {task.id!r}" if task.id else "[task]"
                raise reader.refuse(where, f"declares {metric!r}, which needs `{key}` in {place}. Add it.")


def _script(name: str, table: ValidationTable, reader: Reader, where: str) -> Validator:
    if table.command is None:
        raise reader.refuse(where, "lacks 'command'. Name the script that scores a run.")
    key = f"{where} command"
    words = reader.words(table.command, key)
    try:
        command, content, files = _resolve(words, reader, key)
    except Refusal as refusal:
        return Validator(name, "script", table.metrics, "", problem=str(refusal))
    return Validator(
        name, "script", table.metrics, digest([content, sorted(table.metrics)]), command, tuple(sorted(files))
    )


def _resolve(words: Words, reader: Reader, key: str) -> tuple[Words, Digest, set[Path]]:
    first, *arguments = words
    # Only our own interpreter is sure to have trysquare.assay.
    if re.fullmatch(r"python[\d.]*", first) and arguments and _imports_assay(reader.path(arguments[0])):
        first, *arguments = arguments
    if ("/" in first or first.endswith((".py", ".sh"))) and not reader.path(first).exists():
        raise reader.refuse(
            key, f'names {first}, which does not exist. Write it, or score without code: mode = "checks".'
        )
    script = reader.script(first, key)
    if not script and not shutil.which(first):
        raise reader.refuse(key, f"names {first!r}, which is neither beside the scenario nor on PATH.")
    # In `python3 score.py`, the script is an argument.
    files = [path for word in arguments if os.path.isfile(path := reader.path(word))]  # noqa: PTH113
    for word in arguments[:1]:
        if word.endswith(".py") and not script:
            reader.script(word, key)
    start = (
        [first] if not script else [sys.executable, str(script)] if script.suffix == ".py" else [str(script)]
    )
    own = closure([script, *files] if script else files, " ".join(arguments), reader.folder)
    return (*start, *arguments), digest([fingerprint(own), None if script else first, arguments]), own


def _imports_assay(path: Path) -> bool:
    return path.suffix == ".py" and path.is_file() and b"trysquare" in path.read_bytes()


def _judge(name: str, table: ValidationTable, agent: AgentTable, reader: Reader, where: str) -> Validator:
    if table.rubric is None:
        raise reader.refuse(where, "lacks 'rubric'. Say, in a file or as text, how to score each metric.")
    judge = Judge(
        cli=table.cli or agent.cli,
        provider=table.provider or agent.provider,
        model=table.model or agent.model,
        thinking=table.thinking or agent.thinking,
        rubric=reader.contents.add(reader.text(table.rubric, f"{where} rubric").encode()),
        pieces=table.pieces or ("response", "diff"),
        command=reader.program(table.command, f"{where} command") if table.command else None,
    )
    return Validator(name, "judge", table.metrics, digest([judge, sorted(table.metrics)]), judge=judge)


def load_verdict(
    table: VerdictTable,
    reference: str,
    validators: tuple[Validator, ...],
    defaults: DefaultsTable,
    reader: Reader,
) -> Verdict:
    modes = {metric: validator.mode for validator in validators for metric in validator.metrics}
    for key, metrics in (
        ("criterion", (table.criterion,)),
        ("validity", table.validity),
        ("also", table.also),
    ):
        for metric in metrics:
            where = f"[verdict] {key}"
            if metric not in modes:
                raise reader.refuse(
                    where, f"names {metric!r}, which no validator declares. {suggestion(metric, modes)}"
                )
            unfit = ("touched", "lines_changed") if key == "validity" else ("touched",)
            if modes[metric] == "checks" and metric in unfit:
                kind = "true or false" if key == "validity" else "true or false, or a number"
                raise reader.refuse(where, f"names {metric!r}. It takes a metric that is {kind}.")
            if key != "validity" and metric in _MEASURES:
                raise reader.refuse(
                    where, f"names {metric!r}, which is a column of every report. Rename the metric."
                )
    draws = table.draws or defaults.draws
    seed = defaults.seed if table.seed is None else table.seed
    also = tuple(metric for metric in dict.fromkeys(table.also) if metric != table.criterion)
    return Verdict(table.criterion, reference, table.validity, draws, seed, table.better, also, table.margin)
