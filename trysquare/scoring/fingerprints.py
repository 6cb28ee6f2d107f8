"""Whether a recorded score still answers the validator as it is now."""

from trysquare.archive.records import Score
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal
from trysquare.spec.model import Digest, Experiment, Validator, digest

FREE = ("checks", "script")


class Fingerprints:
    def __init__(self, experiment: Experiment) -> None:
        self._validators = experiment.validators
        self._timeout = experiment.load.timeout
        self._judging = {name: digest(task.judging) for name, task in experiment.tasks.items()}

    def of(self, validator: Validator, entry: RunFolder) -> Digest:
        assert entry.result
        if validator.mode not in FREE:
            return validator.fingerprint
        return digest(
            f"{validator.fingerprint} {self._judging[entry.run.task]} {entry.result.patch}".encode()
        )

    def current(self, validator: Validator, entry: RunFolder) -> Score | None:
        score = entry.score(validator.name)
        if not score or score.mode != validator.mode or (score.cut_at or self._timeout) < self._timeout:
            return None
        # A person's answers stand whatever else the form comes to ask.
        return score if validator.mode == "form" or score.fingerprint == self.of(validator, entry) else None

    def due(self, entry: RunFolder, modes: tuple[str, ...]) -> list[Validator]:
        """A failure is no answer, so it is tried again."""
        validators = [validator for validator in self._validators if validator.mode in modes and entry.result]
        return [v for v in validators if not (score := self.current(v, entry)) or score.error]


def check_name_is_free(validator: Validator, entry: RunFolder) -> None:
    """Before writing a score: a judge's or a person's answers must not be written over."""
    score = entry.score(validator.name)
    if score and score.mode not in (validator.mode, *FREE):
        raise Refusal(
            f"The archive holds a {score.mode}'s answers under the name {validator.name!r}, which is now a "
            f"validator of mode {validator.mode!r}. Give it another `name`."
        )
