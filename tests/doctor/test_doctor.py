import re
import shutil

import pytest

from tests.support import write

_USER = "home/.trusty-tools/trysquare/config.yaml"


@pytest.fixture
def machine(lab):
    """With a Rust project, and no program on PATH but git and a scripted pi."""
    write(lab.root, {"bin/pi": "#!/bin/sh\necho 1.2.3\n"})
    write(lab.repo, {"Cargo.toml": ""})
    (lab.root / "bin/git").symlink_to(shutil.which("git"))
    lab.env["PATH"] = str(lab.root / "bin")
    return lab


def doctor(lab, *options, code=0):
    rows = re.findall(r"(?m)^(Ok|Warn|Fail) +(\S+) +(.*(?:\n +.*)*)", lab("doctor", *options, code=code))
    return {name: (status, detail) for status, name, detail in rows}


def test_each_thing_has_a_row_and_nothing_is_written(machine):
    rows = doctor(machine)
    assert {name: status for name, (status, _) in rows.items()} == {
        **dict.fromkeys(("git", "user_config", "trysquare.toml", "pi", "cluster"), "Ok"),
        **dict.fromkeys(("workdir", "sandbox", "claude", "codex", "opencode", "rust_build_env"), "Warn"),
    }
    assert rows["pi"][1] == "1.2.3"
    assert "GB free" in rows["workdir"][1]
    assert f"cargo-target/{machine.root.name}/repo" in rows["rust_build_env"][1]
    assert not machine.workdir.exists()
    assert not list((machine.root / "home").iterdir())


def test_a_python_project_is_not_warned_about_rust(machine):
    (machine.repo / "Cargo.toml").rename(machine.repo / "pyproject.toml")
    assert doctor(machine)["rust_build_env"][0] == "Ok"
    doctor(machine, "--fix", "--yes")
    assert not (machine.root / "home/.trusty-tools/cargo-target").exists()


def test_fix_makes_folders_and_sections_and_keeps_every_key(machine):
    text = "# mine\nfuture: 1\nbuild:\n  build_jobs: 7\n"
    write(machine.root, {_USER: text})
    rows = doctor(machine, "--fix", "--yes")
    assert (rows["workdir"][0], rows["rust_build_env"][0], rows["user_config"][0]) == ("Ok", "Ok", "Warn")
    assert "build_jobs 7" in rows["rust_build_env"][1]
    assert (machine.root / _USER).read_text() == text + "repos: {}\nharness: {}\n"
    assert [path for path in (machine.root / "home").rglob("*") if path.is_file()] == [machine.root / _USER]


def test_what_would_stop_a_launch_fails_with_its_fix(machine):
    machine.config["defaults"]["workdir"] = "agent.sh/below"
    machine.config["isolation"]["backend"] = "bwrap"
    (machine.root / "bin/git").unlink()
    rows = doctor(machine, code=1)
    assert [name for name, (status, _) in rows.items() if status == "Fail"] == ["git", "workdir", "sandbox"]
    assert "set workdir" in rows["workdir"][1]


def test_an_sccache_that_would_share_its_server_fails(machine):
    write(machine.root, {"bin/sccache": "#!/bin/sh\necho sccache 0.4.0\n", _USER: "build: {sccache: true}"})
    status, detail = doctor(machine, code=1)["rust_build_env"]
    assert (status, "found sccache 0.4.0" in detail) == ("Fail", True)


def test_a_broken_committed_file_fails(machine):
    machine.config["defaults"]["model"] = "x"
    assert doctor(machine, code=1)["trysquare.toml"][0] == "Fail"
