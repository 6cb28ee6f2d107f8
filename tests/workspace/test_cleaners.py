"""A cleaner of temporary files may strike during a launch. What it removed never becomes a result."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import wait_for
from trysquare.errors import DamagedTree

pytestmark = pytest.mark.slow

CLEANERS = ["rm -rf {}", "find {} -type f -delete", "find {} -mindepth 2 -delete"]


def sh(script):
    subprocess.run(script, shell=True, check=True)


@pytest.mark.parametrize("cleaner", [*CLEANERS, "rm {}/*/tree/src/b.txt", "rm {}/*/tree/.git/HEAD"])
def test_an_idle_tree_that_is_damaged_is_not_lent(workdir, cleaner):
    template = workdir.template()
    for _ in range(3):
        with workdir.trees.lend(template) as tree:
            assert (tree.path / "src/b.txt").exists() and (tree.path / ".git/HEAD").exists()
            assert workdir.changes(tree) == []
        sh(cleaner.format(workdir.folder / "copies"))


def test_a_sound_tree_is_lent_again(workdir):
    template, lent = workdir.template(), set()
    for script in ("rm -r src", "rm -r .git; touch new", "true"):
        with workdir.trees.lend(template) as tree:
            lent.add(tree.path)
            sh(f"cd {tree.path}; {script}")
    assert len(lent) == 1


@pytest.mark.parametrize("cleaner", CLEANERS)
@pytest.mark.parametrize("then", ["capture", "score", "fail"])
def test_a_tree_that_is_damaged_in_use_gives_nothing(workdir, cleaner, then):
    with pytest.raises(DamagedTree), workdir.trees.lend(workdir.template()) as tree:
        sh(cleaner.format(workdir.folder / "copies"))
        if then == "capture":
            pytest.fail(f"The patch has {workdir.changes(tree)}.")
        if then == "fail":
            (tree.path / "a.txt").read_text()
    assert not tree.path.parent.exists()


@pytest.mark.parametrize(
    "cleaner", ["find {}/copies -type f -mtime +9 -delete", "find {} -name old.txt -delete"]
)
def test_a_cleaner_that_picks_one_file_is_not_taken_for_the_agent(workdir, cleaner):
    template = workdir.template(lambda tree: sh(f"touch -t 200101010000 {tree}/old.txt"))
    with pytest.raises(DamagedTree), workdir.trees.lend(template):
        sh(cleaner.format(workdir.folder))


@pytest.mark.parametrize("script", ["find . -type f -delete", "find . -mindepth 1 -delete", 'rm -rf "$PWD"'])
def test_an_agent_that_deletes_every_file_has_done_so(workdir, script):
    template = workdir.template()
    for _ in range(2):
        with workdir.trees.lend(template) as tree:
            sh(f"cd {tree.path}; {script}")
            assert workdir.changes(tree) == [".gitignore", "a.txt", "src/b.txt"]


@pytest.mark.parametrize("where", ["copies", "templates"])
def test_damage_after_the_patch_is_taken_costs_nothing(workdir, where):
    with workdir.trees.lend(workdir.template()) as tree:
        (tree.path / "a.txt").write_text("edit\n")
        assert workdir.changes(tree) == ["a.txt"]
        shutil.rmtree(workdir.folder / where)
    assert not tree.path.exists()


def test_a_score_stands_when_only_the_reset_lacks_a_file(workdir):
    template = workdir.template()
    with workdir.trees.lend(template) as tree:
        (tree.path / "a.txt").write_text("edit\n")
        (template.tree / "a.txt").unlink()
    assert not tree.path.exists()


@pytest.mark.parametrize("name", ["a.txt", ".gitignore"])
def test_a_patch_is_not_taken_against_a_file_that_the_template_lost(workdir, name):
    template = workdir.template()
    with pytest.raises(DamagedTree), workdir.trees.lend(template) as tree:
        sh(f"cd {tree.path}; echo edit >> a.txt; touch debug.log; rm {template.tree / name}")
        workdir.changes(tree)


def test_a_damaged_template_is_built_again_without_harm_to_the_runs_under_way(workdir):
    old = workdir.template(lambda tree: sh(f"date +%N > {tree}/stamp"))
    with workdir.trees.lend(old) as running:
        (old.tree / "src/b.txt").unlink()
        with pytest.raises(DamagedTree), workdir.trees.lend(old):
            pytest.fail("A tree of a damaged template was lent.")
        new = workdir.template(lambda tree: sh(f"date +%N > {tree}/stamp"))
        with workdir.trees.lend(new) as tree:
            assert (tree.path / "src/b.txt").read_text() == "two\n"
        sh(f"cd {running.path}; echo edit >> a.txt; touch stamp")
        assert workdir.changes(running) == ["a.txt"]
    assert workdir.template().tree == new.tree


def test_a_new_link_to_a_templates_file_is_no_damage_but_an_edit_is(workdir):
    template = workdir.template()
    os.link(template.tree / "a.txt", workdir.folder / "cached")
    assert template.file("a.txt").content.read_text() == "one\n"
    sh(f"sleep 0.05; echo edit >> {template.tree}/a.txt")
    with pytest.raises(DamagedTree):
        template.file("a.txt")


def test_what_a_cleaner_removes_during_setup_is_not_kept_as_its_work(workdir):
    with pytest.raises(DamagedTree):
        workdir.template(lambda _: sh(f"find {workdir.folder}/templates -type f -delete"))
    assert workdir.template().file("a.txt")


@pytest.mark.parametrize("cleaner", [*CLEANERS, "find {} -name '*.pack' -delete"])
def test_a_damaged_clone_is_fetched_again(workdir, cleaner):
    sh(cleaner.format(workdir.folder / "sources"))
    with workdir.trees.lend(workdir.template()) as tree:
        sh(f"cd {tree.path}; touch new debug.log")
        sh(cleaner.format(workdir.folder / "sources"))
        assert workdir.changes(tree) == ["new"]


@pytest.fixture
def scored(lab):
    lab.one_cell()
    lab.scenario["protocol"] |= {"repetitions": 3, "concurrency": 1}
    lab.scenario["task"]["test_command"] = "sh -c 'grep -q edit a.txt && test -f src/b.txt'"
    lab.scenario["validation"][0]["metrics"].append("tests")
    return lab


def folders_of(what, workdir):
    """Find trees and templates by what they hold. A cleaner of the sources takes the templates too."""
    holders = [(Path(folder), files) for folder, inner, files in os.walk(workdir) if "tree" in inner]
    found = [folder for folder, files in holders if ("marker" if what == "trees" else "seal") in files]
    assert found
    return found + [workdir / "sources"] * (what == "sources")


@pytest.mark.parametrize("how", CLEANERS[:2])
@pytest.mark.parametrize("what", ["trees", "templates", "sources"])
@pytest.mark.parametrize("during", ["agent", "test"])
def test_a_launch_that_a_cleaner_strikes_reports_only_true_results(scored, during, what, how):
    lab = scored
    pause = f"if mkdir {lab.root}/paused; then while ! test -e {lab.root}/cleaned; do sleep 0.02; done; fi"
    if during == "agent":
        lab.agent(f"echo edit >> a.txt; {pause}")
    else:
        lab.scenario["task"]["prepare"] = f"sh -c '{pause}'"
    launch = lab.start("run")
    try:
        wait_for((lab.root / "paused").exists)
        # Other runs go on meanwhile, so the cleaner may stumble over their files.
        folders = " ".join(map(str, folders_of(what, lab.workdir)))
        subprocess.run(how.format(folders), shell=True, capture_output=True)
    finally:
        (lab.root / "cleaned").touch()
        output = launch.communicate(timeout=120)[0]
    assert launch.returncode == 0, output
    assert [row["metrics"] for row in lab.rows()] == [
        {"delivered": True, "touched": ["a.txt"], "tests": True}
    ] * 3


def test_an_agent_and_a_test_that_delete_every_file_give_their_true_results(either):
    lab = either
    lab.scenario["task"]["test_command"] = "sh -c 'test -f a.txt && find . -mindepth 1 -delete'"
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab.agent("test -f AGENTS.md || find . -mindepth 1 -delete")
    lab("run")
    assert [row["metrics"] for row in lab.rows()] == [
        {"delivered": True, "touched": ["a.txt", "src/b.txt"], "tests": False},
        {"delivered": False, "touched": [], "tests": True},
    ]
