"""Each kind of project, from `init --repo` to scored runs in the sandbox, with its real tools."""

import os
import shutil
import sys
import tomllib

import pytest

from tests.init.projects import KINDS, wheel
from tests.support import ROOT, commit, need

MANAGERS = (ROOT / ".tools/managers").resolve()


@pytest.mark.slow
@pytest.mark.parametrize("package", ["", "packages/calc"], ids=["top", "package"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_project_is_mined_and_scored_with_the_commands_that_init_wrote(boxed, kind, package):
    lab, (make, program) = boxed, KINDS[kind]
    folders = [MANAGERS / "berry/node_modules/.bin"] * (kind == "berry")
    folders += [MANAGERS / "node_modules/.bin", f"{sys.base_prefix}/bin", os.environ["PATH"]]
    lab.env["PATH"] = os.pathsep.join(map(str, [*folders, MANAGERS / "poetry/bin"]))
    need(shutil.which(program, path=lab.env["PATH"]), f"{program} is not installed: see .ci/install-managers")
    source, text, new_test = make(lab, kind, package)
    above = f"{package}/" if package else ""
    commit(lab.repo, {above + source: text.replace("FACTOR", "1")})
    fix = {source: text.replace("FACTOR", "2"), **new_test}
    commit(lab.repo, {above + name: content for name, content in fix.items()}, message="Double")

    lab("init", lab.root / "new", "--repo", lab.repo / package)
    lab.scenario["task"] = tomllib.loads((lab.root / "new/scenario.toml").read_text())["task"]
    lab.scenario["task"] |= {"repo": "demo", "prompt": "Double"}
    assert lab.scenario["task"].get("scope") == ([above] if package else None)
    assert "1 task in" in lab("tasks", "mine", "demo", "--repeats", 1, "--limit", 1)

    lab.scenario["scenario"] = {"tasks": "tasks.toml"}
    lab.scenario["validation"][0]["metrics"] = ["tests", "hidden_tests", "touched"]
    lab.scenario["verdict"]["criterion"] = "hidden_tests"
    command = lab.scenario["task"]["test_command"]
    lab.agent(f"{command} >&2 && [ -f AGENTS.md ] && sed -i 's/n [*] 1/n * 2/' {above}{source}")
    lab("run")
    assert {row["cell"]: row["metrics"] for row in lab.rows()} == {
        "base": {"tests": True, "hidden_tests": False, "touched": []},
        "rule": {"tests": True, "hidden_tests": True, "touched": [above + source]},
    }


@pytest.mark.slow
def test_a_fix_that_adds_a_dependency_to_a_pip_project_is_mined(boxed):
    lab = boxed
    lab.env["PATH"] = f"{sys.base_prefix}/bin:{os.environ['PATH']}"
    source, text, new_test = KINDS["extras"][0](lab, "extras", "")
    wheel(lab.root / "wheels", "two", {"two.py": "TWO = 2\n"})
    commit(lab.repo, {source: text.replace("FACTOR", "1")})
    lab("init", lab.root / "new", "--repo", lab.repo)
    manifest = (lab.repo / "pyproject.toml").read_text().replace('["unit"]', '["unit", "two"]')
    fix = {source: "import two\n" + text.replace("FACTOR", "two.TWO"), "pyproject.toml": manifest}
    commit(lab.repo, fix | new_test, message="Double")
    lab.scenario["task"] = tomllib.loads((lab.root / "new/scenario.toml").read_text())["task"] | {
        "repo": "demo"
    }
    lab.scenario["task"]["prompt"] = "Double"
    assert "1 task in" in lab("tasks", "mine", "demo", "--repeats", 1, "--limit", 1)
