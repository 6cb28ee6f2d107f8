"""What only containers have: an image, limits, and an engine that outlives us."""

import json
import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.sandbox.engine import IMAGE
from tests.support import ROOT, alive, wait_for
from trysquare.errors import Refusal
from trysquare.network.door import Door
from trysquare.network.proxy import proxy
from trysquare.network.visits import Visits
from trysquare.processes.runner import Processes, output_tail
from trysquare.sandbox import choose
from trysquare.sandbox.base import Container, Job, Place
from trysquare.spec.model import Isolation, Limits
from trysquare.workspace.workspace import Workspace

slow = pytest.mark.slow


def recorded(lab, cell="base"):
    return json.loads((lab.run_folder(lab.row(cell)) / "configuration.json").read_text())


@pytest.mark.parametrize("backend", ["podman", "docker"])
def test_no_value_of_a_variable_is_on_the_command_line_or_misleads_the_engine(backend, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", "/users/own")
    monkeypatch.setenv("OTHER_TOKEN", "unrelated")
    env = {"API_KEY": "sk-secret", "XDG_DATA_HOME": "/agents/own"}
    job = Job(["true"], Place(Path("/t"), Path("/h")), env, container=Container("sha256:0"))
    command = choose(Isolation(backend)).wrap(job)
    assert "sk-secret" not in " ".join([*command.argv, *command.cleanup])
    assert command.env["XDG_DATA_HOME"] == "/users/own"
    assert "unrelated" not in command.env.values()


def test_the_containerfile_installs_the_agents_that_the_adapters_were_checked_against():
    def pins(path):
        return set(re.findall(r"\S+@\d+\.[\d.]+", (ROOT / path).read_text()))

    assert pins("trysquare/sandbox/Containerfile") == pins(".ci/install-agents") != set()


def test_an_image_is_refused_by_a_backend_that_would_ignore_it(lab):
    lab.scenario["agent"]["image"] = IMAGE
    assert "would ignore" in lab("run", code=1)
    assert lab.launches == 0


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"cpus": 2}, "Set `image` too"),
        ({"image": "a", "memory": "4 GB"}, '"4g"'),
        ({"image": "--privileged"}, "Name an image"),
    ],
)
def test_container_keys_are_checked_at_load(lab, keys, said, monkeypatch):
    monkeypatch.setenv("HOME", lab.env["HOME"])
    lab.scenario["agent"] |= keys
    with pytest.raises(Refusal, match=said):
        lab.load()


@slow
def test_what_the_engine_lacks_is_refused_before_any_spend(contained):
    lab = contained
    lab.scenario["task"]["test_command"] = "git status"
    assert f"'git', which is not in the image {IMAGE}" in lab("run", code=1)
    lab.scenario["agent"]["image"] = "localhost/absent"
    assert "podman pull localhost/absent" in lab("run", code=1)
    del lab.scenario["agent"]["image"]
    assert "Set [agent] image" in lab("run", code=1)
    assert not (lab.folder / "out").exists()


@slow
def test_an_image_rebuilt_under_its_name_is_changed_and_old_runs_are_scored_in_the_old_one(contained, engine):
    lab, name = contained, "localhost/rebuilt"
    lab.one_cell()
    lab.scenario["agent"]["image"] = name
    first = engine.build(name, {"edition": "echo 1"})
    lab("run")
    assert recorded(lab)["conditions"]["image"] == first
    second = engine.build(name, {"edition": "echo 2"})
    for options in ((), ("--dry-run",), ("--repetitions", 2, "--extend")):
        assert f"! CHANGED: base: image {name}" in lab("run", *options, code=1)
    lab.validator("return {'edition': run.probe(['edition'])}", ["edition"])
    lab("render")
    assert lab.row()["metrics"]["edition"] == 1
    lab("run", "--overwrite", "base")
    assert (recorded(lab)["conditions"]["image"], lab.row()["metrics"]["edition"]) == (second, 2)


@slow
def test_a_report_needs_no_engine(contained):
    lab = contained
    lab.one_cell()
    lab("run")
    lab.write({"../bin/podman": "#!/bin/sh\necho broken >&2; exit 125\n"})
    lab.env["PATH"] = f"{lab.root}/bin:{os.environ['PATH']}"
    (lab.archive / "synthesis.md").unlink()
    lab("render")
    assert "base" in lab.read("synthesis.md")
    assert "! The sandbox cannot work" in lab("validate")


@slow
def test_setup_the_agent_and_the_tests_run_in_the_image_within_its_limits(contained):
    lab = contained
    lab.one_cell()
    lab.config["defaults"]["workdir"] = "../work, dir:1"
    lab.config["isolation"]["env"] = ["TWO_LINES"]
    lab.env["TWO_LINES"] = "a 'b'\n$c"
    lab.scenario["agent"] |= {"cpus": 0.5, "memory": "64m"}
    lab.scenario["task"] |= {"setup": "./setup.sh", "test_command": "sh -c 'test $container = podman'"}
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab.write({"setup.sh": "#!/bin/sh\necho $container $PWD > prepared\n"})
    limits = "memory.max cpu.max memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us"
    lab.agent(f"cat prepared -; echo; echo ${{#TWO_LINES}}; cd /sys/fs/cgroup; cat {limits} 2>/dev/null; :")
    lab("run")
    log = (lab.run_folder(lab.row()) / "session/stdout.log").read_text()
    assert log.split()[:8] == ["podman", "/workspace", "Do", "the", "task", "8", str(64 << 20), "50000"]
    assert lab.row()["metrics"]["tests"] is True


@slow
def test_a_command_that_the_image_lacks_is_a_failure_and_never_a_false_metric(contained):
    lab = contained
    lab.one_cell()
    lab.scenario["task"] |= {"prepare": "true", "test_command": "absent"}
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab.validator("return {'again': run.tests()}", ["again"])
    lab("run", code=1)
    assert (lab.row()["state"], lab.row()["metrics"]) == ("validator_failed", {})


@slow
def test_no_probe_outlives_its_timeout_or_a_killed_harness(contained, engine):
    lab, nap = contained, f"sleep 998.{os.getpid()}"
    lab.one_cell()
    lab.validator(
        f"try: run.probe('sh -c \"trap : TERM; sleep 997\"', timeout=1)\n"
        f"except CannotJudge: run.probe('{nap}')",
        ["ok"],
    )
    launch = lab.start("run")
    wait_for(lambda: any(line.startswith(nap) for line in alive(nap)))
    assert len(engine.containers()) == 1
    launch.send_signal(signal.SIGKILL)
    launch.communicate()
    wait_for(lambda: not alive(nap) and not engine.containers())


@slow
@pytest.mark.parametrize(
    ("backend", "can_enter", "containers"), [("podman", True, 1), ("docker", True, 1), ("docker", False, 2)]
)
def test_a_private_network_takes_a_second_container_only_where_it_cannot_be_entered(
    docker, tmp_path, monkeypatch, backend, can_enter, containers
):
    for name, value in docker.env.items():
        monkeypatch.setenv(name, value)
    sandbox = choose(Isolation(backend))
    sandbox.can_enter, image = can_enter, Container(sandbox.identify(IMAGE))
    (tree := tmp_path / "tree").mkdir()
    # The proxy is allowed no host, so it connects to none.
    script = "ls -A ~ /sys/class/net; wget -q http://fixes.example.org/; touch on"
    with Processes() as processes, proxy(tmp_path / "door", [], {}) as door, ThreadPoolExecutor() as threads:
        workspace = Workspace(
            tree, tmp_path, sandbox, processes, Limits(timeout=30), image, sealed=True, door=door
        )
        run = threads.submit(workspace.run, ["sh", "-c", f"{script}; until test -e go; do sleep 0.1; done"])
        wait_for(lambda: (tree / "on").exists() or run.done())
        running = docker.containers()
        (tree / "go").touch()
        assert (run.result().ok, len(running)) == (True, containers), output_tail(workspace.logs)
    assert (workspace.logs / "stdout").read_text().split() == ["/home/agent:", "/sys/class/net:", "lo"]
    assert Visits(door.folder).refused == ["fixes.example.org"]


@slow
def test_an_engine_that_loses_exit_codes_is_refused_before_any_spend(contained):
    """Docker's client does so in front of the service of podman 4.3."""
    lab = contained
    lab.write({"../bin/podman": f'#!/bin/sh\n{shutil.which("podman")} "$@"; exit 0\n'})
    lab.env["PATH"] = f"{lab.root}/bin:{os.environ['PATH']}"
    assert "Mend the engine until this prints 3" in lab("run", code=1)
    assert not (lab.folder / "out").exists()


@slow
def test_a_container_whose_network_gets_no_proxy_does_not_start_its_command(engine, tmp_path, monkeypatch):
    for name, value in engine.env.items():
        monkeypatch.setenv(name, value)
    sandbox = choose(Isolation("podman"))
    with Processes() as processes:
        image, door = Container(sandbox.identify(IMAGE)), Door(tmp_path)
        workspace = Workspace(tmp_path, tmp_path, sandbox, processes, Limits(timeout=30), image, door=door)
        assert workspace.run(["echo", "started"]).how == "unstarted"
    assert output_tail(workspace.logs).startswith("the private network cannot be given its proxy")


@slow
def test_doctor_finds_the_agents_of_an_image(contained, engine):
    engine.build("localhost/agents", {"pi": "echo 9.8.7 scripted"})
    rows = [line.split()[:3] for line in contained("doctor", "--image", "localhost/agents").splitlines()]
    assert ["Ok", "pi", "9.8.7"] in rows
    assert ["Warn", "codex", "not"] in rows


@slow
def test_an_agent_that_is_killed_at_its_memory_is_scored_once(contained):
    lab = contained
    lab.one_cell()
    lab.scenario["agent"]["memory"] = "16m"
    lab.agent("echo edit >> a.txt; x=x; while :; do x=$x$x; done")
    lab("run")
    row = lab.row()
    assert (row["ending"], row["cause"], row["attempts"], row["metrics"]["delivered"]) == (
        "limit",
        "memory",
        1,
        True,
    )
