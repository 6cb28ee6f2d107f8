import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.cluster.machines import Machines
from tests.support import alive, commit, git, need, wait_for
from tests.workspace.test_whole_commit import with_submodules
from trysquare.cluster.session import Lost, Session
from trysquare.network.door import PROXY_PORT

slow = pytest.mark.slow


@pytest.fixture
def machines(lab, tmp_path_factory):
    started = Machines(tmp_path_factory.mktemp("machines"), lab.root)
    lab.config["cluster"] = {"address": started.address}
    yield started
    started.close()


def gated(lab, machines):
    """An agent that notes where it starts, and then waits for the file `go`."""
    root, marker = machines.root, secrets.token_hex(6)
    wait = f"sh -c ': {marker}; until test -e {root}/go; do sleep 0.05; done'"
    lab.agent(f"echo $PWD >> {root}/starts; {wait}; echo edit >> a.txt")
    return marker


def starts(machines):
    path = machines.root / "starts"
    lines = path.read_text().splitlines() if path.exists() else []
    return [line.removeprefix(f"{machines.root}/").split("/")[0] for line in lines]


def finish(launch, code=0):
    output = launch.communicate(timeout=120)[0]
    assert (launch.returncode, "Traceback" in output) == (code, False), output
    return output


def test_a_call_that_dask_executes_again_does_nothing_the_second_time():
    paid = []
    session = Session(paid)
    session.call(b"key", list.append, "run")
    with pytest.raises(Lost):
        session.call(b"key", list.append, "run")
    assert paid == ["run"]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"address": "http://host/"}, "tls://host:8786"),
        ({"address": "tls://127.0.0.1:1"}, "Give all four"),
        ({"address": "127.0.0.1:1", "tls_key": "k"}, "Give all four"),
    ],
)
def test_a_cluster_table_that_cannot_work_is_refused_at_load(lab, table, said):
    lab.config["cluster"] = table
    assert said in lab("validate", code=1)


@slow
def test_an_unreachable_scheduler_is_refused_and_planning_never_asks_it(lab):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        lab.config["cluster"] = {"address": f"127.0.0.1:{unheard.getsockname()[1]}"}
        lab("validate")
        lab("run", "--dry-run")
        assert "Cannot reach the scheduler at 127.0.0.1" in lab("run", code=1)
    assert not (lab.folder / "out").exists()


@slow
def test_a_matrix_on_two_workers_gives_the_metrics_of_a_local_one(lab, machines):
    secret = {"WORKER_KEY": "sk-of-the-worker"}
    machines.add("one", "two", isolation={"backend": "bwrap", "env": list(secret)}, env=secret)
    commit(lab.repo, {"solution.txt": "later"})
    lab.scenario["protocol"] |= {"repetitions": 3, "concurrency": 4}
    lab.scenario["task"] |= {"setup": "./setup.sh", "test_command": "grep -q careful a.txt"}
    lab.scenario["task"]["hidden"] = {"files": {"check.sh": "check.sh"}, "command": "sh check.sh"}
    lab.scenario["validation"][0]["metrics"] += ["tests", "hidden_tests", "lines_changed"]
    lab.write(
        {
            "setup.sh": "#!/bin/sh\necho made > made.txt\n",
            "check.sh": "grep -q careful made.txt",
            "helper.py": "def weight(): return int(open('weights/w.txt').read())\n",
            "weights/w.txt": "7",
        }
    )
    lab.validator(
        "import helper\nreturn {'weight': helper.weight(), 'said': run.response, "
        "'commits': run.probe('git rev-list --all --count')}",
        ["weight", "said", "commits"],
    )
    lab.agent("cat AGENTS.md | tee -a a.txt >> made.txt; echo edit >> a.txt; echo key $WORKER_KEY")
    lab("run")
    remote, folder = lab.rows(), lab.run_folder(lab.rows()[0])
    assert "key [masked WORKER_KEY]" in (folder / "session/stdout.log").read_text()
    assert json.loads((folder / "configuration.json").read_text())["conditions"]["isolation"] == "bwrap"
    assert [(row["metrics"]["tests"], row["metrics"]["commits"]) for row in remote] == [
        (False, 1),
        (True, 1),
    ] * 3
    assert not list(lab.workdir.rglob("templates"))

    packs = {path: path.stat().st_mtime_ns for path in machines.root.glob("*/work/cluster/sources/**/*.pack")}
    assert len(packs) == 2
    lab("run", "--overwrite")
    assert packs == {p: p.stat().st_mtime_ns for p in machines.root.glob("*/work/cluster/sources/**/*.pack")}
    wait_for(lambda: not list(machines.root.glob("*/work/cluster/[al]*/*")))

    del lab.config["cluster"]
    lab("run", "--overwrite")
    assert [row["metrics"] for row in lab.rows()] == [row["metrics"] for row in remote]


@slow
def test_a_shallow_source_and_the_tasks_of_a_suite_reach_a_worker(lab, machines):
    machines.add("one")
    commit(lab.repo, {"c.txt": "2"}, tag="v2")
    commit(lab.repo, {"c.txt": "3"}, tag="v3")
    commit(lab.repo, {"c.txt": "4"}, tag="v4")
    git(lab.root, "clone", "-q", "--depth=1", f"file://{lab.repo}", "shallow")
    lab.config["repos"]["shallow"] = "../shallow"
    lab.one_cell()
    lab.scenario["protocol"]["concurrency"] = 1
    pins = [("demo", "v1"), ("demo", "v3"), ("demo", "v2"), ("shallow", "v4")]
    lab.scenario["tasks"] = [{"id": f"t{n}", "repo": r, "etalon": e} for n, (r, e) in enumerate(pins)]
    lab.validator("return {'commits': run.probe('git rev-list --all --count')}", ["commits"])
    lab("run")
    assert [row["metrics"]["commits"] for row in lab.rows()] == [1, 3, 2, 1]


@slow
def test_a_worker_gets_the_submodules_and_gives_each_run_a_network_of_its_own(lab, machines):
    machines.add("one", isolation={"backend": "bwrap"})
    with_submodules(lab)
    lab.agent("cat vendor/lib/deep/deep.txt; readlink /proc/self/ns/net; echo $https_proxy")
    lab("run")
    text, network, proxy, *_ = (lab.run_folder(lab.row()) / "session/stdout.log").read_text().split()
    assert (text, proxy) == ("pinned", f"http://127.0.0.1:{PROXY_PORT}")
    assert network.startswith("net:") and network != str(Path("/proc/self/ns/net").readlink())


@slow
def test_a_cluster_that_cannot_run_the_matrix_is_refused_with_the_worker_named(lab, machines):
    assert "has no worker" in lab("run", code=1)
    machines.add("one")
    # With git alone on PATH, doctor asks no agent of this machine for its version.
    (lab.root / "bin").mkdir()
    (lab.root / "bin/git").symlink_to(shutil.which("git"))
    lab.env["PATH"] = str(lab.root / "bin")
    assert "1 worker(s), 2 slot(s)" in lab("doctor")
    lab.scenario["task"]["test_command"] = "no-such-program"
    output = lab("run", code=1)
    assert "worker tcp://127.0.0.1" in output
    assert "'no-such-program'" in output
    assert not (lab.folder / "out").exists()


@slow
def test_a_killed_worker_costs_only_its_runs_in_flight(lab, machines):
    machines.add("one", "two")
    marker = gated(lab, machines)
    lab.scenario["protocol"] |= {"repetitions": 4, "concurrency": 4}
    launch = lab.start("run")
    wait_for(lambda: len(starts(machines)) == 4)
    machines.kill("one")
    wait_for(lambda: len(alive(marker)) == 2)
    (machines.root / "go").touch()
    finish(launch)
    assert sorted(row["attempts"] for row in lab.rows()) == [1] * 6 + [2] * 2
    assert sorted(starts(machines)) == ["one"] * 2 + ["two"] * 8
    failed = [json.loads(path.read_text()) for path in lab.archive.rglob("attempt.json")]
    assert [(attempt["ending"], "worker was lost" in attempt["detail"]) for attempt in failed] == [
        ("crashed", True)
    ] * 2


@slow
def test_a_worker_that_restarts_at_its_address_does_not_execute_a_lost_attempt_again(lab, machines):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    machines.add("one", options=("--nanny", "--worker-port", port))
    gated(lab, machines)
    # The agent's parent is its supervisor, whose grandparent is the worker.
    note = f"ps -o ppid= -p $(ps -o ppid= -p $PPID) > {machines.root}/pid; echo $PWD"
    lab.write({"agent.sh": (lab.folder / "agent.sh").read_text().replace("echo $PWD", note)})
    lab.one_cell()
    launch = lab.start("run")
    wait_for(lambda: starts(machines))
    os.kill(int((machines.root / "pid").read_text()), signal.SIGKILL)
    wait_for(lambda: len(starts(machines)) == 2)
    (machines.root / "go").touch()
    finish(launch)
    assert (lab.row()["attempts"], len(starts(machines))) == (2, 2)


@slow
def test_a_worker_that_joins_during_a_launch_gets_runs(lab, machines):
    machines.add("one", slots=1)
    gated(lab, machines)
    launch = lab.start("run")
    wait_for(lambda: starts(machines))
    machines.add("two", slots=1)
    wait_for(lambda: starts(machines) == ["one", "two"])
    (machines.root / "go").touch()
    finish(launch)
    assert [row["attempts"] for row in lab.rows()] == [1, 1]


@slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_agent_works_on_for_a_coordinator_that_is_gone_and_its_spend_is_kept(lab, machines, number):
    machines.add("one")
    marker = gated(lab, machines)
    spent = """echo '{"usage": {"input": 100}}'"""
    lab.write({"agent.sh": (lab.folder / "agent.sh").read_text().replace("echo $PWD", f"{spent}; echo $PWD")})
    launch = lab.start("run")
    wait_for(lambda: len(alive(marker)) >= 2)
    launch.send_signal(number)
    finish(launch, 130 if number == signal.SIGINT else -9)
    wait_for(lambda: not alive(marker))
    (machines.root / "go").touch()
    lab("run")
    assert ([row["attempts"] for row in lab.rows()], len(starts(machines))) == ([2, 2], 4)
    assert [json.loads(p.read_text())["usage"]["input"] for p in lab.archive.rglob("attempt.json")] == [
        100
    ] * 2


@slow
def test_runs_that_finished_unseen_by_the_coordinator_are_fetched_and_not_paid_again(lab, machines):
    machines.add("one")
    gated(lab, machines)
    launch = lab.start("run")
    wait_for(lambda: len(starts(machines)) == 2)
    launch.send_signal(signal.SIGSTOP)
    (machines.root / "go").touch()
    wait_for(lambda: len(list(machines.root.glob("one/work/cluster/attempts/*/result.json"))) == 2)
    launch.kill()
    launch.communicate()
    lab("run")
    assert [(row["attempts"], row["metrics"]["delivered"]) for row in lab.rows()] == [(1, True)] * 2
    assert len(starts(machines)) == 2


@slow
def test_a_lost_scheduler_stops_the_launch_and_the_agents(lab, machines):
    machines.add("one")
    marker = gated(lab, machines)
    launch = lab.start("run")
    wait_for(lambda: len(starts(machines)) == 2)
    machines.kill("scheduler")
    assert "scheduler is lost" in finish(launch, 1)
    assert [(row["state"], row["attempts"]) for row in lab.rows()] == [("missing", 1)] * 2
    wait_for(lambda: not alive(marker))


@slow
def test_a_matrix_runs_over_tls(lab, tmp_path_factory):
    need(shutil.which("openssl"), "openssl is not installed")
    root = tmp_path_factory.mktemp("machines")
    cert, key = str(root / "cert.pem"), str(root / "key.pem")
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=trysquare"]
    subprocess.run([*request, "-keyout", key, "-out", cert], check=True, capture_output=True)
    options = ("--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key)
    machines = Machines(root, lab.root, options)
    try:
        machines.add("one")
        lab.config["cluster"] = {
            "address": machines.address,
            "tls_ca_file": cert,
            "tls_cert": cert,
            "tls_key": key,
        }
        lab("run")
    finally:
        machines.close()
    assert machines.address.startswith("tls://")
    assert [row["state"] for row in lab.rows()] == ["valid"] * 2


@slow
def test_a_resume_is_refused_while_a_worker_with_finished_runs_is_away(lab, machines):
    machines.add("one")
    gated(lab, machines)
    launch = lab.start("run")
    wait_for(lambda: len(starts(machines)) == 2)
    launch.send_signal(signal.SIGSTOP)
    (machines.root / "go").touch()
    wait_for(lambda: len(list(machines.root.glob("one/work/cluster/attempts/*/result.json"))) == 2)
    launch.kill()
    launch.communicate()
    address = re.search(r"Start worker at: +(\S+)", (machines.root / "one/log").read_text())[1]
    machines.kill("one")
    machines.add("two")
    assert f"the worker {address}, which is not connected" in lab("run", code=1)
    machines.add("one")
    lab("run")
    assert ([row["attempts"] for row in lab.rows()], len(starts(machines))) == ([1, 1], 2)


@slow
def test_judges_pings_and_task_checks_go_to_the_workers_too(lab, machines):
    machines.add("one")
    note = f"echo $PWD >> {machines.root}/starts"
    lab.one_cell()
    lab.agent(note)
    lab.write(
        {"judge.sh": f"""#!/bin/sh\n{note}; echo '{{"usage": {{"input": 9}}, "metrics": {{"ok": 1}}}}'\n"""}
    )
    lab.scenario["validation"].append(
        {"mode": "judge", "command": "./judge.sh", "rubric": "Ok?", "metrics": ["ok"]}
    )
    lab.write({"check.sh": f"{note}; false"})
    lab.scenario["task"]["hidden"] = {"files": {"check.sh": "check.sh"}, "command": "sh check.sh"}
    lab("validate", "--ping")
    lab("tasks", "check", "--repeats", 1, code=1)  # No run is scored on these hidden tests.
    lab("run")
    assert starts(machines) == ["one"] * 5
