"""The free validators, run on an archived run. A first scoring and a rescoring are the same thing."""

from trysquare.archive.records import Score
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal
from trysquare.measuring import wording
from trysquare.measuring.launch import Launch
from trysquare.scoring.answer import Answer, BadAnswer
from trysquare.scoring.fingerprints import FREE, Fingerprints, check_name_is_free
from trysquare.scoring.free import answer, runs_code
from trysquare.scoring.subject import Subject
from trysquare.spec.model import Validator


class Scorer:
    def __init__(self, launch: Launch, *, force: bool = False) -> None:
        self._launch = launch
        self._force = force
        self._fingerprints = Fingerprints(launch.experiment)

    def due(self, entry: RunFolder) -> list[Validator]:
        if self._force and entry.result:
            return [validator for validator in self._launch.experiment.validators if validator.mode in FREE]
        return self._fingerprints.due(entry, FREE)

    def score(self, entry: RunFolder) -> None:
        launch = self._launch
        for validator in self.due(entry):
            check_name_is_free(validator, entry)
            launch.changing()
            score, output = (
                Score(mode=validator.mode, fingerprint=self._fingerprints.of(validator, entry)),
                "",
            )
            try:
                score.metrics, score.reasons = self._answer(entry, validator)
            except BadAnswer as bad:
                score.error, output = str(bad), bad.output
                launch.screen.say(
                    f"!!  {wording.label(entry.run)}  validator {validator.name!r} failed: {score.error}"
                )
            if validator.mode == "checks" and any("timed out after" in why for why in score.reasons.values()):
                score.cut_at = launch.experiment.load.timeout
            entry.save_score(validator.name, score, output=output)

    def _answer(self, entry: RunFolder, validator: Validator) -> Answer:
        experiment, site = self._launch.experiment, self._launch.site
        if validator.problem:
            raise Refusal(validator.problem)
        try:
            subject = Subject.of(entry, experiment.tasks[entry.run.task].judging)
            self._launch.archive.recall_inputs(subject.inputs, site.contents)
        except Refusal as damage:
            raise BadAnswer(site.masks.text(str(damage))) from None
        if site.machine.cluster and runs_code(validator):
            from trysquare.scoring.remote import answer_remotely

            return answer_remotely(self._launch, subject, entry, validator)
        return answer(site, subject, entry, validator, experiment.file.parent)
