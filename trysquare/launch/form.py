"""Writing the form on which a person scores runs, which names no cell, and reading its answers back."""

import os
import random
import re
from pathlib import Path
from typing import Any

import tomli_w

from trysquare.archive.records import Score
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal, suggestion
from trysquare.launch.launch import Launch
from trysquare.plan.scores import check_name_is_free
from trysquare.spec.model import Experiment, Validator, digest
from trysquare.spec.strict import Table, convert, read_toml
from trysquare.validators.base import allowed_kinds, kind

_HEADER = """\
# For each run, read its files and replace each "" with true, false or a number; "n/a" if you cannot tell.
# Leave "" to answer later. Paths are relative to this file. Then: trysquare form --ingest THIS_FILE

"""
_WORDS: dict[str, bool | None] = {"true": True, "yes": True, "false": False, "no": False, "n/a": None}


class Sheet(Table, frozen=True):
    id: str
    seal: str
    task: str = ""
    diff: str = ""
    response: str = ""
    metrics: dict[str, bool | int | float | str] = {}


class FormFile(Table, frozen=True):
    run: tuple[Sheet, ...] = ()


class Form:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._owners = owners(launch.experiment)
        entries = launch.archive.runs.values()
        self._entries = {e.run.id: e for e in entries if e.result and e.run.task in launch.experiment.tasks}

    def _answers(self, entry: RunFolder) -> dict[str, Any]:
        for validator in self._owners.values():
            check_name_is_free(validator, entry)
        scores = {
            metric: self._launch.scores.current(validator, entry)
            for metric, validator in self._owners.items()
        }
        return {
            metric: score.metrics[metric]
            for metric, score in scores.items()
            if score and metric in score.metrics
        }

    def write(self) -> tuple[Path, int] | None:
        """Write the form, and return it with its number of runs. Return None when every answer is in."""
        folder, sheets = self._launch.archive.folder, []
        for _, entry in sorted(self._entries.items()):
            if blanks := {metric: "" for metric in self._owners if metric not in self._answers(entry)}:
                sheets.append(_sheet(entry, folder) | {"metrics": blanks})
        if not sheets:
            return None
        random.Random(self._launch.experiment.verdict.seed).shuffle(sheets)
        text, number = _HEADER + tomli_w.dumps({"run": sheets}), 1
        # An earlier form may hold answers that are not ingested yet.
        while (
            path := folder / f"form{f'-{number}' * (number > 1)}.toml"
        ).exists() and path.read_bytes() != text.encode():
            number += 1
        path.write_bytes(text.encode())
        return path, len(sheets)

    def ingest(self, path: Path) -> tuple[int, list[str]]:
        """Record a form's answers. Return how many were new, and which differ from one that stands.

        It takes all or nothing, since a mistyped answer could never be replaced.
        """
        answers = {run_id: self._answers(entry) for run_id, entry in self._entries.items()}
        new, kept = [], []
        for sheet in convert(read_toml(path, "form"), FormFile, path).run:
            if sheet.id not in answers:
                raise Refusal(
                    f"{path}: this matrix has no finished run {sheet.id!r}. Check -o, or restore the id."
                )
            if sheet.seal != _seal(self._entries[sheet.id]):
                raise Refusal(
                    f"{path}: run {sheet.id} is not the run that this form showed: "
                    "it was measured again since, "
                    "or belongs to another matrix. Write a new form."
                )
            for metric, typed in sheet.metrics.items():
                where = f"{path}: run {sheet.id}: {metric}"
                if metric not in self._owners:
                    raise Refusal(f"{where} is not on the form. {suggestion(metric, self._owners)}")
                if isinstance(typed, str) and not typed.strip():
                    continue
                value = self._value(metric, typed, where)
                if metric not in answers[sheet.id]:
                    answers[sheet.id][metric] = value
                    new.append((sheet.id, metric))
                elif answers[sheet.id][metric] != value:
                    kept.append(
                        f"{where} stays {answers[sheet.id][metric]!r}: an answer is never overwritten"
                    )
        for metric in self._owners:
            kinds = {
                kind(given[metric]): key for key, given in answers.items() if given.get(metric) is not None
            }
            if len(kinds) > 1:
                both = " and ".join(f"{answers[key][metric]!r} for run {key}" for key in kinds.values())
                raise Refusal(f"{path}: {metric} is {both}. Answer it in one way throughout.")
        for run_id, metric in new:
            self._save(self._entries[run_id], self._owners[metric], metric, answers[run_id][metric])
        return len(new), kept

    def _value(self, metric: str, typed: bool | float | str, where: str) -> object:
        value: object = typed
        if isinstance(typed, str):
            text = typed.strip()
            number = re.fullmatch(r"[-+]?\d+(\.\d+)?", text)
            value = (float(text) if number[1] else int(text)) if number else _WORDS.get(text.lower(), text)
        allowed = allowed_kinds(self._launch.experiment.verdict, metric)
        if value is not None and (kind(value) not in allowed or str(value) in ("nan", "inf", "-inf")):
            raise Refusal(f'{where} is {typed!r}. It must be {", or ".join(allowed[:2])}, or "n/a".')
        return value

    def _save(self, entry: RunFolder, validator: Validator, metric: str, value: object) -> None:
        earlier = self._launch.scores.current(validator, entry)
        metrics = (earlier.metrics if earlier else {}) | {metric: value}
        entry.save_score(
            validator.name,
            Score(mode="form", fingerprint=validator.fingerprint, metrics=metrics),
            durable=True,
        )


def _sheet(entry: RunFolder, folder: Path) -> dict[str, object]:
    paths = {
        "diff": os.path.relpath(entry.patch, folder),
        "response": os.path.relpath(entry.response, folder),
    }
    task = {"task": entry.run.task} if entry.run.task else {}
    return {"id": entry.run.id, "seal": _seal(entry), **task, **paths}


def _seal(entry: RunFolder) -> str:
    """Return a digest of what the person was shown. A run that is measured again keeps its id."""
    assert entry.result
    return digest([entry.run.id, entry.result.patch, entry.transcript().response])[:8]


def owners(experiment: Experiment) -> dict[str, Validator]:
    found = {metric: v for v in experiment.validators if v.mode == "form" for metric in v.metrics}
    if not found:
        raise Refusal(
            f'{experiment.file.name} has no form. Add a [[validation]] with mode = "form" and its metrics.'
        )
    return found
