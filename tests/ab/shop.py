"""A small repository with a history to mine, a branch that edits its rules, and a scripted agent."""

import json
import os
import pty
import shlex
import subprocess
import sys

import tomli_w

from tests.support import commit, git, write

WORDS = ("ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "imp", "jay")
RULES = "# Style\nKeep changes small.\n"
RULE = "# Tests\nRun the tests before you finish.\n"
BETTER = f"{RULES}\n{RULE}"
TEST_COMMAND = ("--test-command", "sh {tests}")
AGENT = """#!/bin/sh
(echo "$(cat AGENTS.md | tr -d '\\n')" >> {launches}) 2>/dev/null
read verb word
{before}
if grep -qs 'Run the tests' AGENTS.md || echo {easy} | grep -q $word; then echo $word > src/$word; fi
echo '{{"usage": {{"input": 100, "output": 10, "turns": 1, "cost": 0.25}}, "response": "AGENT-SAYS @all"}}'
"""


def feature(repo, word, **more):
    files = {f"src/{word}": f"{word}\n", f"tests/{word}_test.sh": f"grep -q {word} src/{word}\n", **more}
    return commit(repo, files, message=f"Add {word}")[:10]


class Shop:
    def __init__(self, root, features=3):
        self.root, self.repo, self.into = root, root / "shop", root / "into"
        self.env = os.environ | {"HOME": str(root / "home"), "TMPDIR": str(root / "tmp"), "XDG_DATA_HOME": ""}
        for name in ("home", "tmp"):
            (root / name).mkdir(exist_ok=True)
        commit(self.repo, {"AGENTS.md": RULES, "src/keep": ""})
        self.tasks = [feature(self.repo, word) for word in WORDS[:features]]
        git(self.repo, "switch", "-qc", "rules")
        self.rules(BETTER)
        self.agent()
        self.options = ["--command", shlex.quote(str(root / "agent.sh")), *TEST_COMMAND]

    def unboxed(self):
        """Do without the sandbox, so that launches can be counted, and with few runs."""
        isolation = {"backend": "none", "parallel_tests": True}
        config = {"repos": {"shop": str(self.repo)}, "isolation": isolation, "defaults": {"draws": 200}}
        write(self.into, {"trysquare.toml": tomli_w.dumps(config)})
        self.options += ["--into", self.into, "--repetitions", 2]
        return self

    def agent(self, before="", easy="none"):
        write(
            self.root, {"agent.sh": AGENT.format(launches=self.root / "launches", before=before, easy=easy)}
        )

    def rules(self, text):
        write(self.repo, {"AGENTS.md": text})

    def __call__(self, *arguments, code=0, answer=None, cwd=None):
        """Run `ab`, check its exit code and return what it printed. An `answer` is typed on a terminal."""
        argv = [sys.executable, "-m", "trysquare", "ab", *self.options, *arguments]
        return self.run(argv, code=code, answer=answer, cwd=cwd)

    def run(self, argv, code=0, answer=None, cwd=None):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, f"{answer}\n".encode())
        stdin = terminal if answer else subprocess.DEVNULL
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(list(map(str, argv)), cwd=cwd or self.repo, env=self.env, timeout=900, **pipes)
        for descriptor in (keyboard, terminal):
            os.close(descriptor)
        assert done.returncode == code and "Traceback" not in done.stdout, done.stdout
        return done.stdout

    @property
    def launches(self):
        """Each launch adds the rules that its agent found."""
        path = self.root / "launches"
        return path.read_text().splitlines() if path.exists() else []

    @property
    def archives(self):
        return set(self.into.glob("out/*"))

    def scores(self, archive):
        rows = json.loads((archive / "measures.json").read_text())
        cells = {cell: [row for row in rows if row["cell"] == cell] for cell in ("base", "head")}
        return [f"{sum(r['metrics']['hidden_tests'] for r in own)}/{len(own)}" for own in cells.values()]
