"""Writes the section of a prompt that says which tests need the work. It quotes none of their code."""

from collections.abc import Mapping, Sequence

from trysquare.runners.declared import declared_tests, is_named
from trysquare.runners.task_tests import NOT_RUN
from trysquare.suites.interface import quoted
from trysquare.suites.literals import is_stated
from trysquare.suites.source_text import SourceText

_MOST_TITLES = 30
_LONGEST = 200


def acceptance(unmet: Mapping[str, str], tests: Sequence[SourceText]) -> str:
    """Return the section, or nothing. `unmet` has what became of the tests that do not pass untouched."""
    written = "\n".join(test.lines[number] for test in tests for number in sorted(test.added))
    declared = (declared_tests(str(test.path), "\n".join(test.lines).encode()) for test in tests)
    new = {name for names in declared for name in names if is_stated(name, written)}
    # An old test that only could not be loaded says nothing about the work.
    named = [test for test in unmet if unmet[test] != NOT_RUN or any(is_named(test, name) for name in new)]
    titles = list(dict.fromkeys(" ".join(test.rpartition("::")[2].split()) for test in named))
    lines = [f"- {quoted(title[:_LONGEST])}" for title in titles[:_MOST_TITLES]]
    if titles[_MOST_TITLES:]:
        lines.append(f"- and {len(titles) - _MOST_TITLES} more")
    lead = "These tests must come to pass. You need not write them."
    return "\n".join(["\n## Acceptance\n", f"{lead}\n", *lines, ""]) if lines else ""
