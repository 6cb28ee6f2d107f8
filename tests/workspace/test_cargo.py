import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import commit, write
from tests.workspace.crate import furnish
from trysquare.workspace import cargo

slow = pytest.mark.slow


def log(lab, row, name="stdout"):
    return (lab.run_folder(row) / f"session/{name}.log").read_text()


@pytest.mark.parametrize(
    ("address", "folder"),
    [
        ("https://token@host/org/app.git", "org/app"),
        ("git@host:org/app.git", "org/app"),
        ("https://me:token@host/app/", "host/app"),
        ("/home/me/code/app", "code/app"),
        ("/home/me/code/app/.git", "code/app"),
        ("file:///a/../app", "---a8ca4457/app"),
        ("/app", "local/app"),
    ],
)
def test_the_default_cache_is_named_after_the_address(address, folder):
    assert cargo.owner_and_repo(address) == Path(folder)


def test_a_repository_without_cargo_gets_no_build_variables(lab):
    lab.one_cell()
    lab.agent("env")
    lab("run")
    assert "CARGO" not in log(lab, lab.row())
    assert not list((lab.root / "home").iterdir())


@slow
def test_each_run_and_each_scoring_builds_its_own_code_on_the_warm_cache(either):
    lab = either
    furnish(lab)
    write(lab.root, {"home/.trusty-tools/trysquare/config.yaml": "build: {build_jobs: 3}"})
    # One tree serves them all in turn: an idle run comes after an edit, and must not get its binary.
    lab.scenario["protocol"]["concurrency"] = 1
    lab.scenario["variants"]["idle"] = {"prompt": "grep -Rs cargo-secret ."}
    lab("run")
    for cell, number in (("base", 101), ("two", 102), ("idle", 100)):
        row = lab.row(cell)
        assert (log(lab, row).split()[0], row["metrics"]["prints"]) == (str(number), number)
        assert row["metrics"]["touched"] == ([] if cell == "idle" else ["src/n.rs"])
        assert "Compiling heavy" not in log(lab, row, "stderr")
    recorded = json.loads((lab.run_folder(row) / "configuration.json").read_text())["conditions"]["build"]
    assert {"CARGO_TARGET_DIR=/workspace/.git/cargo/target", "CARGO_BUILD_JOBS=3"} <= set(recorded)


@slow
def test_a_file_that_became_a_link_to_an_older_one_is_built_again_when_scored(boxed):
    furnish(boxed)
    boxed.scenario["variants"] = {"base": {"prompt": "ln -sf other.rs src/n.rs"}}
    boxed("run")
    assert boxed.row()["metrics"]["prints"] == 109


@slow
def test_the_cache_outlives_the_workdir_and_serves_only_its_own_commit(boxed):
    lab = boxed
    furnish(lab)
    lab.scenario["variants"].pop("two")
    lab("run")
    shutil.rmtree(lab.workdir)
    lab("run", "-o", "again")
    assert (lab.root / "setup.log").read_text().count("Compiling heavy") == 1
    commit(lab.repo, {"src/n.rs": "5\n"}, tag="v2")
    lab.scenario["task"]["etalon"] = "v2"
    lab("run", "-o", "later")
    assert (lab.root / "setup.log").read_text().count("Compiling heavy") == 2
    assert len(list((lab.root / f"home/.trusty-tools/cargo-target/{lab.root.name}/repo").iterdir())) == 2


@slow
def test_runs_side_by_side_each_have_their_own_sccache(boxed):
    lab = boxed
    found = shutil.which("sccache") and subprocess.check_output(["sccache", "--version"], text=True)
    if cargo.sccache_problem(found or ""):
        # Not among the required tools: Debian's is too old.
        pytest.skip("sccache 0.10 or later is not installed")
    furnish(lab)
    lab.config["build"] = {"sccache": True}
    lab.agent('eval "$(cat)"; cargo run --offline; sccache --show-stats; sleep 1')
    lab("run")
    assert [log(lab, row).split()[0] for row in lab.rows()] == ["101", "102"]
    assert all("/workspace/.git/cargo/sccache" in log(lab, row) for row in lab.rows())
    assert [row["metrics"]["prints"] for row in lab.rows()] == [101, 102]
    assert "RUSTC_WRAPPER=sccache" in (lab.run_folder(lab.row()) / "configuration.json").read_text()
