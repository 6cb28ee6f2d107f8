"""The containers that hold private networks for a user of Docker who is not root. podman stands in."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.sandbox.engine import IMAGE
from tests.support import ROOT, wait_for
from trysquare.execution.host import Host
from trysquare.network.proxy import serving
from trysquare.network.valve import Valve
from trysquare.network.visits import Visits
from trysquare.processes.runner import output_tail
from trysquare.sandbox.base import Container
from trysquare.spec.model import Isolation, Limits, Machine
from trysquare.workspace.workspace import Workspace

pytestmark = pytest.mark.slow
NETWORK = "readlink /proc/self/ns/net"


def host_in(folder, backend="podman"):
    machine = Machine(workdir=folder, isolation=Isolation(backend))
    host = Host(machine, Limits(timeout=60), folder / "scratch 1")
    host.sandbox.can_enter = False
    return host


@pytest.fixture
def host(engine, tmp_path, monkeypatch):
    for name, value in engine.env.items():
        monkeypatch.setenv(name, value)
    with closing(host_in(tmp_path)) as host:
        yield host
    assert not engine.containers()


@contextmanager
def a_run(host):
    """Its proxy is allowed no host, so it connects to none."""
    with host.temp_dir() as folder:
        (folder / "tree").mkdir()
        image = Container(host.image(IMAGE))
        workspace = Workspace(folder / "tree", folder, host.sandbox, host.processes, host.limits, image)
        with host.networked(workspace, (), hosts=()) as connected:
            yield connected


def printed(workspace, script):
    assert workspace.run(["sh", "-c", script]).ok, output_tail(workspace.logs)
    return (workspace.logs / "stdout").read_text().split()


def test_a_holder_serves_run_after_run_and_keeps_nothing_of_one_for_the_next(host, engine):
    networks = []
    for name in ("first.example.org", "second.example.org"):
        with a_run(host) as run:
            # The proxy's listener is the only socket, also after a timeout.
            assert printed(run, "cat /proc/net/tcp* | grep -vc local_address") == ["1"]
            networks += printed(run, f"wget -q http://{name}/; {NETWORK}")
            script = "httpd -p 8000; wget -qY off http://127.0.0.1:8000/; trap : TERM; sleep 99"
            assert run.run(["sh", "-c", script], timeout=2).how == "timeout"
            assert Visits(run.door.folder).refused == [name]
            networks += engine.containers()
    assert (len(networks), networks[:2]) == (4, networks[2:])


def test_no_two_commands_at_once_share_a_network(host):
    with a_run(host) as one, a_run(host) as other, ThreadPoolExecutor() as threads:
        # A script validator has one command line for all its commands, but gives each a tree.
        (copy := one.folder / "copy").mkdir()
        beside = replace(one, path=copy)
        script = f"{NETWORK} > net; until test -e go; do sleep 0.1; done"
        first = threads.submit(one.run, ["sh", "-c", script])
        wait_for(lambda: (one.path / "net").exists() or first.done())
        networks = printed(beside, f"wget -q http://beside.example.org/; {NETWORK}") + printed(other, NETWORK)
        (one.path / "go").touch()
        assert first.result().ok
        assert len({*networks, (one.path / "net").read_text().strip()}) == 3
        assert [Visits(run.door.folder).refused for run in (one, other)] == [["beside.example.org"], []]


def test_a_network_with_a_socket_left_in_it_is_not_lent_again(host, engine):
    with a_run(host) as run, run.door.listen() as deliveries:
        printed(run, "true")
        used, (resets, listener) = engine.containers(), socket.recv_fds(deliveries, 1, 2)[1]
        socket.close(listener)
    with socket.socket(fileno=resets), a_run(host) as run:
        printed(run, "true")
        wait_for(lambda: len(now := engine.containers()) == 1 and now != used)


def test_a_keeper_can_take_over_the_door(host):
    with a_run(host) as run:
        (folder := run.folder / "keeper").mkdir()
        with serving(replace(run.door, folder=folder), run.door.listen(), Valve()):
            printed(run, "! wget -q http://kept.example.org/")
        assert (Visits(folder).refused, Visits(run.door.folder).refused) == (["kept.example.org"], [])


@pytest.mark.parametrize("backend", ["podman", "docker"])
def test_no_holder_outlives_a_killed_launch(docker, tmp_path, backend):
    argv = [sys.executable, "-m", __spec__.name, tmp_path, backend]
    with subprocess.Popen(argv, cwd=ROOT, env=os.environ | docker.env) as launch:
        try:
            wait_for(lambda: any(tmp_path.glob("*/temp/*/tree/on")) or launch.poll(), 60)
            assert len(docker.containers()) == 3
        finally:
            launch.send_signal(signal.SIGKILL)
    wait_for(lambda: not docker.containers(), 30)


if __name__ == "__main__":
    launch = host_in(Path(sys.argv[1]), sys.argv[2])
    with a_run(launch) as idle, a_run(launch) as busy:
        printed(idle, "true")
        busy.run(["sh", "-c", "trap : TERM; touch on; sleep 99; sleep 99"])
