"""Experiments to time. Their scripted agent is instant, so that only the harness is measured."""

import io
import json
import random
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib

import tomli_w
from msgspec.structs import replace

from trysquare.archive.folder import Archive
from trysquare.archive.records import Usage
from trysquare.loading import load
from trysquare.terminal.shown_launch import open_launch

AGENT = """\
#!/bin/sh
if [ $(($$ % 3)) != 0 ]; then echo fixed; else echo "$1"; fi >> file0.txt
echo "{\\"usage\\": {\\"input\\": $((1000 + $$ % 977)), \\"output\\": $(($$ % 89)), \\"turns\\": 3}}"
"""
VALIDATOR = """\
from trysquare.assay import validator

raise SystemExit(validator(lambda run: {"files": len(run.touched)}).cli())
"""


TEST = """\
import unittest

import feature{0}


class Feature(unittest.TestCase):
    def test_the_feature_gives_its_number(self):
        self.assertEqual(feature{0}.number(), {0})
"""


def git(repo, *commands):
    identity = ("-c", "user.name=b", "-c", "user.email=b@b", "-c", "gc.auto=0")
    for command in commands:
        subprocess.run(["git", *identity, *shlex.split(command)], cwd=repo, check=True)


def experiment(folder, cells, repetitions, *, files=3, backend="none", cli="command"):
    repo, rng = folder / "repo", random.Random(0)
    for number in range(files):
        path = repo / (f"src/{number // 40}/file{number}.txt" if number else "file0.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{rng.random()}\n" for _ in range(50)))
    git(repo, "init -q", "add -A", "commit -qm start", "tag v1", "gc -q")
    (folder / "agent.sh").write_text(AGENT)
    (folder / "agent.sh").chmod(0o755)
    (folder / "dodo.py").write_text("from trysquare.tasks import *\n")
    (folder / "score.py").write_text(VALIDATOR)
    (folder / "context.json").write_text(json.dumps({"touched": ["a"]}))
    config = {"repos": {"repo": "repo"}, "defaults": {"workdir": "work"}, "isolation": {"backend": backend}}
    (folder / "trysquare.toml").write_text(tomli_w.dumps(config))
    write_scenario(folder, cells, repetitions, cli)
    return folder


def suite(folder, installed_files, *, declared=True):
    """Twelve commits of a project of 200 files, whose `install` unpacks packages from a file on disk."""
    experiment(folder, 2, 2, files=200, backend="bwrap")
    with tarfile.open(folder / "packages.tar", "w") as packages:
        for number in range(installed_files):
            entry = tarfile.TarInfo(f"node_modules/{number // 50}/lib{number // 10 % 5}/{number}.js")
            entry.size = len(text := b"%d\n" % number * 300)
            packages.addfile(entry, io.BytesIO(text))
    (repo := folder / "repo").joinpath("package.json").write_text("{}\n")
    (repo / ".gitignore").write_text("node_modules\n")
    git(repo, "add -A", "commit -qm 'Declare the packages'")
    for number in range(12):
        (repo / f"feature{number}.py").write_text(f"def number():\n    return {number}\n")
        (repo / f"test_feature{number}.py").write_text(TEST.format(number))
        git(repo, "add -A", f"commit -qm 'Add a feature that gives {number}'", f"tag t{number}")
    scenario = tomllib.loads((folder / "scenario.toml").read_text())
    scenario["task"]["install"] = f"tar -xf {folder / 'packages.tar'}"
    if declared:
        scenario["tasks"] = [{"id": f"t{number}", "etalon": f"t{number}"} for number in range(12)]
    (folder / "scenario.toml").write_text(tomli_w.dumps(scenario))


def write_scenario(folder, cells, repetitions, cli="command"):
    program = {"command": "./agent.sh {model}", "provider": "scripted"}
    scenario = {
        "task": {
            "repo": "repo",
            "etalon": "v1",
            "prompt": "Fix it",
            "test_command": "grep -q fixed file0.txt",
        },
        "agent": {"cli": cli, "model": "c0", "thinking": "off"}
        | (program if cli == "command" else {"provider": "anthropic", "thinking": "low"}),
        "protocol": {"repetitions": repetitions},
        "variants": {f"c{cell}": {"model": f"c{cell}"} for cell in range(cells)},
        "validation": [{"mode": "checks", "metrics": ["delivered", "tests"]}],
        "verdict": {"criterion": "tests", "reference": "c0", "better": "higher"},
    }
    (folder / "scenario.toml").write_text(tomli_w.dumps(scenario))


def archived(folder, cells, repetitions):
    """A finished matrix, made by copying one measured run of each cell with other figures."""
    experiment(folder, cells, 1)
    subprocess.run([sys.executable, "-m", "trysquare", "run"], cwd=folder, check=True, capture_output=True)
    small = Archive.of(load(folder), folder / "out")
    write_scenario(folder, cells, repetitions)
    whole, rng = load(folder), random.Random(0)
    archive, models = Archive.of(whole, folder / "out"), {e.run.cell: e for e in small.runs.values()}
    for run in whole.runs():
        model, entry = models[run.cell], archive.new_run_folder(run, run.cell)
        usage = Usage(input=rng.randrange(9000), output=rng.randrange(900), turns=rng.randrange(9))
        entry.folder.mkdir(parents=True)
        result = replace(model.result, run=run, usage=usage, duration=rng.random())
        entry.save_result(result, model.configuration, without_records(model.folder))
        entry.save_score(
            "checks", replace(model.score("checks"), metrics={"delivered": True, "tests": rng.random() < 0.6})
        )
    shutil.move(small.folder / "inputs", archive.folder)
    shutil.rmtree(small.folder)
    archive.reread()
    with open_launch(whole, archive) as launch:
        launch.save_measures()
    return archive.folder


def without_records(folder):
    """So that only the patch and the session are copied. The records are in memory by now."""
    for name in ("run.json", "configuration.json"):
        (folder / name).unlink(missing_ok=True)
    return folder
