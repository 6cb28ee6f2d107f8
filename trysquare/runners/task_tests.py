"""Says which tests are a task's, and how a run falls short of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from trysquare.runners.declared import declared_tests, is_held, is_named
from trysquare.runners.listed import ByListedName
from trysquare.runners.reports import Case
from trysquare.spec.model import Hidden

NOT_RUN = "did not run"
_WORDS = {"failed": "failed", "broken": "failed", "skipped": "skipped"}


class Trial(Struct, frozen=True):
    """What one execution of the hidden tests gave."""

    cases: dict[str, Case]
    exited_zero: bool


class TaskTests(Struct, frozen=True, omit_defaults=True):
    """What a run must show. With no field given, no test may fail and the command must exit 0."""

    required: tuple[str, ...] = ()
    """Each of these must run and pass."""
    declared: tuple[str, ...] = ()
    """So must these, which are known only by the names that a hidden file gives them."""
    in_source: tuple[str, ...] = ()
    """These must not fail. They live in the sources, so an agent need not have them."""
    left_out: tuple[str, ...] = ()
    """These may fail."""
    others_count: bool = True
    """Whether the failure of a test that is in none of these lists fails the run."""
    exit_counts: bool = True
    """Whether the command must exit 0, since it may run more than it reports."""

    @property
    def count(self) -> int:
        return len(self.required) + len(self.declared) + len(self.in_source)

    def unmet(self, trial: Trial) -> dict[str, str]:
        """Return what became of each test that keeps this trial from passing."""
        cases = trial.cases
        found = dict(
            _short_of_passing({name: [cases[name]] if name in cases else [] for name in self.required})
        )
        named = {
            name: [case for case in cases.values() if is_named(case.name, name)] for name in self.declared
        }
        found |= _short_of_passing(named)
        counted = (
            cases.keys() - set(self.left_out) if self.others_count else cases.keys() & set(self.in_source)
        )
        return found | {name: "failed" for name in sorted(counted) if cases[name].failed}

    def is_met(self, trial: Trial) -> bool:
        return not self.unmet(trial) and (trial.exited_zero or not self.exit_counts)


def unmet_listed(hidden: Hidden, trial: Trial) -> dict[str, str]:
    """Return what became of each listed test that did not do as its list says."""
    index = ByListedName(trial.cases.values())
    kept = _short_of_passing({name: index.find(name) for name in hidden.pass_to_pass})
    mended = _short_of_passing({name: index.find(name) for name in hidden.fail_to_pass})
    return dict(mended) | {name: fate for name, fate in kept if fate != "skipped"}


def name_failures(unmet: Mapping[str, str], trial: Trial, output: str) -> str:
    """Return the names of the tests that fell short, then the first one's message, or else `output`."""
    groups = []
    for fate in ("failed", "skipped", NOT_RUN):
        if names := [name for name in unmet if unmet[name] == fate]:
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            groups.append(f"{', '.join(names[:5])}{more} {fate}")
    causes = (case for case in trial.cases.values() if case.name in unmet or case.status == "broken")
    cause = next((case.message for case in causes if case.message), output)
    return f"{'; '.join(groups)}\n{cause}".strip()


def _short_of_passing(tests: Mapping[str, Sequence[Case]]) -> Iterator[tuple[str, str]]:
    for name, cases in tests.items():
        if (
            fates := [_WORDS[case.status] for case in cases if case.status != "passed"]
            if cases
            else [NOT_RUN]
        ):
            yield name, min(fates)


def from_solution(trials: Sequence[Trial], files: Mapping[str, bytes], changed: Collection[str]) -> TaskTests:
    """Return the tests that passed in every trial of the solution, which `changed` these paths."""
    steady, own = _always_passed(trials), set().union(*(declared_tests(*file) for file in files.items()))
    sources = tuple(f"{path}::" for path in changed if path not in files)
    in_source = {
        name
        for name in steady
        if name.startswith(sources)
        or (trials[0].cases[name].in_source and not any(is_named(name, declared) for declared in own))
    }
    seen = {name for trial in trials for name, case in trial.cases.items() if case.status != "skipped"}
    return TaskTests(
        required=tuple(sorted(steady - in_source)),
        in_source=tuple(sorted(in_source)),
        left_out=tuple(sorted(seen - steady)),
        others_count=False,
        exit_counts=not steady or all(trial.exited_zero for trial in trials),
    )


def from_hidden_files(untouched: Sequence[Trial], files: Mapping[str, bytes]) -> TaskTests:
    """Return the tests that the hidden files hold, with those that always pass on the untouched tree."""
    cases = {name: case for trial in untouched for name, case in trial.cases.items()}
    if not cases:
        return TaskTests()
    held: set[str] = set()
    declared: set[str] = set()
    broken = {name for name, case in cases.items() if case.status == "broken"}
    for path, data in files.items():
        names = declared_tests(path, data)
        own = {test for test in cases if is_held(test, path, names)}
        # If nothing is reported under the file's name, it may be in any package that is broken.
        held |= own or (broken if names else set())
        # A file that cannot be loaded before the work is done reports none of its tests.
        declared |= names if own <= broken else set()
    steady = _always_passed(untouched)
    in_source = {name for name in steady - held if cases[name].in_source}
    everywhere = {name for name in held if all(name in trial.cases for trial in untouched)}
    failed = {name for trial in untouched for name, case in trial.cases.items() if case.failed}
    to_mend = (everywhere & failed) - broken
    # If no hidden test was recognised, any of those that fail may be one.
    left_out = failed - held if to_mend or declared else set()
    return TaskTests(
        required=tuple(sorted((steady - in_source) | to_mend)),
        declared=tuple(sorted(declared)),
        in_source=tuple(sorted(in_source)),
        left_out=tuple(sorted(left_out)),
        exit_counts=not left_out,
    )


def _always_passed(trials: Sequence[Trial]) -> set[str]:
    passed = ({name for name, case in trial.cases.items() if case.status == "passed"} for trial in trials)
    return set.intersection(*passed)
