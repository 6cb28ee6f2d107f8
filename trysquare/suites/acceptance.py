"""Writes the section of a prompt that says which tests need the work, and what they newly assert."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from trysquare.runners.declared import declared_tests, is_named
from trysquare.runners.task_tests import NOT_RUN
from trysquare.suites.interface import quoted
from trysquare.suites.literals import is_stated
from trysquare.suites.source_text import SourceText

_TEST = re.compile(r"""\s*(?:(?:async |pub )*(?:def|fn|func) (\w+)|(?:it|test)\((['"`])(.+)\2,)""")
_ASSERTION = re.compile(r"\s*(with |await )?((self\.)?assert|expect\(|require\.|pytest\.(raises|warns))")
_MOST_TITLES = 30
_MOST_ASSERTIONS = 30
_MOST_OF_ONE_TEST = 6
_LONGEST = 200


def acceptance(unmet: Mapping[str, str], tests: Sequence[SourceText]) -> str:
    """Return the section, or nothing. `unmet` has what became of the tests that do not pass untouched."""
    written = "\n".join(test.lines[number] for test in tests for number in sorted(test.added))
    declared = (declared_tests(str(test.path), "\n".join(test.lines).encode()) for test in tests)
    new = {name for names in declared for name in names if is_stated(name, written)}
    # An old test that only could not be loaded says nothing about the work.
    named = [test for test in unmet if unmet[test] != NOT_RUN or any(is_named(test, name) for name in new)]
    titles = list(dict.fromkeys(" ".join(test.rpartition("::")[2].split()) for test in named))
    assertions, room, lines = _new_assertions(tests), _MOST_ASSERTIONS, []
    for title in titles[:_MOST_TITLES]:
        declared_as = max((name for name in assertions if is_named(title, name)), key=len, default="")
        own = list(dict.fromkeys(assertions.pop(declared_as, ())))[: min(room, _MOST_OF_ONE_TEST)]
        lines += [f"- {quoted(title[:_LONGEST])}", *(f"  - {quoted(assertion)}" for assertion in own)]
        room -= len(own)
    if titles[_MOST_TITLES:]:
        lines.append(f"- and {len(titles) - _MOST_TITLES} more")
    lead = "These tests must come to pass, and they check more than is shown. You need not write them."
    return "\n".join(["\n## Acceptance\n", f"{lead}\n", *lines, ""]) if lines else ""


def _new_assertions(tests: Sequence[SourceText]) -> dict[str, list[str]]:
    """Return them by the name that the file gives each test."""
    found = defaultdict(list)
    for file in tests:
        test, depth = "", 0
        for number, line in enumerate(file.bare):
            start, indent = _TEST.match(file.code[number]), len(line) - len(line.lstrip())
            if line.strip() and indent <= depth and not line.lstrip().startswith(")"):
                test = ""
            if start and not test:
                test, depth = start[1] or start[3], indent
            elif test and _ASSERTION.match(line):
                end = _end_of_statement(file, number)
                text = " ".join(" ".join(file.code[number:end]).split())
                if len(text) <= _LONGEST and not file.added.isdisjoint(range(number, end)):
                    found[test].append(text)
    return found


def _end_of_statement(file: SourceText, start: int) -> int:
    depth = 0
    for number in range(start, len(file.bare)):
        depth += sum(map(file.bare[number].count, "([")) - sum(map(file.bare[number].count, ")]"))
        if depth <= 0:
            return number + 1
    return start + 1
