"""Reads the runners' reports: JUnit XML, and the JSON of Jest, Vitest, Go, libtest and our own hooks."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import msgspec
from msgspec import Struct
from msgspec.structs import replace

Status = Literal["passed", "skipped", "failed", "broken"]
"""What is `broken` is no test, but a file, a package or a fixture that failed to load."""
_WORST_LAST: tuple[Status, ...] = ("passed", "skipped", "failed", "broken")
_LONGEST_MESSAGE = 500


class Case(Struct, frozen=True):
    """One test's result. Its name starts with its file and `::`, where the runner tells the file."""

    name: str
    status: Status
    message: str = ""
    alias: str = ""
    """unittest shows a test by the first line of its docstring, and SWE-bench lists it so."""
    in_source: bool = False
    """Whether the test lives in a source file, which is the agent's to write."""

    @property
    def failed(self) -> bool:
        return self.status in ("failed", "broken")


def read_reports(files: Iterable[tuple[str, Path]], tree: Path) -> dict[str, Case]:
    """Return the tests in the reports, each given with its format. `tree` is the runner's view of it."""
    cases: dict[str, Case] = {}
    for kind, path in files:
        try:
            found = list(FORMATS[kind](path.read_bytes()))
        except (ValueError, LookupError, TypeError, ElementTree.ParseError) as error:
            found = [Case(f"the {kind} report", "broken", f"it cannot be read: {error}")]
        for case in found:
            name, message = (text.replace(f"{tree}/", "") for text in (case.name, case.message))
            name, message = (text.encode(errors="replace").decode() for text in (name, message))
            # Of several tests with one name, the worst stands.
            if name not in cases or _WORST_LAST.index(case.status) > _WORST_LAST.index(cases[name].status):
                cases[name] = replace(case, name=name, message=message.strip()[:_LONGEST_MESSAGE])
    return cases


def _junit(data: bytes) -> Iterator[Case]:
    for element in ElementTree.fromstring(data).iter("testcase"):
        # pytest leaves a test without a name when the session ends in the middle of it.
        if not (name := element.get("name")):
            continue
        group, file = element.get("classname", ""), element.get("file", "")
        module = file.removesuffix(".py").replace("/", ".")
        is_in_file = f"{group}.".startswith(f"{module}.")
        parts = [file, *group[len(module) :].split(".")] if file and is_in_file else [group]
        name = "::".join(filter(None, [*parts, name]))
        problem = next((child for child in element if child.tag in ("failure", "error")), None)
        if problem is None:
            yield Case(name, "passed" if element.find("skipped") is None else "skipped")
        elif problem.get("message") == "collection failure":
            yield Case(file or name, "broken", (problem.text or "").strip().rpartition("\n")[2])
        else:
            yield Case(name, "failed", problem.get("message") or problem.text or "")


def _jest(data: bytes) -> Iterator[Case]:
    for file in json.loads(data)["testResults"]:
        tests = file["assertionResults"]
        for test in tests:
            status: Status = test["status"] if test["status"] in ("passed", "failed") else "skipped"
            title = " ".join(filter(None, [*test["ancestorTitles"], test["title"]]))
            message = "\n".join(test.get("failureMessages") or ()).partition("\n    at ")[0]
            yield Case(f"{file['name']}::{title}", status, message)
        if file["status"] == "failed" and all(test["status"] != "failed" for test in tests):
            yield Case(file["name"], "broken", file.get("message", ""))


def _go(data: bytes) -> Iterator[Case]:
    statuses: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
    printed: dict[str, list[str]] = defaultdict(list)
    packages_with_failures = set()
    for event in _objects(data, b'{"'):
        package, test = event.get("Package") or event.get("ImportPath", ""), event.get("Test")
        name = f"{package}::{test}" if test else package
        if not event.get("Output", "=== ").startswith("=== "):
            printed[name].append(event["Output"])
        status = statuses.get(event.get("Action", ""))
        if status and test:
            yield Case(name, status, "".join(printed[name]) if status == "failed" else "")
            packages_with_failures |= {package} if status == "failed" else set()
        elif status == "failed" and package not in packages_with_failures:
            yield Case(name, "broken", "".join(printed[event.get("FailedBuild", name)]))


def _libtest(data: bytes) -> Iterator[Case]:
    statuses: dict[str, Status] = {"ok": "passed", "failed": "failed", "ignored": "skipped"}
    # The first line is a rule in make's syntax, whose first source is the root of the test program.
    root = data.partition(b"\n")[0].decode(errors="replace").rpartition(": ")[2].split()[0]
    for event in _objects(data, b'{ "type": "test"'):
        if status := statuses.get(event["event"]):
            in_source = "tests" not in Path(root).parts
            yield Case(f"{root}::{event['name']}", status, event.get("stdout", ""), in_source=in_source)


def _lines(data: bytes) -> Iterator[Case]:
    return (msgspec.convert(line, Case) for line in _objects(data, b"{"))


def _objects(data: bytes, start: bytes) -> Iterator[dict[str, Any]]:
    """Yield the JSON objects that end the lines of an output, in which tests may have printed too."""
    for line in data.split(b"\n"):
        with suppress(ValueError):
            yield json.loads(line[line.index(start) :].decode(errors="replace"))


FORMATS: dict[str, Callable[[bytes], Iterator[Case]]] = {
    "junit": _junit,
    "jest": _jest,
    "go": _go,
    "libtest": _libtest,
    "lines": _lines,
}
"""The hooks give each report its format as its suffix."""
