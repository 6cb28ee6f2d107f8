"""An edit through mmap leaves no change time on tmpfs. It is in the patch all the same, and then gone."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import need
from tests.workspace.conftest import Workdir

pytestmark = pytest.mark.slow

EDIT = "import mmap, os; m = mmap.mmap(os.open('a.txt', os.O_RDWR), 0); m[:3] = m[:3].upper()"


@pytest.fixture
def tmpfs():
    need(os.access("/dev/shm", os.W_OK), "there is no /dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def test_the_edit_is_seen_whatever_earlier_runs_read(lab, tmpfs):
    workdir = Workdir(lab, tmpfs)
    template, lent = workdir.template(), set()
    for edits in (False, True, True, False, False, True, False):
        with workdir.trees.lend(template) as tree:
            lent.add(tree.path)
            assert (tree.path / "a.txt").read_text() == "one\n"
            if edits:
                subprocess.run([sys.executable, "-c", EDIT], cwd=tree.path, check=True)
            assert workdir.changes(tree) == ["a.txt"] * edits
    assert len(lent) == 1


@pytest.mark.parametrize("who", ["agent", "test"])
def test_no_run_finds_the_edit_of_another(either, tmpfs, who):
    lab = either
    need(Path("/usr/bin/python3").exists(), "there is no python3 that the sandbox shows")
    edit = f'grep -q one a.txt && /usr/bin/python3 -c "{EDIT}"'
    lab.one_cell()
    lab.config["defaults"]["workdir"] = str(tmpfs)
    lab.scenario["protocol"] |= {"repetitions": 4, "concurrency": 1}
    lab.agent(edit if who == "agent" else "true")
    lab.scenario["task"]["test_command"] = (
        "grep -q ONE a.txt" if who == "agent" else shlex.join(["sh", "-c", edit])
    )
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab("run")
    expected = {"delivered": who == "agent", "touched": ["a.txt"] if who == "agent" else [], "tests": True}
    assert [row["metrics"] for row in lab.rows()] == [expected] * 4


def test_the_edit_is_seen_where_no_access_is_recorded_either(lab):
    lab.one_cell()
    lab.scenario["protocol"] |= {"repetitions": 3, "concurrency": 1}
    lab.agent(f'grep -q one a.txt && {sys.executable} -c "{EDIT}"')
    lab.save()
    lab.workdir.mkdir()
    mount = f"mount -t tmpfs -o noatime none {lab.workdir}"
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    need(
        shutil.which("unshare") and not subprocess.run([*private, mount], capture_output=True).returncode,
        "a tmpfs cannot be mounted here",
    )
    script = f"{mount} && {sys.executable} -m trysquare run"
    subprocess.run([*private, script], cwd=lab.folder, env=os.environ | lab.env, check=True)
    assert [row["metrics"]["touched"] for row in lab.rows()] == [["a.txt"]] * 3
