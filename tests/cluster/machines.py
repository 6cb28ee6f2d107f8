"""A real scheduler and real workers on loopback. No worker can see the coordinator's files."""

import importlib.util
import json
import os
import subprocess
import sys

import tomli_w

from tests.support import need, need_sandbox, wait_for, write

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Machines:
    def __init__(self, root, coordinator, options=()):
        need(importlib.util.find_spec("distributed"), "distributed is not installed")
        need_sandbox()
        self.root, self._coordinator, self._options = root, coordinator, options
        self.processes = {}
        file = root / "scheduler/address.json"
        self._start("scheduler", "scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add(self, *names, slots=2, isolation=None, env=None, options=("--no-nanny",)):
        for name in names:
            config = {"defaults": {"workdir": "work"}, "isolation": isolation or {"backend": "none"}}
            write(self.root / name, {"trysquare.toml": tomli_w.dumps(config)})
            self._start(name, "worker", self.address, "--nthreads", slots, *options, env=env)
        for name in names:
            wait_for(lambda name=name: "Registered to" in (self.root / name / "log").read_text())

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def close(self):
        for name in list(self.processes):
            self.kill(name)

    def _start(self, name, *arguments, env=None):
        folder = self.root / name
        folder.mkdir(parents=True, exist_ok=True)
        blind = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", self._coordinator, "--die-with-parent"]
        argv = [*blind, sys.executable, "-m", "dask", *arguments, *_LOOPBACK, *self._options]
        own = {"HOME": str(folder / "home"), "DASK_TEMPORARY_DIRECTORY": str(folder)}
        with (folder / "log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                list(map(str, argv)), cwd=folder, env=os.environ | own | (env or {}), stdout=log, stderr=log
            )
