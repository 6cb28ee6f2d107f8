"""What a cell's keys make of the agent files of a real repository."""

import json

import pytest

from tests.agents.dialects import AGENTS, skill
from tests.support import commit, git, write
from trysquare.agents.files.cell_setup import CellSetup
from trysquare.errors import Refusal
from trysquare.plan.preconditions import local_commits
from trysquare.workspace.listing import Listing, text
from trysquare.workspace.repository import Repository


def tree_of(lab, cli="claude", **cell):
    """The text of each file that the cell's agent finds, less the two that every lab has."""
    lab.scenario["agent"] = AGENTS[cli] | {"thinking": "high"}
    lab.scenario["variants"] = {"base": cell}
    experiment = lab.load()
    local_commits(experiment, experiment.tasks.values(), {})
    etalon = Listing.of_commit(Repository(lab.repo, "demo"), "v1")
    tree = CellSetup(experiment.cells["base"].inputs[""], experiment.contents, etalon).tree
    found = {name: tree.file(name) for name in tree.listing.modes.keys() - {"a.txt", "src/b.txt"}}
    return {name: text(file) if file else "a link" for name, file in found.items()}


def seen(lab, cell):
    return (lab.run_folder(lab.row(cell)) / "session/stdout.log").read_text().partition('{"usage"')[0]


def test_a_ref_brings_its_agent_files_and_the_documents_they_import_and_nothing_else(lab):
    commit(lab.repo, {".claude/rules/old.md": "old", "docs/gone.md": "old", "package.json": "old"}, tag="v1")
    git(lab.repo, "rm", "-q", ".claude/rules/old.md", "docs/gone.md")
    rules = "See @docs/style.md, @docs/gone.md and @package.json, not `@docs/plan.md`."
    brought = {
        "CLAUDE.md": rules,
        "docs/style.md": "@deep/more.md",
        "docs/deep/more.md": "more",
        "bin/h": "h",
    }
    commit(lab.repo, brought | dict.fromkeys(["package.json", "docs/plan.md", ".claude/plans/p.md"], "new"))
    assert tree_of(lab, agent_files={"ref": "main", "also": ["bin/*"]}) == brought | {"package.json": "old"}


def test_removing_the_rules_keeps_a_document_that_they_import(lab):
    kept = {"README.md": "Read me", ".claude/skills/s/SKILL.md": "s", ".claude/skills/s/AGENTS.md": "its own"}
    commit(lab.repo, kept | {"CLAUDE.md": "@README.md", "src/AGENTS.md": "nested"}, tag="v1")
    assert tree_of(lab, context=False) == kept
    assert tree_of(lab, agent_files=False) == {"README.md": "Read me"}


def test_a_glob_of_opencodes_instructions_does_not_cross_folders(lab):
    settings = '{"$schema": "s", "instructions": ["*.md"]}'
    commit(lab.repo, {"opencode.json": settings, "TEAM.md": "team", "docs/plan.md": "plan"})
    assert tree_of(lab, "opencode", agent_files={"ref": "main"}).keys() == {"opencode.json", "TEAM.md"}


def test_appended_rules_go_where_they_turn_no_others_off(lab):
    commit(lab.repo, {"src/AGENTS.md": "nested"}, tag="v1")
    assert tree_of(lab, context_append="More") == {"src/AGENTS.md": "nested", "AGENTS.md": "More\n"}
    commit(lab.repo, {"AGENTS.override.md": "Mine"}, tag="v1")
    assert tree_of(lab, "codex", context_append="More")["AGENTS.override.md"] == "Mine\n\nMore\n"


def test_a_working_tree_gives_its_edits_and_an_ignored_file_only_when_named(lab):
    commit(lab.repo, {".gitignore": "*.local.md\n", "CLAUDE.md": "old", "src/CLAUDE.md": "deleted"})
    (lab.repo / "src/CLAUDE.md").unlink()
    edits = {"CLAUDE.md": "edited", ".claude/rules/new.md": "new"}
    write(lab.repo, edits | {"CLAUDE.local.md": "private"})
    assert tree_of(lab, agent_files={"path": "../repo"}) == edits
    assert "CLAUDE.local.md" in tree_of(lab, agent_files={"path": "../repo", "also": ["CLAUDE.local.md"]})


def test_files_behind_links_count_as_the_agent_sees_them(lab):
    (lab.repo / ".claude").mkdir()
    (lab.repo / ".claude/skills").symlink_to("../shared")
    (lab.repo / "CLAUDE.md").symlink_to("docs/rules.md")
    shared = {"shared/tidy/SKILL.md": skill("tidy"), "shared/other/SKILL.md": "other", "docs/rules.md": "old"}
    commit(lab.repo, shared, tag="v1")
    (lab.repo / "shared/whole").symlink_to("..")
    commit(lab.repo, {"shared/tidy/SKILL.md": "newer", "docs/rules.md": "new", "later.py": ""})
    other = {".claude/skills/other/SKILL.md": "other"}
    assert tree_of(lab, agent_files={"ref": "main"}) == shared | other | {
        ".claude/skills/tidy/SKILL.md": "newer",
        "CLAUDE.md": "new",
    }
    lab.write({"tidy/SKILL.md": skill("tidy")})
    lab.scenario["harness"] = {"skills": {"paths": ["tidy"]}}
    assert tree_of(lab, harness=["skills"]) == shared | other | {"CLAUDE.md": "old"}


def test_a_given_file_replaces_a_tracked_one_that_the_agent_loads(lab):
    commit(lab.repo, {".claude/settings.json": "{}"}, tag="v1")
    lab.write({"s.json": '{"a": 1}'})
    lab.scenario["harness"] = {"s": {"files": {".claude/settings.json": "s.json"}}}
    assert json.loads(tree_of(lab, harness=["s"])[".claude/settings.json"]) == {"a": 1}


def test_what_a_context_file_imports_is_written_out_once_and_is_an_input(lab):
    lab.write({"r/new.md": "New\n@sub/more.md\n@absent.md\n", "r/sub/more.md": "More, see @../new.md.\n"})
    whole = "New\nsub/more.md\n@absent.md\n\nContents of sub/more.md:\n\nMore, see ../new.md.\n"
    assert tree_of(lab, "pi", context="r/new.md") == {"AGENTS.md": whole}
    before = lab.load().cells
    lab.write({"r/sub/more.md": "Edited\n"})
    assert lab.load().cells != before


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (True, 'must be { ref = "BRANCH" }'),
        ("main", "must be .*a table"),
        ({}, "must be {"),
        ({"ref": "main", "path": "."}, "must be {"),
        ({"branch": "main"}, "has no key 'branch'"),
        ({"ref": "mian"}, "no branch, tag or commit 'mian'. Did you mean 'main'"),
        ({"ref": "--all"}, "Give a branch"),
        ({"path": "../gone"}, "is not a folder"),
        ({"path": "../repo"}, "CLAUDE.md is a link that leads out"),
        ({"ref": "main", "also": ["../x"]}, "from the top of the repository"),
        ({"ref": "main", "also": ["dcos/*"]}, "matches no file"),
    ],
)
def test_agent_files_that_could_not_work_are_refused(lab, value, message):
    (lab.repo / "CLAUDE.md").symlink_to(lab.folder / "agent.sh")
    with pytest.raises(Refusal, match=message):
        tree_of(lab, agent_files=value)


@pytest.mark.parametrize("history", [True, False])
def test_the_agent_finds_a_clean_tree_and_nothing_else_of_the_ref(lab, history):
    (lab.repo / ".agents").mkdir()
    (lab.repo / ".agents/skills").symlink_to("../src")
    commit(lab.repo, {"AGENTS.md": "OLD-RULE\n"}, tag="v1", message="The etalon")
    (lab.repo / ".agents/skills").unlink()
    commit(
        lab.repo, {"AGENTS.md": "NEW-RULE\n", ".agents/skills/s/SKILL.md": "SKILL\n", "fix.py": "SECRET\n"}
    )
    lab.scenario["task"] |= {"history": history, "test_command": "grep -q edit .agents/skills/s/SKILL.md"}
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab.scenario["variants"] = {"base": {"agent_files": {"ref": "main"}}}
    lab.agent(
        "git status -s; git stash -uq; git reset -q --hard; git clean -qfdx; git log -1 --format=%s\n"
        "cat AGENTS.md; echo edit >> .agents/skills/s/SKILL.md\n"
        "git cat-file --batch-all-objects --batch | grep -ao 'SECRET\\|OLD-RULE'"
    )
    lab("run")
    assert seen(lab, "base") == (
        "The etalon\nNEW-RULE\nOLD-RULE\n" if history else "Initial commit\nNEW-RULE\n"
    )
    assert lab.row()["metrics"] == {
        "delivered": True,
        "touched": [".agents/skills/s/SKILL.md"],
        "tests": True,
    }


def test_a_cells_setup_runs_after_the_tasks(lab):
    lab.scenario["task"]["setup"] = "sh -c 'echo task > made'"
    lab.scenario["variants"]["rule"] = {"setup": "sh -c 'echo cell >> made'"}
    lab.agent("cat made")
    lab("run")
    assert (seen(lab, "base"), seen(lab, "rule")) == ("task\n", "task\ncell\n")


@pytest.mark.slow
def test_a_branch_counts_by_its_agent_files_and_its_archive_outlives_it(lab):
    git(lab.repo, "switch", "-qc", "rules")
    commit(lab.repo, {"AGENTS.md": "A rule\n"})
    lab.scenario["variants"] = {
        name: {"agent_files": {"ref": ref}} for name, ref in [("base", "main"), ("new", "rules")]
    }
    lab("run")
    commit(lab.repo, {"a.txt": "moved on\n"})
    assert "0 runs to perform" in lab("run")
    git(lab.repo, "switch", "-q", "main")
    git(lab.repo, "merge", "-q", "rules")
    assert "CHANGED: cell 'base': agent_files" in lab("run", code=1)
    git(lab.repo, "reset", "-q", "--hard", "v1")
    git(lab.repo, "branch", "-D", "rules")
    assert "CHANGED" not in lab("run") + lab("replay", lab.archive, "--rescore") + lab("render")
    assert "no branch, tag or commit 'rules'" in lab("run", "--overwrite", "new", code=1)
    assert lab.launches == 2
