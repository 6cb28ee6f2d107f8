"""`[task] install` runs once for a set of manifests, and what it makes reaches every run and no patch."""

import json
import secrets
import shutil
import sys
from pathlib import Path

import pytest

from tests.cluster.test_cluster import machines  # noqa: F401
from tests.sandbox.engine import contained, engine  # noqa: F401
from tests.support import alive, commit, git, wait_for, write
from trysquare.workspace import install
from trysquare.workspace.install import Install, kept_in

pytestmark = pytest.mark.slow
# It installs each package that requirements.txt names from a folder that only the user can read.
INSTALL = """#!/bin/sh
set -e
(echo "saw $(find . -type f | sort | xargs)" >> {root}/installs) 2>/dev/null || true
mkdir -p deps .venv/bin
printf '#!/bin/sh\\ncat %s/deps/$1\\n' "$PWD" > .venv/bin/show; chmod +x .venv/bin/show
while read name; do
    case $name in built-in*) echo $name > deps/$name;; *) cp {root}/registry/$name deps/;; esac
done < requirements.txt
"""


def installing(lab, tag="v1"):
    write(lab.root, {f"registry/{name}": f"{name} works\n" for name in ("first", "second")})
    commit(lab.repo, {"requirements.txt": "first\n"}, tag=tag)
    lab.write({"install.sh": INSTALL.format(root=lab.root)})
    lab.scenario["task"] |= {"install": "./install.sh", "test_command": "show first"}
    lab.scenario["validation"] = [{"mode": "checks", "metrics": ["tests", "touched"]}]
    lab.scenario["verdict"]["criterion"] = "tests"
    return lab


def installs(lab):
    return (lab.root / "installs").read_text().splitlines()


def reason(lab, metric="tests"):
    return json.loads((lab.run_folder(lab.row()) / "validation/checks.json").read_text())["reasons"][metric]


def test_one_install_serves_every_task_cell_command_and_matrix(either):
    lab = installing(either)
    etalons = [commit(lab.repo, {"a.txt": f"{number}\n"}) for number in range(3)]
    lab.scenario["tasks"] = [{"id": f"t{n}", "etalon": etalon} for n, etalon in enumerate(etalons)]
    lab.scenario["task"] |= {"setup": "sh -c 'cp a.txt deps/built; show first > made'"}
    lab.scenario["task"]["test_command"] = (
        "sh -c 'cmp a.txt deps/built && test ! -e deps/litter && show first'"
    )
    lab.scenario["variants"]["rule"]["setup"] = "touch deps/by-the-cell"
    lab.scenario["protocol"]["repetitions"] = 2
    lab.agent(
        "ls deps | xargs > listed; cat made a.txt >> listed; git status -s >> listed; touch deps/litter"
    )
    lab("run")
    assert len(lab.rows()) == 12
    for row in lab.rows():
        assert row["metrics"] == {"tests": True, "touched": ["listed"]}
        listed = "built by-the-cell first" if row["cell"] == "rule" else "built first"
        expected = f"+{listed}\n+first works\n+{row['task'][1]}\n+?? listed\n+?? made\n"
        assert (lab.run_folder(row) / "diff.patch").read_text().endswith(expected)
    lab("run", "-o", "another")
    lab("tasks", "check", code=1)
    assert installs(lab) == ["saw ./requirements.txt"]


def test_other_manifests_or_another_command_install_again(lab):
    installing(lab).one_cell()
    lab.agent("touch made")
    lab("run")
    commit(lab.repo, {"requirements.txt": "first\nsecond\n"}, tag="v2")
    shutil.rmtree(lab.folder / "out")
    lab.scenario["task"] |= {"etalon": "v2", "test_command": "show second"}
    lab("run", "--overwrite")
    assert lab.row()["metrics"]["tests"] is True
    lab.scenario["task"]["install"] = ["./install.sh", "true"]
    assert "install" in lab("run", code=1)
    lab("run", "--overwrite")
    lab.scenario["task"]["install_files"] = ["*.txt"]
    lab("run", "--overwrite")
    assert installs(lab) == [*["saw ./requirements.txt"] * 3, "saw ./a.txt ./requirements.txt ./src/b.txt"]


def test_an_upgraded_language_installs_again(lab):
    installing(lab).one_cell()
    lab.env["PATH"] = f"{lab.root}/bin:/usr/bin:/bin"
    for version in ("3.12", "3.12", "3.13"):
        write(lab.root, {"bin/python3": f"#!/bin/sh\necho Python {version}\n"})
        lab("run", "--overwrite")
    assert len(installs(lab)) == 2


def test_a_failed_install_launches_nothing_and_is_not_kept(lab):
    installing(lab)
    (lab.root / "registry/first").rename(lab.root / "first")
    assert "install exited 1" in lab("run", code=1)
    assert lab.launches == 0
    (lab.root / "first").rename(lab.root / "registry/first")
    lab("run")
    assert [row["metrics"]["tests"] for row in lab.rows()] == [True, True]


def test_a_run_that_adds_a_dependency_is_scored_with_it(either):
    lab = installing(either)
    lab.one_cell()
    write(lab.repo, {"requirements.txt": "built-in-one\n"})
    commit(lab.repo, {}, tag="v1")
    lab.scenario["task"] |= {
        "test_command": "sh -c 'show built-in-two && show own'",
        "setup": "touch deps/own",
    }
    lab.agent("echo built-in-two >> requirements.txt")
    lab("run")
    assert lab.row()["metrics"]["tests"] is True


def test_a_runs_manifest_is_installed_in_the_sandbox_and_the_solutions_stands_in(boxed):
    lab = installing(boxed)
    lab.one_cell()
    lab.scenario["task"]["test_command"] = "show second"
    lab.agent("printf 'second\\nfirst\\n' > requirements.txt")
    lab("run")
    assert lab.row()["metrics"]["tests"] is False
    assert "could not be installed" in reason(lab)
    assert len(installs(lab)) == 1
    write(lab.repo, {"requirements.txt": "first\nsecond\n"})
    lab.write({"solution.patch": git(lab.repo, "diff") + "\n"})
    lab.scenario["task"]["solution"] = "solution.patch"
    lab.doit("-a", "render")
    assert lab.row()["metrics"]["tests"] is True
    assert len(installs(lab)) == 2


def test_source_folders_can_be_renamed_and_installed_ones_removed(either):
    lab = installing(either)
    lab.one_cell()
    lab.agent("git mv src moved && rm -rf deps .venv && touch done")
    lab("run")
    assert lab.row()["metrics"] == {"tests": True, "touched": ["done", "moved/b.txt", "src/b.txt"]}


def test_a_script_validator_its_probes_and_a_replay_see_the_installed_files(either):
    lab = installing(either)
    lab.one_cell()
    body = """
probed = run.probe(["sh", "-c", 'echo "{\\\\"said\\\\": \\\\"$(cat deps/first)\\\\"}"'])["said"]
return {"seen": [(run.repo / "deps/first").read_text().strip(), probed], "again": run.tests()}
"""
    lab.validator(body, ["seen", "again"])
    lab("run")
    assert lab.row()["metrics"]["seen"] == ["first works"] * 2
    assert lab.row()["metrics"]["again"] is True
    replayed = Path(lab("replay", lab.archive).split()[-1])
    assert (replayed / "deps/first").read_text() == "first works\n"


def test_a_virtual_environment_works_on_an_interpreter_in_the_users_home(either):
    lab = installing(either)
    lab.one_cell()
    python = lab.root / "home/pythons/one/bin/python3"
    write(python.parent, {"python3": f'#!/bin/sh\nexec {sys.executable} "$@"\n'})
    script = f"mkdir -p .venv/bin; touch .venv/pyvenv.cfg; ln -s {python} .venv/bin/python"
    lab.scenario["task"] |= {"install": f"sh -c '{script}'", "test_command": ".venv/bin/python -c pass"}
    lab("run")
    assert lab.row()["metrics"]["tests"] is True


def test_an_installed_program_is_not_taken_for_the_agent(either):
    lab = installing(either)
    lab.one_cell()
    lab.scenario["task"]["install"] = ["./install.sh", "cp /bin/false .venv/bin/touch"]
    lab.scenario["agent"] |= {"command": "touch made", "usage": False}
    lab("run")
    assert lab.row()["metrics"]["touched"] == ["made"]


def test_an_install_that_lost_a_file_is_made_again(either):
    lab = installing(either)
    lab("run")
    next(lab.workdir.glob("installs/*/tree/deps/first")).unlink()
    lab.doit("-a", "render")
    assert [row["metrics"]["tests"] for row in lab.rows()] == [True, True]
    assert len(installs(lab)) == 2


def test_an_install_that_is_cleaned_away_during_a_run_gives_no_result(lab):
    installing(lab).one_cell()
    lab.agent(f"test -e {lab.root}/once || rm -rf {lab.workdir}/installs; touch {lab.root}/once made")
    lab("run")
    assert (lab.launches, len(installs(lab)), lab.row()["metrics"]["tests"]) == (2, 2, True)


def test_a_credential_that_install_wrote_stays_out_of_the_archive(lab):
    installing(lab).one_cell()
    lab.env["REGISTRY_TOKEN"] = secret = "tok-8f3a1c9d7e5b2a40"
    lab.scenario["task"]["install"] = ["./install.sh", "sh -c 'echo $REGISTRY_TOKEN > deps/rc'"]
    lab.agent("cat deps/rc | tee copied")
    lab("run")
    assert lab.row()["metrics"]["touched"] == ["copied"]
    assert not [
        path for path in lab.archive.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()
    ]


def test_the_cache_can_be_seen_and_cleared(lab):
    installing(lab).one_cell()
    lab("run")
    assert "demo at" in (listing := lab("cache"))
    assert "1 install, 0.00 GB of at most 10 GB" in listing
    assert "0 installs" in lab("cache", "--clear")
    assert not list(lab.workdir.glob("installs/*/tree"))
    lab.doit("-a", "render")
    assert (lab.row()["metrics"]["tests"], len(installs(lab)), lab.launches) == (True, 2, 1)


def test_a_full_cache_loses_its_oldest_install_that_is_not_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(install, "CACHE_SIZE", 350_000)

    def opened(name):
        return Install(tmp_path / name, name, {}, lambda tree: write(tree, {"file": "x" * 100_000}))

    in_use = opened("oldest")
    for name in ("used again", "old", "used again", "new"):
        opened(name).close()
    assert {kept.label for kept in kept_in(tmp_path)} == {"oldest", "used again", "new"}
    in_use.check()
    in_use.close()


def test_install_files_need_an_install(lab):
    lab.scenario["task"]["install_files"] = ["deps.txt"]
    assert "no `install`" in lab("validate", code=1)
    lab.scenario["task"]["install"] = "no-such-installer now"
    assert not shutil.which("no-such-installer")
    assert "no-such-installer" in lab("run", code=1)


def installing_offline(lab):
    installing(lab).one_cell()
    commit(lab.repo, {"requirements.txt": "built-in\n"}, tag="v1")
    lab.scenario["task"] |= {"setup": "sh -c 'show built-in > deps/again'", "test_command": "show again"}
    lab.agent("show again > said; rm -r deps")
    lab("run")
    assert lab.row()["metrics"] == {"tests": True, "touched": ["said"]}
    assert (lab.run_folder(lab.row()) / "diff.patch").read_text().endswith("+built-in\n")


def test_an_install_works_in_a_container(contained):  # noqa: F811
    installing_offline(contained)


def test_a_clusters_worker_makes_its_own_install(lab, machines):  # noqa: F811
    machines.add("one", isolation={"backend": "bwrap"})
    installing_offline(lab)
    assert list(machines.root.glob("one/**/installs/*/install.json"))
    assert not (lab.workdir / "installs").exists()


def test_a_run_that_a_killed_launch_left_is_recorded_without_its_installed_files(either):
    lab = installing(either)
    lab.one_cell()
    marker = secrets.token_hex(6)
    report = '{"usage": {"input": 1, "output": 1}, "response": "done"}'
    lab.agent(
        f"show first > said; echo more >> deps/first; echo '{report}'; sh -c 'sleep 60; : {marker}'", ""
    )
    launch = lab.start("run")
    wait_for(lambda: alive(marker))
    launch.kill()
    launch.communicate()
    lab("run")
    assert lab.row()["metrics"] == {"tests": True, "touched": ["said"]}
    assert lab.row()["attempts"] == 1
