"""Writes an ablation's files beside the user's scenario, where its relative paths still hold."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

import tomli_w

from trysquare.ablation.design import WHOLE, Layout, Mix, layout, mirrored
from trysquare.ablation.parts import By, Part, Rules
from trysquare.ablation.scenarios import Scenarios, Table
from trysquare.archive.files import write
from trysquare.archive.folder import Archive
from trysquare.errors import Refusal
from trysquare.loading import open_matrix
from trysquare.spec.model import Experiment
from trysquare.spec.strict import read_text
from trysquare.wording import counted, shown

MOST_PARTS = 100
_HEADER = "# `trysquare ablate` wrote this. Remove this line to keep it from writing over your edits.\n\n"


class Ablation:
    def __init__(self, file: Path, source: Experiment, by: By, margin: float | None) -> None:
        self.rules, self._scenarios = Rules(read_text(file, "the rules file"), by), Scenarios(source, margin)
        if (count := len(self.rules.parts)) < 2:
            fix = "Try --by bullet, or test" if by == "heading" else "Test"
            raise Refusal(
                f"{file} has {counted(count, 'part')} by {by}, and an ablation takes at least 2. "
                f"{fix} the whole file in a cell with `context`."
            )
        if count > MOST_PARTS:
            fix = "Split it by heading first" if by == "bullet" else "Merge some headings"
            raise Refusal(f"{file} has {count} parts by {by}, and the limit is {MOST_PARTS}. {fix}.")
        self._file, self._folder = file.name, source.file.parent
        stem = re.sub(r"[^\w-]+", "-", file.stem).strip("-") or "rules"
        self._mixes, self._trimmed = f"{stem}-ablation", f"{stem}-trimmed"
        self._source, self.margin = source, self._scenarios.margin
        self.scenario = self._folder / f"{self._mixes}.toml"
        self.trimmed = self._folder / f"{self._trimmed}.md"
        self.trimmed_scenario = self._folder / f"{self._trimmed}.toml"

    def write_mixes(self, repetitions: int | None, out: Path | None, config: Path | None) -> None:
        """Write each mix and their scenario. Files that runs were paid for, or that the user owns, stay."""
        parts, tasks = len(self.rules.parts), self._source.tasks
        texts = repeatable = self._texts(mirrored(parts, tasks), repetitions)
        if not repetitions:
            texts = self._texts(layout(parts, tasks, self._source.verdict.seed), None)
        if self.scenario.exists() and not _are_written(texts):
            if _are_written(repeatable) and self._paid_for(out, config):
                return  # These runs answer the same question.
            self._check_it_may_go(out, config)
        (self._folder / self._mixes).mkdir(exist_ok=True)
        for path, text in texts.items():
            write(path, text.encode())

    def write_trimmed(self, kept: Sequence[Part], is_rate: bool) -> list[Path]:
        """Write the trimmed file and its test. Return those that were there with other content, and stay."""
        text, whole = self.rules.text(kept), f"{self._mixes}/{WHOLE}.md"
        name = f"{self._source.name}-{self._trimmed}"
        table = self._scenarios.of_trimmed(name, self._file, whole, self.trimmed.name, is_rate)
        texts = {self.trimmed: text, self.trimmed_scenario: tomli_w.dumps(table)}
        for path, own in texts.items():
            if not path.exists():
                write(path, own.encode())
        return [path for path, own in texts.items() if not _holds(path, own)]

    def _texts(self, chosen: Layout, repetitions: int | None) -> dict[Path, str]:
        """Return the text of the whole file, of each mix that holds any rule, and of their scenario."""
        parts = self.rules.parts
        texts = {self._folder / self._mixes / f"{WHOLE}.md": self.rules.text(parts)}

        def file(stem: str, mix: Mix) -> dict[str, str] | bool:
            text, name = self.rules.text(list(compress(parts, mix))), f"{self._mixes}/{stem}.md"
            if not text.strip():
                return False
            texts[self._folder / name] = text
            return {"file": name}

        def keys(cell: str, by_task: dict[str, Mix]) -> Table:
            if not chosen.dealt:
                return {"context": file(cell, next(iter(by_task.values())))}
            numbered = enumerate(by_task.items(), 1)
            return {"context_by_task": {task: file(f"{cell}-{n:02}", mix) for n, (task, mix) in numbered}}

        rules = {cell: keys(cell, by_task) for cell, by_task in chosen.cells.items()}
        name = f"{self._source.name}-{self._mixes}"
        table = self._scenarios.of_mixes(name, self._file, parts, chosen, rules, repetitions)
        return texts | {self.scenario: _HEADER + tomli_w.dumps(table)}

    def _check_it_may_go(self, out: Path | None, config: Path | None) -> None:
        name = shown(self.scenario)
        if not read_text(self.scenario, "scenario").startswith(_HEADER.strip()):
            raise Refusal(f"{name} is yours, and `ablate` would write over it. Move it away first.")
        if archive := self._paid_for(out, config):
            raise Refusal(
                f"Runs of {name} are paid for, and the rules, the scenario or the options now differ. "
                f"To go on with those runs, undo the change or use `trysquare run {name}`. "
                f"To start again, move {shown(archive.folder)} away."
            )

    def _paid_for(self, out: Path | None, config: Path | None) -> Archive | None:
        """Return the archive of the scenario as it is now written, if that holds a run."""
        with suppress(Refusal):
            _, archive = open_matrix(self.scenario, out, config)
            return archive if any(entry.result for entry in archive.runs.values()) else None
        return None


def _are_written(texts: dict[Path, str]) -> bool:
    return all(_holds(path, text) for path, text in texts.items())


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()
