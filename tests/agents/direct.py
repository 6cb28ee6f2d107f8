"""Launches a real agent through its adapter alone, so that a test sees the adapter's own reading."""

import os
from concurrent.futures import ThreadPoolExecutor, wait
from unittest import mock

from tests.support import write
from trysquare import sandbox
from trysquare.agents import agent
from trysquare.agents.base import Output, Request
from trysquare.processes.runner import Processes
from trysquare.sandbox.base import Job, Place
from trysquare.spec.model import Isolation


def launch(stage, *, timeout=150, stop_when=None):
    """Runs the stage's cell once, in the sandbox and in the stage's own network, and returns its output.

    Once `stop_when()` holds, the agent is interrupted, as it is when its launch is killed.
    """
    place, logs = Place(stage.repo, stage.root / "agent-home"), stage.root / "logs"
    place.home.mkdir()
    box = sandbox.choose(Isolation(backend=stage.config["isolation"]["backend"]))
    with mock.patch.dict(os.environ, stage.env, clear=True):
        experiment = stage.load()
        [inputs] = experiment.cells["base"].inputs.values()
        request = Request(inputs, experiment.contents, place, box.inside(place))
        invocation = agent(inputs.cli).prepare(request)
        env = {name: stage.env[name] for name in stage.config["isolation"]["env"]} | invocation.env
        if login := invocation.login:
            write(place.home, {login.name: login.file.read_bytes()})
        job = Job(invocation.argv, place, env, invocation.reads)
        command = box.wrap(job)
    command = command._replace(argv=[*stage.prefix, *command.argv])
    prompt = stage.root / "prompt"
    prompt.write_bytes(experiment.contents[inputs.prompt])
    with ThreadPoolExecutor() as threads, Processes() as processes:
        running = threads.submit(processes.run, command, logs, timeout, 1024, prompt)
        while stop_when and not wait([running], 0.02).done:
            if stop_when():
                processes.stop()
        outcome = running.result()
    return Output(inputs, outcome, logs / "stdout", logs / "stderr", place.home, request.inside)
