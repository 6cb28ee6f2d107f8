"""What an agent and the tests can reach, each test in a network of its own with servers of its own."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from tests.network.conftest import launched_in
from tests.network.servers import FIX, PROXY_LOGIN
from tests.support import ROOT, USAGE, wait_for, write
from trysquare.errors import Refusal
from trysquare.init.example import build_repository
from trysquare.spec.network import allows

CONTAINED = pytest.param("contained", marks=pytest.mark.slow)
# It binds a fixed port for a while, and fails if that is taken.
BIND = "import socket, time; s = socket.create_server(('127.0.0.1', 8123)); time.sleep(0.1)"


def with_tests(lab, command):
    lab.scenario["task"]["test_command"] = command
    lab.scenario["validation"][0]["metrics"].append("tests")


@pytest.mark.parametrize("network", [[], "host", ["localhost:8080"]], ids=str)
@pytest.mark.slow
def test_correct_fixes_all_pass_though_the_test_binds_a_fixed_port(sealed, network):
    sealed.scenario["protocol"]["repetitions"] = 8
    sealed.scenario["task"]["network"] = network
    with_tests(sealed, f'python3 -c "{BIND}"')
    sealed("run")
    assert [row["metrics"]["tests"] for row in sealed.rows()] == [True] * 8


@pytest.mark.parametrize(("parallel", "all_pass"), [(False, True), (True, False)])
@pytest.mark.slow
def test_without_a_sandbox_tests_take_turns_unless_the_config_says_otherwise(sealed, parallel, all_pass):
    sealed.config["isolation"] = {"backend": "none", "parallel_tests": parallel}
    sealed.scenario["protocol"]["repetitions"] = 4
    sealed.scenario["task"]["test_command"] = (
        f'python3 -c "{BIND.replace("0.1", "1" if parallel else "0.1")}"'
    )
    sealed.validator("return {'own': run.tests()}", ["own"])
    sealed("run")
    assert all(row["metrics"]["own"] for row in sealed.rows()) == all_pass


@pytest.mark.parametrize("sealed", ["boxed", CONTAINED], indirect=True)
def test_an_agent_is_refused_a_published_fix_and_a_local_service_and_both_are_named(sealed):
    local = "; ".join(f"busybox wget -Y off -q -O- http://127.0.0.1:{port}/" for port in (8080, 9))
    sealed.agent(f"busybox wget -q -O- http://fixes.example.org/fix; {local}; echo x > a.txt")
    with_tests(sealed, "sh -c 'busybox wget -q -O- http://127.0.0.1:8080/'")
    sealed("run")
    assert (sealed.site.asked, FIX in sealed.log(), sealed.row()["metrics"]["tests"]) == ([], False, False)
    refused = ["fixes.example.org", "localhost:8080"]
    assert json.loads((sealed.run_folder(sealed.row()) / "run.json").read_text())["refused"] == refused
    assert sealed.row()["refused"] == refused
    assert "refused “fixes.example.org” in 1 run" in sealed.read("synthesis.md")


@pytest.mark.parametrize("sealed", ["boxed", CONTAINED], indirect=True)
@pytest.mark.slow
def test_listed_hosts_serve_the_agent_prepare_the_tests_and_a_probe_of_that_cell_alone(sealed):
    urls = ("http://packages.example.org/", "http://a.b.example.com/")
    gets = [
        *(f"busybox wget -q -O- {url}" for url in urls),
        "busybox wget -Y off -q -O- http://localhost:8080/",
    ]
    sealed.scenario["task"]["prepare"] = f"sh -c '{gets[0]}; true'"
    network = ["Packages.Example.org ", "*.example.com", "localhost:8080"]
    sealed.scenario["variants"]["wide"] = {"network": network}
    sealed.agent("; ".join([*gets, "echo", "echo x > a.txt"]))
    with_tests(sealed, f"sh -c '{' && '.join(gets)}'")
    sealed.validator(f"return {{'probe': run.probe(['sh', '-c', '{gets[0]} | wc -c'])}}", ["probe"])
    sealed("run")
    assert (sealed.log().count(FIX), sealed.log("wide").count(FIX)) == (0, 3)
    scores = {row["cell"]: (row["metrics"]["tests"], row["metrics"]["probe"]) for row in sealed.rows()}
    assert scores == {"base": (False, 0), "wide": (True, len(FIX))}
    assert len(sealed.site.asked) == 3 + 1 + 3 + 1
    assert sealed.row("wide")["refused"] == []


def test_a_command_agent_gets_the_hosts_of_a_known_provider(sealed):
    sealed.scenario["variants"]["known"] = {"provider": "anthropic"}
    sealed.agent("curl -s http://api.anthropic.com/; echo; echo x > a.txt")
    sealed("run")
    assert (FIX in sealed.log(), FIX in sealed.log("known")) == (False, True)


@pytest.mark.parametrize("usage", [True, False])
@pytest.mark.slow
def test_an_agent_that_cannot_reach_its_provider_stops_the_launch_with_the_line_to_add(sealed, usage):
    sealed.scenario["protocol"] |= {"repetitions": 5, "concurrency": 1}
    sealed.scenario["agent"]["usage"] = usage
    sealed.agent("curl -sf -p http://fixes.example.org:8080/ || exit 0; echo; echo x > a.txt")
    line = 'network = ["fixes.example.org:8080"]'
    assert line in sealed("validate", "--ping", code=1)
    assert line in sealed("run", code=1)
    assert [(row["state"], row["attempts"]) for row in sealed.rows()] == [("empty", 1)]
    sealed.scenario["task"]["network"] = ["fixes.example.org:8080"]
    sealed("validate", "--ping")
    sealed("run")


@pytest.mark.parametrize("scheme", ["http", "socks5h"])
@pytest.mark.slow
def test_the_users_own_proxy_and_its_exceptions_hold_behind_ours(sealed, scheme):
    sealed.env |= {
        "ALL_PROXY": f"{scheme}://{PROXY_LOGIN}@127.0.0.1:3128",
        "no_proxy": "10.0.0.0/8, .example.com",
    }
    sealed.scenario["task"]["network"] = ["only-behind.example.org", "*.example.com"]
    urls = "http://only-behind.example.org/ http://fixes.example.org/ http://a.b.example.com/"
    sealed.agent(f"curl -s {urls}; curl -s -p {urls}; env; echo x > a.txt")
    sealed("run")
    assert sealed.log().count(FIX) == 4
    assert sealed.company.asked == ["only-behind.example.org"] * 2
    assert "3128" not in sealed.log()


_CLIENT = """#!/usr/bin/env python3
import os, socket, urllib.request as u
site, proxy = "http://packages.example.org", ("127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2]))
for body in (b"a" * 300_000, iter([b"a" * 100_000] * 3)):
    print(u.urlopen(site, body).read().decode())
with socket.create_connection(proxy) as s, s.makefile("rb") as lines:
    s.sendall(f"GET {site}/ws HTTP/1.1\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n".encode())
    while lines.readline().strip():
        pass
    for word in (b"one\\n", b"two\\n"):
        s.sendall(word)
        print(lines.readline().decode().strip())
with socket.create_connection(proxy) as s:
    s.sendall("".join(f"GET {url}/ HTTP/1.1\\r\\nHost: h\\r\\n\\r\\n" for url in (site, "http://second")).encode())
    print(s.makefile().read().count("200 OK"))
"""


def test_bodies_and_websockets_pass_whole_and_no_second_request_rides_on_the_first(sealed):
    sealed.scenario["task"]["network"] = ["packages.example.org"]
    sealed.write({"agent.sh": f"{_CLIENT}print(flush=True)\nos.system({USAGE!r})\n"})
    sealed("run")
    whole = hashlib.sha256(b"a" * 300_000).hexdigest()
    assert sealed.log().split()[:5] == [whole, whole, "ONE", "TWO", "1"]


@pytest.mark.slow
def test_a_stream_of_100_megabytes_passes_in_bounded_memory(sealed):
    sealed.scenario["task"]["network"] = ["packages.example.org"]
    sealed.config["isolation"]["bind"] = ["../signals"]
    (signals := sealed.root / "signals").mkdir()
    # The reader is slow at first, so a proxy that does not wait for it would hold the whole stream.
    sealed.agent(
        "curl -s -p http://packages.example.org/big | (sleep 1; wc -c); curl -s http://packages.example.org/end\n"
        f"echo; until test -e {signals}/go; do sleep 0.05; done"
    )
    launch = sealed.start("run")
    wait_for(lambda: len(sealed.site.asked) == 2)
    [status] = [path.with_name("status").read_text() for path in launched_in(sealed.folder)]
    (signals / "go").touch()
    launch.communicate()
    assert sealed.log().startswith("100000000\n")
    assert int(status.partition("VmHWM:")[2].split()[0]) < 80_000


@pytest.mark.slow
def test_the_whole_network_is_reached_under_host(sealed):
    sealed.scenario["task"]["network"] = "host"
    sealed.agent("curl -s http://fixes.example.org/ localhost:8080; echo")
    sealed("run")
    assert sealed.log().count(FIX) == 2
    sealed.scenario["task"]["network"] = []
    assert "CHANGED: cell 'base': network" in sealed("run", code=1)


@pytest.mark.parametrize(
    ("network", "said"),
    [
        ("example.org", "Give a list"),
        (["host"], 'write network = "host"'),
        (["https://packages.example.org/simple"], "Write 'packages.example.org'"),
        (["localhost"], "localhost:5432"),
        (["a.org, b.org"], "not a host"),
        (["a.org:99999"], "not a host"),
        (["*example.org"], "not a host"),
    ],
)
def test_a_network_that_is_miswritten_is_refused_with_the_fix(lab, network, said):
    lab.scenario["task"]["network"] = network
    with pytest.raises(Refusal, match=said):
        lab.load()


@pytest.mark.parametrize(
    ("entry", "host", "allowed"),
    [
        ("example.org", "EXAMPLE.org.", True),
        ("example.org", "a.example.org", False),
        ("*.example.org", "example.org", False),
        ("*.example.org", "notexample.org", False),
        ("*.example.org", "a.example.org.other.net", False),
        ("example.org:8080", "example.org", False),
        ("sts.{region}.amazonaws.com", "sts.eu-west-3.amazonaws.com", True),
        ("sts.{region}.amazonaws.com", "sts.s3.eu-west-3.amazonaws.com", False),
        ("sts.{region}.amazonaws.com", "sts.s3.amazonaws.com", False),
    ],
)
def test_an_entry_covers_no_more_than_it_says(entry, host, allowed):
    assert allows([entry], host, 443) == allowed


def test_an_unfinished_archive_of_the_first_format_is_refused_with_the_line_that_resumes_it(lab):
    old = Path(shutil.copytree(ROOT / "tests/archive/format-1", lab.root / "old"))
    shutil.copytree(ROOT / "examples/project", old / "project")
    build_repository(old)
    config = (
        '[repos]\nsplitbill = "project.git"\n[defaults]\nworkdir = "work"\n[isolation]\nbackend = "none"\n'
    )
    write(old, {"trysquare.toml": config})
    shutil.rmtree(next(old.glob("out/*/runs/**/run.json")).parent)
    assert '\n  network = "host"\n' in lab("run", old, code=1)
    scenario = (old / "scenario.toml").read_text()
    (old / "scenario.toml").write_text(scenario.replace("[task]\n", '[task]\nnetwork = "host"\n'))
    assert "1 run to perform, 1 archived" in lab("run", old)


@pytest.mark.parametrize(
    ("fails_with", "error", "said"),
    [
        ("--unshare-user", "setting up uid map: Permission denied", "apparmor_parser"),
        ("--unshare-net", "loopback: Failed RTM_NEWADDR: Operation not permitted", "apparmor_parser"),
        ("--block-fd", "Unknown option --block-fd", 'network = "host"'),
    ],
)
@pytest.mark.slow
def test_a_machine_that_cannot_seal_is_refused_before_any_spend_with_the_ways_on(
    boxed, fails_with, error, said
):
    script = f'case "$*" in *{fails_with}*) echo "bwrap: {error}" >&2; exit 1; esac\n'
    script += f'exec {shutil.which("bwrap")} "$@"'
    write(boxed.root, {"bin/bwrap": f"#!/bin/sh\n{script}\n"})
    boxed.env["PATH"] = f"{boxed.root}/bin:/usr/bin:/bin"
    assert said in boxed("run", code=1)
    assert said in boxed("doctor", code=1)
    assert not list(boxed.folder.glob("out/*/runs/*"))
    boxed.scenario["task"]["network"] = "host"
    boxed("run", code=int(fails_with == "--unshare-user"))
