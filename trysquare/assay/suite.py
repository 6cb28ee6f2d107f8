"""What it means for a test suite to pass, for the built-in checks and for validators alike."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from trysquare.assay.answers import Metric


class Unstarted(Exception):
    """This machine could not start a command, which says nothing about the run."""


class Ran:
    """`failure` is empty when the command exited 0, and otherwise says how it ended."""

    def __init__(self, failure: str, stdout: str, stderr: str) -> None:
        self.failure = failure
        self.stdout = stdout
        self.stderr = stderr

    @property
    def started(self) -> bool:
        return not (
            self.failure.startswith("could not run") or (self.failure and self.stderr.startswith("bwrap: "))
        )

    def __str__(self) -> str:
        lines = f"{self.stdout[-1500:]}\n{self.stderr[-1500:]}".strip().splitlines()
        return "\n".join([self.failure, *filter(str.strip, lines[-12:])])


def suite(
    prepare: Sequence[Sequence[str]],
    command: Sequence[str],
    run: Callable[[Sequence[str]], Ran],
    touched: Collection[str],
) -> Metric:
    for step in prepare:
        if (ran := run(step)).failure:
            return Metric.unjudged(f"prepare: {' '.join(step)} {ran}")
    ran = run(command)
    # Unless the agent removed or spoilt that very script, it is no doing of the agent's.
    if not ran.started and command[0].removeprefix("./") not in touched:
        raise Unstarted(f"{command[0]} {ran}")
    return Metric(False, f"the tests {ran}") if ran.failure else Metric(True)
