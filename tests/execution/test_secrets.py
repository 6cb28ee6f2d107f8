"""No credential reaches the archive, and no answer reaches the agent."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import commit, git, need, need_sandbox, write

pytestmark = pytest.mark.slow

TOKEN, PASSWORD, KEY = "npm_9f8e7d6c5b4a", "index-pass-1234", "sk-in-a-name-5678"


def everything(lab):
    files = [path for path in lab.archive.rglob("*") if path.is_file()]
    return "".join(f"{path}\n{path.read_text(errors='replace')}" for path in files)


def test_what_only_setup_was_given_is_nowhere_in_the_archive_and_the_run_is_scored(either):
    lab = either
    lab.env |= {"NPM_TOKEN": TOKEN, "INDEX_URL": f"https://me:{PASSWORD}@index.example.org", "MY_KEY": KEY}
    lab.config["isolation"]["env"] = ["MY_KEY"]
    lab.write({"setup.sh": '#!/bin/sh\nprintf "token=$NPM_TOKEN\\nindex=$INDEX_URL\\n" > .npmrc\n'})
    lab.agent(
        'cat .npmrc; echo extra >> .npmrc; cp .npmrc copy; echo x > "$MY_KEY.txt"; printf "\\0$MY_KEY" > bin'
    )
    # The tests find the file as the agent left it, and print it.
    check = "sh -c 'cat .npmrc; grep -q ^token=npm_ .npmrc && grep -q extra .npmrc && exit 7'"
    lab.scenario["task"] |= {"setup": "./setup.sh", "test_command": check}
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab("run", "--only", "base", code=1)
    # A later launch has the prepared tree, and no longer the variables.
    del lab.env["NPM_TOKEN"], lab.env["INDEX_URL"]
    lab("run")
    lab("render", "--html")
    lab("export", "--format", "atif")
    for row in lab.rows():
        assert row["metrics"]["touched"] == [".npmrc", "[masked MY_KEY].txt", "bin", "copy"]
        assert "exited 7" in row["reasons"]["tests"] and "token=[masked NPM_TOKEN]" in row["reasons"]["tests"]
    assert not [secret for secret in (TOKEN, PASSWORD, KEY) if secret in everything(lab)]


def test_a_value_that_the_repository_itself_holds_is_left_in_the_patch(lab):
    commit(lab.repo, {"fixture.txt": f"{KEY}\n"}, tag="v1")
    lab.env["MY_KEY"], lab.config["isolation"]["env"] = KEY, ["MY_KEY"]
    lab.agent("echo more >> fixture.txt")
    lab.scenario["task"]["test_command"] = "grep -q ^sk- fixture.txt"
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab("run")
    assert lab.row()["metrics"]["tests"] is True


@pytest.mark.parametrize(
    ("removed", "history", "code"), [(False, True, 1), (False, False, 1), (True, True, 1), (True, False, 0)]
)
def test_hidden_tests_that_were_committed_with_the_experiment_are_refused(lab, removed, history, code):
    lab.folder = lab.repo / "experiment"
    lab.config |= {"repos": {"demo": ".."}, "defaults": {"workdir": str(lab.workdir)}}
    lab.agent("echo x > a.txt")
    commit(lab.repo, {"experiment/hidden.sh": "an earlier version"}, tag="v1")
    if removed:
        git(lab.repo, "rm", "-q", "experiment/hidden.sh")
        commit(lab.repo, {}, tag="v1")
    lab.write({"hidden.sh": "true"})
    hidden = {"files": {"check.sh": "hidden.sh"}, "command": "sh check.sh"}
    lab.scenario["task"] |= {"hidden": hidden, "history": history}
    assert ("could read experiment/hidden.sh" in lab("run", code=code)) == bool(code)
    assert lab.launches == 2 * (not code)


def test_a_locked_folder_on_path_and_a_resolver_behind_two_links_do_no_harm(boxed):
    need_sandbox()
    write(boxed.root, {"real/resolv.conf": "nameserver 127.0.0.9\n", "locked/bin/tool": ""})
    (boxed.root / "link").symlink_to(boxed.root / "real/resolv.conf")
    etc = shutil.copytree("/etc", boxed.root / "etc", symlinks=True, ignore=unreadable)
    (etc / "resolv.conf").unlink(missing_ok=True)
    (etc / "resolv.conf").symlink_to(boxed.root / "link")
    (boxed.root / "locked").chmod(0)
    boxed.scenario["task"]["network"] = "host"
    boxed.agent("cat /etc/resolv.conf > seen")
    boxed.save()
    # As a user without root's right to enter every folder.
    user = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--bind",
        etc,
        "/etc",
        "--unshare-user",
        "--unshare-net",
        "--uid",
        "1",
    ]
    need(not subprocess.run([*user, *user[:4], "true"]).returncode, "bwrap cannot be nested here")
    env = boxed.env | {"PATH": f"{boxed.root}/locked/bin:/usr/bin:/bin"}
    done = subprocess.run([*user, sys.executable, "-m", "trysquare", "run"], cwd=boxed.folder, env=env)
    (boxed.root / "locked").chmod(0o700)
    assert done.returncode == 0
    assert "+nameserver 127.0.0.9" in (boxed.run_folder(boxed.row()) / "diff.patch").read_text()


def unreadable(folder, names):
    return [name for name in names if not os.access(f"{folder}/{name}", os.R_OK)]
