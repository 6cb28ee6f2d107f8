"""Runs a test command and exits 0 if every FAIL_TO_PASS test passed and no PASS_TO_PASS test failed.

Imported tasks carry a copy, which runs beside `expected.json` under the measured project's Python:
so no import of trysquare, and nothing newer than Python 3.6. An exit code alone would not do, since
the same files hold tests that are known to fail, and a skipped test exits 0.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

_LINES = (
    r"(?P<status>PASSED|FAILED|ERROR|XFAIL|XPASS) (?P<name>\S+?\[.*?\](?= |$)|\S+).*",  # pytest -rA
    r"(?P<name>\S+::.+?) (?P<status>SKIPPED)\b.*",  # pytest -v: its summary does not name skipped tests
    r"(test )?(?P<name>.+?) \.\.\. (?P<status>ok|FAIL|FAILED|ERROR|skipped|ignored|expected failure)\b.*",
    r"\s*--- (?P<status>PASS|FAIL|SKIP): (?P<name>\S+).*",  # go test -v
    r"(?P<name>test_\w+) (?P<status>ok|F|E)( .*)?",  # sympy
)
_PASSED = {"PASSED", "XFAIL", "XPASS", "ok", "expected failure", "PASS"}
_SKIPPED = {"SKIPPED", "skipped", "ignored", "SKIP"}


def statuses(log: str) -> "dict[str, set[str]]":
    """Return each test's statuses, under every name that an instance may give it."""
    found: dict[str, set[str]] = {}
    for line in re.sub(r"\x1b\[[0-9;]*m", "", log).splitlines():
        match = next(filter(None, (re.fullmatch(pattern, line) for pattern in _LINES)), None)
        if match:
            name = match.group("name")
            # Python 3.11 repeats the method after its class.
            older = re.sub(r"^(\w+) \((.+)\.\1\)$", r"\1 (\2)", name)
            for form in (name, older):
                found.setdefault(form, set()).add(match.group("status"))
    return found


def unmet(log: str, expected: "dict[str, list[str]]") -> "list[str]":
    found = statuses(log)
    # Published instances cut some names in mid-parameter. Such a name stands for all that it begins.
    for cut in expected["PASS_TO_PASS"] + expected["FAIL_TO_PASS"]:
        if cut.count("[") > cut.count("]"):
            seen = {status for name in found if name.startswith(cut) for status in found[name]}
            found[cut] = seen or {"not in the output"}
    return [
        "{} {}: {}".format(kind, name, ", ".join(sorted(found.get(name, ["not in the output"]))))
        for kind, allowed in (("PASS_TO_PASS", _PASSED | _SKIPPED), ("FAIL_TO_PASS", _PASSED))
        for name in expected[kind]
        if not (name in found and found[name] <= allowed)
    ]


def main() -> int:
    expected = json.loads(Path(__file__).with_name("expected.json").read_text(encoding="utf-8"))
    env = dict(os.environ, PYTEST_ADDOPTS="-rA -vv --continue-on-collection-errors")
    done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env)
    log = done.stdout.decode(errors="replace")
    problems = unmet(log, expected)
    print(log[-2000:], *problems[-5:], f"{len(problems)} of the listed tests did not do as listed", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
