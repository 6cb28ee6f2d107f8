"""What it means for a test suite to pass, for the built-in checks and for validators alike."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from trysquare.assay.answers import Metric, Unstarted
from trysquare.processes.runner import Outcome, tail

LONGEST_OUTPUT = 16_000_000
# A runner such as make or npm hides its child's signal, and an errno, behind an exit code of its own.
_DISTURBED = re.compile(
    r"No space left on device|ENOSPC|quota exceeded|\bKilled\b|\bTerminated\b|SIGKILL|SIGTERM|signal: killed"
    r"|(Error|code|status) 1(37|43)\b|worker \S+ crashed"
)
CommandResult = Literal["passed", "failed", "timeout", "disturbed", "unprepared"]
"""The machine may be to blame for the last three: `disturbed` is an end by a signal or a full disk."""


class Execution(NamedTuple):
    """How one test command or probe ended."""

    name: str
    result: CommandResult
    seconds: float


class Retry(NamedTuple):
    """What a scoring is told when it is done a second time."""

    time_limits: dict[str, float] = {}
    """For each test command that timed out, by name, how long to wait for it now."""
    prepare_works: bool = False
    """Whether `prepare` has just passed on the untouched tree."""


class Ran(NamedTuple):
    """A command that has ended, with the ends of its outputs."""

    outcome: Outcome
    stdout: str
    stderr: str

    @classmethod
    def read(cls, outcome: Outcome, logs: Path) -> "Ran":
        return cls(outcome, tail(logs / "stdout", LONGEST_OUTPUT), tail(logs / "stderr", LONGEST_OUTPUT))

    @property
    def result(self) -> CommandResult:
        if self.outcome.ok:
            return "passed"
        if self.outcome.how == "timeout":
            return "timeout"
        hinted = any(_DISTURBED.search(output[-200_000:]) for output in (self.stdout, self.stderr))
        return "disturbed" if self.outcome.signal or hinted else "failed"

    def __str__(self) -> str:
        lines = f"{self.stdout[-1500:]}\n{self.stderr[-1500:]}".strip().splitlines()
        return "\n".join([str(self.outcome), *filter(str.strip, lines[-12:])])


def run_suite(
    name: str,
    prepare: Sequence[Sequence[str]],
    command: Sequence[str],
    run: Callable[[Sequence[str], float], Ran],
    touched: Collection[str],
    retry: Retry,
) -> tuple[Metric, Execution]:
    """Run `prepare` and then the tests. `run` takes a command, and a time limit that may shorten its own."""
    for step in prepare:
        if not (ran := run(step, math.inf)).outcome.ok:
            why = f"prepare: {' '.join(step)} {ran}"
            metric = (
                Metric(False, f"the build is broken: {why}") if retry.prepare_works else Metric(None, why)
            )
            return metric, Execution(name, "unprepared", 0)
    ran = run(command, retry.time_limits.get(name, math.inf))
    # Unless the agent removed or spoilt that very script, it is no doing of the agent's.
    if ran.outcome.how == "unstarted" and command[0].removeprefix("./") not in touched:
        raise Unstarted(f"{command[0]} {ran}")
    metric = Metric(True) if ran.outcome.ok else Metric(False, f"the tests {ran}")
    return metric, Execution(name, ran.result, ran.outcome.seconds)
