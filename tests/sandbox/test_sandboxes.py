"""What holds under each backend, and what only a sandbox adds."""

import os
import secrets
import signal
import subprocess
import sys

import pytest

from tests.support import USAGE, alive, wait_for

_LABS = {"none": "lab", "bwrap": "boxed", "podman": "contained"}
_PODMAN = pytest.param("podman", marks=pytest.mark.slow)


@pytest.fixture(params=["none", "bwrap", _PODMAN])
def either(request):
    return request.getfixturevalue(_LABS[request.param])


@pytest.fixture(params=["bwrap", _PODMAN])
def confined(request):
    return request.getfixturevalue(_LABS[request.param])


def archived(lab):
    return b"".join(
        path.read_bytes()
        for path in lab.archive.rglob("*")
        if path.is_file() and path.parent.name != "inputs"
    ).decode(errors="replace")


@pytest.fixture
def nap():
    """A `sleep` that can be told from every other process."""
    return f"sleep 999.{secrets.randbelow(10**9)}"


def test_only_named_variables_pass_and_their_values_are_masked(either):
    lab = either
    lab.env |= {"MY_API_KEY": "sk-top-secret-123", "UNRELATED_TOKEN": "unrelated-456"}
    lab.config["isolation"]["env"] = ["MY_API_KEY"]
    lab.write({"../home/AGENTS.md": "rule from home"})
    lab.scenario["task"]["test_command"] = """sh -c 'test -z "$MY_API_KEY$UNRELATED_TOKEN"'"""
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab.validator(
        "return {'again': run.tests(), 'env': run.probe(['sh', '-c', 'echo ${#MY_API_KEY}'])}",
        ["again", "env"],
    )
    usage = USAGE.replace('"done"', "\"'$MY_API_KEY'\"")
    lab.agent(
        "env; env >&2; pwd; echo $MY_API_KEY > leak.txt; cat ~/AGENTS.md; echo length ${#MY_API_KEY}", usage
    )
    lab("run")
    assert lab.row()["metrics"] == {
        "delivered": True,
        "touched": ["leak.txt"],
        "tests": True,
        "again": True,
        "env": 0,
    }
    everything = archived(lab)
    assert "MY_API_KEY=[masked MY_API_KEY]" in everything
    assert "length 17" in everything
    assert not [
        word
        for word in ("sk-top-secret", "unrelated-456", "rule from home", str(lab.root))
        if word in everything
    ]


def test_no_descendant_is_alive_when_the_patch_is_taken(either, nap):
    either.agent(
        f"{nap} &\nenv -i setsid sh -c '({nap} &); sleep 0.3; while :; "
        "do echo late >> late.txt; done' &\necho x > a.txt"
    )
    either("run")
    assert [row["metrics"]["touched"] for row in either.rows()] == [["a.txt"]] * 2
    assert not alive(nap)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.slow
def test_no_agent_outlives_the_harness(either, nap, number):
    either.agent(f"trap '' TERM; env -i setsid {nap} &\n{nap}")
    launch = either.start("run")
    wait_for(lambda: len(alive(nap)) >= 4)
    launch.send_signal(number)
    launch.communicate()
    wait_for(lambda: not alive(nap))


@pytest.mark.slow
def test_a_timeout_ends_an_agent_that_ignores_signals(either, nap):
    either.one_cell()
    either.agent(f"echo x > a.txt; {USAGE}; trap '' TERM; setsid {nap} &\n{nap}")
    output = either("run", "--timeout", "1")
    assert "timeout (scored as it stands)" in output
    assert (either.row()["state"], either.row()["ending"], either.row()["metrics"]["delivered"]) == (
        "valid",
        "timeout",
        True,
    )
    assert "timeout" in either.read("synthesis.md")
    assert not alive(nap)


def test_the_sandbox_shows_the_task_and_nothing_else(confined):
    lab = confined
    lab.validator("return {'ok': True}", ["ok"])
    lab.write(
        {
            "../home/.ssh/id": "key",
            "../home/tools/bin/mytool": "#!/bin/sh\necho tool works\n",
            "../data/d": "bound",
        }
    )
    # Even the experiment's own folder on PATH must not show it.
    lab.env["PATH"] = f"{lab.root}/home/tools/bin:{lab.folder}:{os.environ['PATH']}"
    lab.config["isolation"]["bind"] = ["../data"]
    hidden = [lab.folder / "score.py", lab.folder / "out", lab.repo, lab.workdir, lab.root / "home/.ssh"]
    writes = [
        lab.root / "escaped",
        lab.root / "home/tools/bin/escaped",
        lab.root / "data/escaped",
        "/usr/escaped",
    ]
    lab.agent(
        f"for p in {' '.join(map(str, hidden))}; do test -e $p && echo REACHED; done; "
        f"touch {' '.join(map(str, writes))}\n"
        f"mytool; cat {lab.root}/data/d; echo; mv src moved && (git mv -k a.txt b.txt || mv a.txt b.txt); "
        "echo processes $(ls /proc | grep -c '^[0-9]')"
    )
    lab("run")
    log = (lab.run_folder(lab.row()) / "session/stdout.log").read_text()
    # A container has the image's programs, and not this machine's.
    tool = "" if "image" in lab.scenario["agent"] else "tool works\n"
    assert log.startswith(f"{tool}bound\nprocesses ")
    assert int(log.partition("processes ")[2].split()[0]) < 10
    assert not [path for path in writes if os.path.lexists(path)]
    assert lab.row()["metrics"]["touched"] == ["a.txt", "b.txt", "moved/b.txt", "src/b.txt"]


def test_the_agents_code_is_sandboxed_when_it_is_scored(confined):
    lab = confined
    lab.agent(f"echo 'touch {lab.root}/escaped; test -e {lab.folder} && echo true || echo false' > t.sh")
    lab.scenario["task"]["test_command"] = "sh t.sh"
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab.validator("run.tests()\nreturn {'saw': run.probe(['sh', 't.sh'])}", ["saw"])
    lab("run")
    assert (lab.row()["metrics"]["tests"], lab.row()["metrics"]["saw"]) == (True, False)
    assert not (lab.root / "escaped").exists()


def test_where_the_sandbox_cannot_work_run_refuses_and_init_writes_none(lab):
    lab.write(
        {"../bin/bwrap": "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n"}
    )
    lab.env["PATH"] = f"{lab.root}/bin:{os.environ['PATH']}"
    del lab.config["isolation"]
    output = lab("run", code=1)
    assert all(word in output for word in ("No permissions", '"none"', '"podman"'))
    assert not (lab.folder / "out").exists()
    assert "! The sandbox cannot work" in lab("validate")
    lab("init", lab.root / "new")
    assert '\nbackend = "none"' in (lab.root / "new/trysquare.toml").read_text()


def test_an_endless_stream_ends_at_the_limit(lab):
    lab.one_cell()
    lab.config["defaults"]["stream_limit"] = 2
    lab.agent(f"printf '\\377\\376 not text\\n'; {USAGE}; yes")
    lab("run")
    assert (lab.row()["state"], lab.row()["ending"], lab.row()["usage"]["input"]) == ("valid", "limit", 100)
    assert (lab.run_folder(lab.row()) / "session/stdout.log").stat().st_size == 2_000_000


@pytest.mark.slow
def test_the_harness_stays_small_while_an_agent_prints_a_gigabyte_line(lab):
    lab.one_cell()
    lab.agent("echo x > a.txt; printf '{'; head -c 1000000000 /dev/zero; echo")
    lab.save()
    # From a small process, since a child's peak starts at its parent's size.
    peak = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); "
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    )
    argv = [sys.executable, "-c", peak, sys.executable, "-m", "trysquare", "run"]
    output = subprocess.run(
        argv, cwd=lab.folder, env=os.environ | lab.env, capture_output=True, text=True
    ).stdout
    assert (lab.row()["ending"], lab.row()["usage"]["input"]) == ("finished", 100)
    assert int(output.split()[-1]) < 250_000 * (1000 if sys.platform == "darwin" else 1)
    assert "bytes left out" in archived(lab)


def test_hidden_tests_stay_hidden_inside_a_folder_that_is_shown(boxed):
    boxed.write({"../data/secret_test.sh": "# THE ANSWER", "../data/open": "plain data"})
    boxed.config["isolation"]["bind"] = ["../data"]
    boxed.scenario["task"]["hidden"] = {"files": {"t.sh": "../data/secret_test.sh"}, "command": "sh t.sh"}
    boxed.agent(f"cat {boxed.root}/data/*; echo")
    boxed("run")
    log = (boxed.run_folder(boxed.row()) / "session/stdout.log").read_text()
    assert ("plain data" in log, "THE ANSWER" in log) == (True, False)


def test_the_repositorys_own_bin_on_path_does_not_show_its_sources(boxed):
    boxed.write({"../repo/bin/tool": "#!/bin/sh\necho tool works\n", "../repo/lib/fix.py": "THE FIX"})
    boxed.env["PATH"] = f"{boxed.repo}/bin:{os.environ['PATH']}"
    boxed.agent(f"tool; cat {boxed.repo}/lib/* {boxed.repo}/src/*")
    boxed("run")
    assert (boxed.run_folder(boxed.row()) / "session/stdout.log").read_text().startswith("tool works\n{")
