"""The executor that works on this machine. `Executor` says what each method does."""

from pathlib import Path

from trysquare.errors import Refusal
from trysquare.execution import attempt, scoring, templates
from trysquare.execution.executor import SENT, AttemptResult, AttemptSpec
from trysquare.execution.host import Host
from trysquare.execution.requirements import Requirements, unmet
from trysquare.spec.model import Inputs, Validator
from trysquare.validators.base import Answer, ScoringInput
from trysquare.workspace.files import system
from trysquare.workspace.source import Source


class LocalExecutor:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.scratch = host.scratch

    def lock(self) -> None:
        self.host.lock()

    def missing(self, requirements: Requirements) -> list[str]:
        return list(unmet(requirements, self.host.machine, self.host.sandbox))

    def image(self, name: str) -> str | None:
        return self.host.sandbox.identify(name) and self.host.image(name)

    def version(self, inputs: Inputs) -> str:
        return attempt.version(self.host, inputs)

    def fetch(self, inputs: Inputs, commit: str | None) -> Source:
        attempt.extensions(self.host, inputs)
        (source := self.host.source(inputs.repo, inputs.etalon, commit)).whole()
        return source

    def attempt(self, spec: AttemptSpec, folder: Path) -> AttemptResult:
        return attempt.perform(self.host, spec, folder)

    def recover(self, folder: Path) -> AttemptResult | None:
        if not (result := attempt.recover(self.host, folder)) and (folder / SENT).exists():
            raise Refusal("It went to a cluster, and the config no longer has [cluster].")
        return result

    def score(self, validator: Validator, run: ScoringInput) -> Answer:
        return scoring.score_once(self.host, validator, run)

    def rebuild(self, run: ScoringInput, destination: Path) -> None:
        with scoring.RebuiltTrees(self.host, run).patched() as workspace:
            system(*workspace.unconfined(["cp", "-a", str(workspace.path), str(destination)]))

    def discard(self, inputs: Inputs, commit: str) -> None:
        templates.discard(self.host, inputs, commit)

    def throw_away(self, folder: Path) -> None:
        self.host.trash.put(folder)

    def wind_down(self) -> None:
        self.host.trees.close()

    def redact(self, text: str) -> str:
        return self.host.redaction.text(text)

    def stop(self) -> None:
        self.host.processes.stop()

    def close(self) -> None:
        self.host.close()
