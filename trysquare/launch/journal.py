"""Paying for each call of an agent or a judge once, and recording it whatever happens.

Before a call starts, a record in the archive names its folder in the workdir. The call leaves all that it
gives in that folder, which is removed only once the archive has it. So the next launch can finish the job.
"""

import secrets
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from trysquare.archive.folder import Archive
from trysquare.archive.records import Attempt, Configuration, Result, Score, total
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal
from trysquare.execution.executor import AttemptResult, AttemptSpec, Executor, files_of
from trysquare.spec.model import Validator, Verdict, digest
from trysquare.validators.base import BadAnswer, allowed_kinds, kind, read_answer
from trysquare.wording import label
from trysquare.workspace.files import remove

_SHARED = ("ending", "detail", "cause", "usage", "duration", "started", "refused")


class Journal:
    def __init__(self, archive: Archive, executor: Executor, verdict: Verdict) -> None:
        self._archive = archive
        self._executor = executor
        self._verdict = verdict

    def pay_agent(self, entry: RunFolder, spec: AttemptSpec) -> AttemptResult:
        """Make one attempt of a run."""
        key = secrets.token_hex(8)
        self._archive.keep_inputs(spec.inputs, spec.contents)
        entry.save_attempt(Attempt(run=entry.run, number=entry.attempts + 1, scratch=key))
        self._archive.runs[entry.run.id] = entry
        return self._settle(entry, "", key, lambda folder: self._executor.attempt(spec, folder))

    def pay_judge(self, entry: RunFolder, judge: Validator, spec: AttemptSpec) -> AttemptResult:
        """Ask a judge once about a run. An answer that cannot be used ends as `crashed`."""
        key, earlier = secrets.token_hex(8), entry.score(judge.name)
        usage = earlier.usage if earlier else None
        entry.save_score(
            judge.name, Score(mode=judge.mode, fingerprint=judge.fingerprint, usage=usage, scratch=key)
        )
        return self._settle(entry, judge.name, key, lambda folder: self._executor.attempt(spec, folder))

    def recover(self) -> None:
        """Record what the last launch paid for and could not write, then clear away what it left."""
        left = {path.name.partition("-")[0] for path in self._executor.scratch.glob("attempts/*")}
        for entry in self._archive.runs.values():
            calls = {} if entry.result else {"": entry.failures[-1].scratch}
            if (key := calls.get("")) and (older := digest(key)[:16]) in left:
                raise Refusal(
                    f"trysquare 0.1.0 left an attempt of {label(entry.run)} unrecorded in the workdir. "
                    "Run `trysquare render` once with that version, or give the attempt up by deleting "
                    f"{self._executor.scratch / 'attempts' / older}."
                )
            for path in entry.validation.glob("*.json") if entry.run.id in left else ():
                calls[path.stem] = score.scratch if (score := entry.score(path.stem)) else None
            for judge, key in calls.items():
                try:
                    if key:
                        self._settle(entry, judge, key, self._executor.recover)
                except Refusal as refusal:
                    raise Refusal(
                        f"An unrecorded attempt of {label(entry.run)} cannot be finished: {refusal}\n"
                        f"Mend that, or give the attempt up by deleting {self._folder(entry, str(key))}."
                    ) from None
        for name in ("attempts", "worktrees"):
            remove(self._executor.scratch / name)

    def _folder(self, entry: RunFolder, key: str) -> Path:
        return self._executor.scratch / "attempts" / f"{entry.run.id}-{digest(key)[:16]}"

    def _settle(
        self, entry: RunFolder, judge: str, key: str, obtain: Callable[[Path], AttemptResult | None]
    ) -> AttemptResult:
        """Obtain a call's result, move it into the archive, and only then remove its folder."""
        folder = self._folder(entry, key)
        result = obtain(folder) or AttemptResult("interrupted")
        files_of(folder).mkdir(parents=True, exist_ok=True)
        if judge:
            result = self._record_judgement(entry, judge, result, files_of(folder))
        else:
            self._record_attempt(entry, result, files_of(folder))
        self._executor.throw_away(folder)
        return result

    def _record_attempt(self, entry: RunFolder, result: AttemptResult, files: Path) -> None:
        shared, number = {key: getattr(result, key) for key in _SHARED}, entry.failures[-1].number
        if not result.is_scored:
            entry.save_failure(Attempt(run=entry.run, number=number, **shared), files)
            return
        assert result.conditions and result.inputs
        entry.save_result(
            Result(run=entry.run, attempts=number, patch=result.patch, changes=result.changes, **shared),
            Configuration(
                conditions=result.conditions,
                inputs=result.inputs,
                model_answered=result.model,
                thinking_answered=result.thinking,
                given=result.given,
            ),
            files,
        )

    def _record_judgement(
        self, entry: RunFolder, judge: str, result: AttemptResult, files: Path
    ) -> AttemptResult:
        pending = entry.score(judge)
        assert pending
        score = replace(pending, usage=total([pending.usage, result.usage]), scratch=None)
        try:
            if result.answer is None or result.ending == "mismatch":
                raise BadAnswer(f"it gave no answer ({result.ending}) {result.detail}".strip())
            answer = read_answer(result.answer, result.asked)
            for name, value in answer.metrics.items():
                if value is not None and kind(value) not in allowed_kinds(self._verdict, name):
                    raise BadAnswer(f"it gave {value!r} for {name!r}")
            score.metrics, score.reasons, result.ending = answer.metrics, answer.reasons, "finished"
        except BadAnswer as bad:
            score.error = None if result.ending == "interrupted" else str(bad)
            result = replace(result, ending="crashed" if result.is_scored else result.ending, detail=str(bad))
        if (files / "session").exists():
            entry.save_judge_session(judge, files / "session")
        entry.save_score(judge, score, durable=True)
        return result
