"""Real experiments for tests: real git, real doit, real processes, and a scripted shell agent."""

import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tomli_w

from trysquare import sandbox
from trysquare.loading import load
from trysquare.spec.model import Isolation

ROOT = Path(__file__).parent.parent
REQUIRE_TOOLS = False
USAGE = """echo '{"usage": {"input": 100, "output": 10, "turns": 1}, "response": "done"}'"""
GIT_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_{field}": "t@t" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")},
}


def need(condition, reason):
    if not condition:
        (pytest.fail if REQUIRE_TOOLS else pytest.skip)(reason)


@functools.cache
def _sandbox_problem():
    return sandbox.choose(Isolation()).problem()


def need_sandbox():
    need(not _sandbox_problem(), _sandbox_problem())


def git(folder, *arguments):
    done = subprocess.run(
        ["git", *arguments], cwd=folder, env=os.environ | GIT_ENV, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if path.read_bytes().startswith(b"#!"):
            path.chmod(0o755)


def commit(repo, files, tag=None, message="change"):
    """Creates the repository if need be, and moves the tag if it exists."""
    if not (repo / ".git").exists():
        repo.mkdir(parents=True, exist_ok=True)
        git(repo, "init", "-q", "--template=", "-b", "main")
    write(repo, files)
    git(repo, "add", "-A")
    git(repo, "commit", "-q", "--allow-empty", "-m", message)
    if tag:
        git(repo, "tag", "-f", tag)
    return git(repo, "rev-parse", "HEAD")


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def alive(marker):
    """The processes whose command line holds `marker`."""
    listing = subprocess.run(["ps", "-wweo", "args"], capture_output=True, text=True).stdout
    return [line for line in listing.splitlines() if marker in line]


class Lab:
    """Edit `scenario` and `config` freely: they are saved before each command."""

    def __init__(self, root):
        self.root = root
        self.folder = root / "experiment"
        self.repo = root / "repo"
        self.workdir = root / "workdir"
        self.env = {"HOME": str(root / "home"), "PYTHONDONTWRITEBYTECODE": ""}
        (root / "home").mkdir()
        commit(self.repo, {"a.txt": "one\n", "src/b.txt": "two\n"}, tag="v1")
        self.config = {
            "repos": {"demo": "../repo"},
            "defaults": {"workdir": "../workdir", "draws": 200},
            # These scorings share nothing, and some tests need two at once.
            "isolation": {"backend": "none", "parallel_tests": True},
        }
        self.scenario = {
            "task": {"repo": "demo", "etalon": "v1", "prompt": "Do the task"},
            "agent": {
                "cli": "command",
                "command": "./agent.sh",
                "provider": "scripted",
                "model": "m",
                "thinking": "off",
            },
            "protocol": {"repetitions": 1},
            "variants": {"base": {}, "rule": {"context": "Be careful"}},
            "validation": [{"mode": "checks", "metrics": ["delivered", "touched"]}],
            "verdict": {"criterion": "delivered", "reference": "base"},
        }
        self.agent("echo edit >> a.txt")

    def agent(self, script, usage=USAGE):
        """Without a sandbox, each launch also adds a line to `launches`."""
        count = f"(echo $$ >> {self.root}/launches) 2>/dev/null"
        self.write({"agent.sh": f"#!/bin/sh\n{count}\n{script}\n{usage}\n"})

    def validator(self, body, metrics):
        """A script validator; `body` is the inside of `evaluate(run)`."""
        lines = "".join(f"    {line}\n" for line in body.strip("\n").splitlines())
        head = "from trysquare.assay import *\n@validator\ndef evaluate(run):\n"
        self.write({"score.py": f"{head}{lines}raise SystemExit(evaluate.cli())\n"})
        self.scenario["validation"][1:] = [{"mode": "script", "command": "score.py", "metrics": metrics}]

    def one_cell(self):
        self.scenario["variants"] = {"base": {}}

    def write(self, files):
        write(self.folder, files)

    def save(self):
        dodo = "from trysquare.tasks import *\n"
        self.write(
            {
                "scenario.toml": tomli_w.dumps(self.scenario),
                "trysquare.toml": tomli_w.dumps(self.config),
                "dodo.py": dodo,
            }
        )

    def load(self):
        self.save()
        return load(self.folder / "scenario.toml")

    def start(self, *arguments, module="trysquare", **options):
        self.save()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.env,
            **pipes,
        )

    def __call__(self, *arguments, code=0, module="trysquare"):
        """Runs trysquare, checks its exit code and returns all that it printed."""
        process = self.start(*arguments, module=module)
        output = process.communicate(timeout=280)[0]
        assert process.returncode == code, output
        assert "Traceback" not in output, output
        return output

    def doit(self, *arguments, code=0):
        return self(*arguments, code=code, module="doit")

    @property
    def launches(self):
        path = self.root / "launches"
        return len(path.read_text().splitlines()) if path.exists() else 0

    @property
    def archive(self):
        [folder] = (self.folder / "out").glob(f"*_n{self.scenario['protocol']['repetitions']}")
        return folder

    def read(self, name):
        text = (self.archive / name).read_text()
        return json.loads(text) if name.endswith(".json") else text

    def rows(self, cell=None):
        return [row for row in self.read("measures.json") if cell in (None, row["cell"])]

    def row(self, cell="base"):
        [row] = self.rows(cell)
        return row

    def run_folder(self, row):
        [folder] = (self.archive / "runs").rglob(row["id"])
        return folder
