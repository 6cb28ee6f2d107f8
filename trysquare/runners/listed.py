"""Finds reported tests under the names that SWE-bench lists them by."""

import re
from collections import defaultdict
from collections.abc import Iterable

from trysquare.runners.reports import Case


class ByListedName:
    def __init__(self, cases: Iterable[Case]) -> None:
        self._cases: dict[str, list[Case]] = defaultdict(list)
        for case in cases:
            # A list may leave out the file or the package, so each ending of a name stands for it too.
            path, bracket, parameters = _dotted(case.name).partition("[")
            parts = path.split(".")
            endings = {".".join(parts[start:]) + bracket + parameters for start in range(len(parts))}
            for name in endings | {_dotted(case.alias)}:
                self._cases[name].append(case)

    def find(self, listed: str) -> list[Case]:
        name = _dotted(listed)
        # Published instances cut some names in mid-parameter. Such a name stands for all that it begins.
        if name not in self._cases and name.count("[") > name.count("]"):
            return [case for known, cases in self._cases.items() if known.startswith(name) for case in cases]
        return self._cases.get(name, [])


def _dotted(name: str) -> str:
    """Write `a/b.py::C::test` and unittest's `test (a.b.C)` alike, as `a.b.C.test`."""
    if shown := re.fullmatch(r"(\w+) \(([\w.]+?)(\.\1)?\)", name):
        return f"{shown[2]}.{shown[1]}"
    path, bracket, parameters = name.partition("[")
    return re.sub(r"\.py::|::|/", ".", path) + bracket + parameters
