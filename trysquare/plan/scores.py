"""Whether a recorded score still answers its validator as that is now."""

from trysquare.archive.records import Score
from trysquare.archive.run_folder import RunFolder
from trysquare.archive.scenario import ArchivedExperiment, Judged
from trysquare.errors import Refusal
from trysquare.plan.first_release import as_first_released
from trysquare.spec.model import Digest, Experiment, Validator, digest
from trysquare.validators import is_free


class Scores:
    def __init__(self, experiment: Experiment, *, old_rules_stand: bool = True) -> None:
        """With `old_rules_stand`, a score that the first release gave by exit code is still current."""
        self._timeout = experiment.load.timeout
        tasks = judged(experiment)
        self._judging = {task: one.scored_by for task, one in tasks.items()}
        first = {task: one.as_first_released for task, one in tasks.items()}
        self._first_judging = first if old_rules_stand else self._judging

    def fingerprint(self, validator: Validator, entry: RunFolder) -> Digest:
        """Return the digest of all that this validator's answer on this run depends on."""
        return _fingerprint(validator, entry, self._judging)

    def current(self, validator: Validator, entry: RunFolder) -> Score | None:
        """Return the recorded score, unless it is stale."""
        score = entry.score(validator.name)
        if not score or score.mode != validator.mode or (score.cut_at or self._timeout) < self._timeout:
            return None
        # A person's answers stand whatever else the form comes to ask.
        valid = (_fingerprint(validator, entry, judging) for judging in (self._judging, self._first_judging))
        return score if score.mode == "form" or score.fingerprint in valid else None

    def is_answered(self, validator: Validator, entry: RunFolder) -> bool:
        """Return whether the run has a current answer. A failure is none, so it is tried again."""
        score = self.current(validator, entry) if entry.result else None
        return bool(score and not score.error and score.metrics)

    def needs_judgement(self, judge: Validator, entry: RunFolder) -> bool:
        """Return whether the judge has yet to answer on this run, and refuse one that was edited since."""
        if not entry.result or self.is_answered(judge, entry):
            return False
        check_name_is_free(judge, entry)
        if (score := entry.score(judge.name)) and score.mode == judge.mode and score.metrics:
            raise Refusal(
                f"! CHANGED: the judge {judge.name!r} has another rubric, model, pieces or "
                "metrics than when it scored the archived runs. Undo the edit, or give it a new "
                "`name` to pay for a new judgement of every run. If it only moved up among several "
                'judges, give it the name that it had, such as "judge-2".'
            )
        return True


def judged(experiment: Experiment) -> dict[str, Judged]:
    """Return the digests of what each task says about scoring."""
    if isinstance(experiment, ArchivedExperiment):
        return {key: task.judged for key, task in experiment.record.tasks.items()}
    return {
        t.id: Judged(
            own := digest(t.judging),
            digest([t.judging, t.solution]) if t.judging.hidden else own,
            digest(as_first_released(t.judging)),
        )
        for t in experiment.tasks.values()
    }


def _fingerprint(validator: Validator, entry: RunFolder, judging: dict[str, Digest]) -> Digest:
    assert entry.result
    if not is_free(validator.mode):
        return validator.fingerprint
    return digest(f"{validator.fingerprint} {judging[entry.run.task]} {entry.result.patch}".encode())


def check_name_is_free(validator: Validator, entry: RunFolder) -> None:
    """Refuse to write a score over a judge's or a person's answers."""
    score = entry.score(validator.name)
    if score and score.mode != validator.mode and not is_free(score.mode):
        raise Refusal(
            f"The archive holds a {score.mode}'s answers under the name {validator.name!r}, which is now a "
            f"validator of mode {validator.mode!r}. Give it another `name`."
        )
