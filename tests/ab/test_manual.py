"""Runs the README's commands and the CI workflow's shell steps as they are written."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.ab.shop import BETTER, RULE, RULES, Shop
from tests.support import ROOT, commit, git, need, need_sandbox, write

pytestmark = pytest.mark.slow
README = (ROOT / "README.md").read_text()
PYTHON = shlex.quote(sys.executable)
GH = """#!/bin/bash
# A scripted `gh api`, on the comments of pull request 7.
set -e
edit() { jq --rawfile body "${2#body=@}" "$1" "$COMMENTS" > "$COMMENTS.new"; mv "$COMMENTS.new" "$COMMENTS"; }
case "$*" in
"api --paginate repos/o/shop/issues/7/comments --jq "*) jq -r "$5" "$COMMENTS" ;;
"api -X PATCH repos/o/shop/issues/comments/"*" -F body=@"*) edit ".[${4##*/}].body = \\$body" "$6" ;;
"api repos/o/shop/issues/7/comments -F body=@"*)
    edit '. + [{id: length, user: {login: "github-actions[bot]"}, body: $body}]' "$4" ;;
*) exit 1 ;;
esac
"""


def installed(root, features, **agent):
    """Return a shop whose `trysquare` gives `ab` the scripted agent."""
    need_sandbox()
    shop = Shop(root, features)
    shop.agent(**agent)
    script = f'#!/bin/sh\n[ "$1" = ab ] && set -- "$@" {shlex.join(shop.options)}\n'
    write(root / "bin", {"trysquare": f'{script}exec {PYTHON} -m trysquare "$@"\n'})
    shop.env["PATH"] = f"{root / 'bin'}:{shop.env['PATH']}"
    return shop


def recipe(title):
    return re.search(rf"(?ms)^\*\*{title}.*?^```sh\n(.*?)^```", README)[1].splitlines()


def follow(shop, title, *codes):
    """Run a recipe line by line, saying yes to each question, and return what each line printed."""
    outputs, variables = [], ""
    for line, code in zip(recipe(title), codes, strict=True):
        outputs.append(shop.run(["sh", "-c", variables + line], code=code, answer="y"))
        variables += f"{line}\n" if re.match(r"\w+=", line) else ""
    return outputs


def test_the_first_screen_shows_what_ab_prints(tmp_path):
    shop = installed(tmp_path, 10, easy="ant bee cat dog eel fox")
    typed, *lines = re.search(r"(?ms)^```console\n\$ (.*?)^```", README)[1].splitlines()
    rest = shop.run(["sh", "-c", typed], answer="y")
    for line in lines:
        _, found, rest = rest.partition(line.removesuffix("...") if line.endswith("...") else f"{line}\n")
        assert found, line


def test_the_recipe_for_a_change_to_the_rules(tmp_path):
    plan, begun, ended = follow(installed(tmp_path, 3), "A change to rules", 0, 1, 0)
    assert "edited  AGENTS.md" in plan and "this launch spent $5.00" in begun
    assert "340 runs to perform, 20 archived" in ended and "about $85.00" in ended and "Passed" in ended


def test_the_recipe_for_a_cheaper_model(tmp_path):
    [output] = follow(installed(tmp_path, 3), "A cheaper model", 0)
    assert "model haiku instead of sonnet" in output and "no more than 10 pts worse" in output
    assert re.search(r"(?m)^base \(sonnet\) +\d+/\d+ .*\nhead \(haiku\) +\d+/\d+ ", output)


def test_the_recipe_for_trimming_keeps_the_rule_that_helps(tmp_path):
    shop = installed(tmp_path, 3)
    shop("--dry-run")
    tasks, _, ablated, plan, _, gate = follow(shop, "Trimming", 0, 0, 0, 0, 0, 0)
    assert "Checking" not in tasks and "nothing was launched" in plan and "no more than 10 pts worse" in gate
    folder = Path(shop("--folder").strip())
    assert (folder / "AGENTS-trimmed.md").read_text().strip() == RULE.strip()
    # The user's edit was never committed. It is still there, and it is what the cut was held against.
    assert (shop.repo / "AGENTS.md").read_text() == BETTER
    assert (folder / "AGENTS-ablation/whole.md").read_text() == BETTER
    steps = [shlex.split(line.replace("$dir", str(folder)), comments=True) for line in recipe("Trimming")]
    assert [shlex.split(line) for line in ablated.splitlines()[-3:]] == steps[-3:]


@pytest.mark.parametrize("default", ["main", "master"])
def test_the_recipe_for_ci_fails_a_change_that_harms(tmp_path, default):
    shop = installed(tmp_path, 3)
    commit(shop.repo, {})
    git(shop.repo, "branch", "-D", "main")
    git(shop.repo, "branch", default)
    shop.rules(RULES)
    follow(shop, "CI", 3)
    assert "more than 10 pts worse" in (tmp_path / "verdict.md").read_text()


class Runner:
    """Takes a job's steps as GitHub documents them, on a new machine each time, with a scripted cache."""

    def __init__(self, shop):
        self.shop, self.comments, self.caches = shop, shop.root / "comments.json", {}
        text = re.search(r"(?ms)^```yaml\n(.*?)^```", (ROOT / "docs/ci.md").read_text())[1]
        [self.job] = YAML(typ="safe").load(text)["jobs"].values()
        tools = dict.fromkeys(("sudo", "npm", "uv"), f'#!/bin/sh\necho "$@" >> {shop.root}/installed\n')
        write(shop.root / "bin", tools | {"gh": GH})

    def push(self, number):
        """Return the exit code of each shell step."""
        root, codes = self.shop.root, {}
        temp, checkout = root / "runner/temp", root / "runner/shop"
        for folder in (root / "runner", root / "tmp", root / "home"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        temp.mkdir()
        git(root, "clone", "-q", "--branch", "main", self.shop.repo, checkout)
        git(checkout, "switch", "-q", "--detach")
        git(checkout, "merge", "--no-ff", "-m", f"Merge {number}", "origin/rules")
        values = {
            "github.event.number": 7,
            "github.run_id": number,
            "github.run_attempt": 1,
            "github.repository": "o/shop",
            "github.token": "dummy",
            "runner.temp": temp,
            "vars.TRYSQUARE_SOURCE": "a source; false",
            "secrets.ANTHROPIC_API_KEY": "dummy-key",
        }

        def filled(table):
            return {k: re.sub(r"\$\{\{ (.*?) }}", lambda m: str(values[m[1]]), v) for k, v in table.items()}

        for step in self.job["steps"]:
            if any(codes.values()) and not step.get("if", "").startswith("always()"):
                continue
            if "cache/restore" in step.get("uses", ""):
                given = filled(step["with"])
                values[f"steps.{step['id']}.outputs.cache-primary-key"] = given["key"]
                for key in [key for key in self.caches if key.startswith(given["restore-keys"])][-1:]:
                    shutil.copytree(self.caches[key], given["path"])
            elif "cache/save" in step.get("uses", ""):
                given = filled(step["with"])
                self.caches.setdefault(given["key"], shutil.copytree(given["path"], root / f"cache{number}"))
            elif "run" in step:
                assert "${{" not in step["run"]
                env = filled(step.get("env", {})) | {"RUNNER_TEMP": str(temp), "COMMENTS": str(self.comments)}
                folder = filled({"in": step.get("working-directory", str(checkout))})["in"]
                argv = ["bash", "-e", "-c", step["run"]]
                codes[step["name"]] = subprocess.run(argv, cwd=folder, env=self.shop.env | env).returncode
        return list(codes.values())


def test_the_workflow_keeps_its_runs_between_pushes_and_updates_one_comment(tmp_path):
    need(shutil.which("jq"), "the scripted gh needs jq")
    runner = Runner(shop := installed(tmp_path, 3))
    # At $1 a run, the first job's budget ends before the first look.
    write(tmp_path, {"agent.sh": (tmp_path / "agent.sh").read_text().replace("0.25", "1")})
    others = [
        {"id": 0, "user": {"login": "someone"}, "body": "### trysquare: passed"},
        {"id": 1, "user": {"login": "github-actions[bot]"}, "body": "Coverage is up."},
    ]
    runner.comments.write_text(json.dumps(others))
    commit(shop.repo, {"AGENTS.md": f"{BETTER}PRIVATE-RULE\n"})

    def push(number):
        commit(shop.repo, {"notes.txt": str(number)})
        install, gate, comment = runner.push(number)
        *rest, ours = json.loads(runner.comments.read_text())
        assert (install, comment, rest) == (0, 0, others)
        assert not re.search("PRIVATE-RULE|AGENT-SAYS|Add ant", ours["body"])
        runs = tmp_path.glob(f"cache{number}/out/*/runs/*/*/run.json")
        return gate, ours["body"].splitlines()[0], {path.parent.name: path.read_bytes() for path in runs}

    pushes = [push(number) for number in range(4)]
    assert [(gate, len(runs)) for gate, _, runs in pushes] == [(1, 50), (1, 100), (0, 120), (0, 120)]
    assert all(before[2].items() <= after[2].items() for before, after in pairwise(pushes))
    assert (pushes[0][1], pushes[-1][1]) == ("### trysquare: no verdict yet", "### trysquare: passed")
    assert "apparmor_restrict_unprivileged_userns=0" in (tmp_path / "installed").read_text()
