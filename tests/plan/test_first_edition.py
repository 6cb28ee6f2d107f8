"""Runs that the first release set up stay as they were, and are never mixed with runs set up otherwise."""

import shutil

import pytest

from tests.support import commit

pytestmark = pytest.mark.slow

AS_THE_FIRST_RELEASE = """import runpy, trysquare.spec.cells
trysquare.spec.cells.EDITION = 1
runpy.run_module("trysquare", run_name="__main__")
"""


@pytest.fixture
def old(lab):
    """The first release left the nested rules in the cell `none`, and the agent edits them."""
    commit(lab.repo, {"AGENTS.md": "Top\n", "src/AGENTS.md": "Nested\n"}, tag="v1")
    lab.write({"first_release.py": AS_THE_FIRST_RELEASE})
    lab.scenario["variants"] = {"base": {}, "more": {"context_append": "More"}, "none": {"context": False}}
    lab.scenario["task"]["test_command"] = (
        "sh -c 'grep -q Nested src/AGENTS.md && grep -q edit src/AGENTS.md'"
    )
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab.agent("echo edit >> src/AGENTS.md")
    return lab


def test_a_finished_archive_stays_finished_and_its_patches_apply(old):
    old("run", module="first_release")
    shutil.rmtree(old.workdir)
    assert "CHANGED" not in old("run") + old("status") + old("replay", old.archive, "--rescore")
    assert [row["metrics"]["tests"] for row in old.rows()] == [True] * 3
    assert old.launches == 3
    assert "has 2 runs that --extend would copy" in old("run", "--repetitions", 2, "--dry-run")


def test_an_unfinished_archive_says_changed_for_the_cells_that_now_get_something_else(old):
    old("run", "--only", "more", "--only", "none", module="first_release", code=1)
    for output in (old("run", code=1), old("status")):
        assert "CHANGED: cell 'none': what this release" in output and "cell 'more'" not in output
    assert old.launches == 2
    old("run", "--overwrite", "none")
    assert [row["metrics"]["tests"] for row in old.rows()] == [True, True, False]
