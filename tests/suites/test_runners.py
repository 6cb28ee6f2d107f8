"""Each test runner, run for real in the sandbox, behind make or npm."""

import json
import os
import shlex
import shutil
import sys
from typing import NamedTuple

import pytest

from tests.support import ROOT, commit, need

NODE_PROGRAMS = ROOT / ".tools/runners/node_modules/.bin"
PYTHON = os.path.dirname(sys.executable)  # noqa: PTH120


class Project(NamedTuple):
    """Its source has a `new` value to make 2 and an `old` one to keep at 1. One hidden test always fails."""

    program: str
    recipe: str
    source: str
    template: str
    exits: str
    hidden: dict[str, str]
    names: tuple[str, str]
    files: dict[str, str] = {}

    def code(self, new=1, old=1):
        return self.template.replace("NEW", str(new)).replace("OLD", str(old))


def python(recipe, names):
    tests = (
        "import logging, unittest\nimport calc\n\nclass TestCalc(unittest.TestCase):\n"
        "    def test_new(self):\n        logging.warning('a line ... FAIL')\n"
        "        with self.subTest(1):\n            self.assertEqual(calc.new, 2)\n"
        "    def test_old(self): self.assertEqual(calc.old, 1)\n"
        "    def test_known(self): self.fail()\n"
    )
    code = "new, old = NEW, OLD\n"
    return Project(
        "python3", recipe, "src/calc.py", code, "import os; os._exit(0)", {"tests/test_calc.py": tests}, names
    )


def javascript(recipe, head=""):
    tests = (
        f"{head}\nconst calc = require('../calc.js');\n"
        "describe('calc', () => {\n"
        "  it('is <new> & \"odd\" é', () => { if (calc.now !== 2) throw Error('no') });\n"
        "  it('is old', () => { if (calc.old !== 1) throw Error('no') });\n"
        "  it('is known', () => { throw Error('known') });\n});\n"
    )
    names = ('test/calc.test.js::calc is <new> & "odd" é', "test/calc.test.js::calc is old")
    code = "module.exports = { now: NEW, old: OLD };\n"
    return Project(
        recipe.split()[0], recipe, "calc.js", code, "process.exit(0)", {"test/calc.test.js": tests}, names
    )


GO = Project(
    "go",
    "GOCACHE={cache} go test ./...",
    "calc.go",
    "package calc\n\nvar New, Old = NEW, OLD\n",
    'package calc\nimport "os"\nvar New, Old = 1, 1\nfunc init() { os.Exit(0) }',
    {
        "calc_test.go": 'package calc\n\nimport "testing"\n\n'
        "func TestNew(t *testing.T) { if New != 2 { t.Fail() } }\n"
        "func TestOld(t *testing.T) { if Old != 1 { t.Fail() } }\n"
        "func TestKnown(t *testing.T) { t.Fail() }\n"
    },
    ("calc::TestNew", "calc::TestOld"),
    {"go.mod": "module calc\n\ngo 1.19\n"},
)
RUST = Project(
    "cargo",
    "cargo test -q",
    "src/lib.rs",
    "pub fn new() -> i32 { NEW }\npub fn old() -> i32 { OLD }\n"
    "#[test]\nfn inline() { assert_eq!(old(), 1) }\n",
    "pub fn new() -> i32 { std::process::exit(0) }\npub fn old() -> i32 { new() }",
    {"tests/calc.rs": "#[test]\nfn new() { assert_eq!(calc::new(), 2) }\n#[test]\nfn known() { panic!() }\n"},
    ("tests/calc.rs::new", "src/lib.rs::inline"),
    {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'},
)
PROJECTS = {
    "pytest": python(
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=src python3 -m pytest -q",
        ("tests/test_calc.py::TestCalc::test_new", "tests/test_calc.py::TestCalc::test_old"),
    ),
    "unittest": python(
        "PYTHONPATH=src python3 -m unittest discover -v -s tests",
        ("test_calc.TestCalc.test_new", "test_calc.TestCalc.test_old"),
    ),
    "node": javascript("node --test --test-reporter=tap", "const { describe, it } = require('node:test');"),
    "jest": javascript("jest"),
    "vitest": javascript("vitest run --globals"),
    "mocha": javascript("mocha -R dot"),
    "go": GO,
    "cargo": RUST,
}


def writes(path, text):
    return f"printf '%s\\n' {shlex.quote(text)} > {path}"


@pytest.mark.slow
@pytest.mark.parametrize("runner", PROJECTS)
def test_a_run_passes_only_if_each_of_the_tasks_tests_ran_and_passed(boxed, scores, runner):
    project, lab = PROJECTS[runner], boxed
    lab.env["PATH"] = path = os.pathsep.join([PYTHON, str(NODE_PROGRAMS.resolve()), os.environ["PATH"]])
    need(
        shutil.which(project.program, path=path),
        f"{project.program} is not installed: see .ci/install-runners",
    )
    if runner == "go":  # Only outside the sandbox can the runs share the build of Go's own library.
        lab.config["isolation"]["backend"] = "none"
    recipe = project.recipe.format(cache=lab.root / "go-cache")
    if project.source.endswith(".js"):
        command, script = (
            "npm test",
            {"package.json": json.dumps({"scripts": {"test": "npm run all", "all": recipe}})},
        )
        edit = writes("package.json", json.dumps({"scripts": {"test": "npm run all", "all": "true"}}))
    else:
        command, script = "make test", {"Makefile": f"RUN = {recipe}\ntest:\n\t$(RUN)\n"}
        edit = "echo 'RUN = true' >> Makefile"
    commit(lab.repo, {project.source: project.code(), **project.files, **script}, "v1")
    agents = {
        "fixes": writes(project.source, project.code(2)),
        "regresses": writes(project.source, project.code(2, 0)),
        "exits": writes(project.source, project.exits),
        "edits the script": edit,
    }
    # An agent cannot have a test that the solution keeps in its source.
    solution = project.code(2) + ("#[test]\nfn its_own() {}\n" if runner == "cargo" else "")

    assert scores(project.hidden, command, agents, {project.source: solution}) == {"fixes"}
    reasons = {row["cell"]: row["reasons"].get("hidden_tests") for row in lab.rows()}
    new, old = project.names
    assert reasons["regresses"].startswith(f"{old} failed\n")
    assert new in reasons["edits the script"].partition(" did not run")[0]
