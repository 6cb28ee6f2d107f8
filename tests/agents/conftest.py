import json
import os
import shutil
import subprocess
import sys

import pytest

from tests import own_network, support
from tests.agents.dialects import AGENTS, CLIS, user_files
from trysquare.rehearsal.script import Reply
from trysquare.rehearsal.server import ScriptedModel

INSTALLED = support.ROOT / ".agent-clis"


class Stage(support.Lab):
    """Real agents and a scripted model, in a network with nothing else and an emptied environment."""

    def __init__(self, root, model, prefix):
        super().__init__(root)
        self.model, self.prefix, self.home = model, prefix, root / "home"
        path = [INSTALLED / "node_modules/.bin", "/usr/bin", "/bin"]
        self.env = {"HOME": str(self.home), "PATH": os.pathsep.join(map(str, path)), "LANG": "C.UTF-8"}
        support.write(self.home, user_files(model.url))
        # Left alone, Claude Code retries for three minutes and pi for 14 seconds.
        self.env["CLAUDE_CODE_MAX_RETRIES"] = "1"
        self.config["isolation"] = {"backend": "bwrap", "env": ["CLAUDE_CODE_MAX_RETRIES"]}
        self.track({".pi/settings.json": json.dumps({"retry": {"maxRetries": 1, "baseDelayMs": 1}})})
        self.scenario["protocol"] |= {"attempts": 1, "timeout": 200, "concurrency": 2}
        self.one_cell()

    def use(self, cli):
        self.cli = cli
        self.scenario["agent"] = AGENTS[cli] | {"thinking": "high"}
        return self

    def track(self, files):
        support.commit(self.repo, files, tag="v1")

    def give(self, **bricks):
        self.scenario["harness"] = bricks
        self.scenario["variants"]["base"]["harness"] = list(bricks)

    def replies(self, *replies):
        """In order, and then the last for ever."""
        pending = iter(replies)
        self.model.script = lambda _: next(pending, replies[-1])

    def start(self, *arguments, module="trysquare"):
        self.save()
        argv = [*self.prefix, sys.executable, "-m", module, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(argv, cwd=self.folder, env=self.env, **pipes)

    def record(self, name, cell="base"):
        return json.loads((self.run_folder(self.row(cell)) / name).read_text())

    @property
    def heard(self):
        return "\n".join(request.text for request in self.model.received)


@pytest.fixture
def stage(tmp_path):
    support.need((INSTALLED / "installed").exists(), "the agents are not installed: run .ci/install-agents")
    support.need(shutil.which("rg", path="/usr/bin"), "opencode needs ripgrep")
    support.need_sandbox()
    with (
        ScriptedModel(lambda _: Reply("Done.")) as model,
        own_network.serving({model.server_port: model}) as prefix,
    ):
        yield Stage(tmp_path, model, prefix)


@pytest.fixture(params=CLIS)
def real(request, stage):
    """A one-cell experiment with each real agent in turn."""
    return stage.use(request.param)
