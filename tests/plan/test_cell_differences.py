import json

import pytest

from tests.agents.dialects import AGENTS, CLIS, skill
from tests.support import commit, git


def use(lab, cli):
    lab.scenario["agent"] = AGENTS[cli] | {"thinking": "high"}


def suite(lab, **etalons):
    lab.scenario["tasks"] = [{"id": name, "etalon": etalon} for name, etalon in etalons.items()]


@pytest.mark.parametrize("cli", CLIS)
def test_with_and_without_rules_is_refused_on_an_etalon_that_has_none(lab, cli):
    commit(lab.repo, {"AGENTS.md": "A later rule\n"})
    use(lab, cli)
    lab.scenario["variants"]["rule"] = {"context": False}
    output = lab("run", code=1)
    assert "'base' and 'rule' would give the agent the same" in output and "agent_files = { ref" in output
    assert not (lab.folder / "out").exists()


def test_equal_cells_of_a_url_are_refused_once_it_is_cloned(lab):
    commit(lab.repo, {"a.txt": "moved on"})
    lab.config["repos"]["demo"] = lab.repo.as_uri()
    lab.scenario["variants"]["rule"] = {"agent_files": {"ref": "main"}}
    assert "would give the agent the same" in lab("run", code=1)
    assert lab.launches == 0
    commit(lab.repo, {"AGENTS.md": "A rule\n"})
    lab.agent("test -f AGENTS.md && echo edit >> a.txt")
    lab("run")
    assert [row["metrics"]["delivered"] for row in lab.rows()] == [False, True]


def test_a_brick_that_repeats_the_tracked_skill_is_refused_unless_it_is_a_control(lab):
    commit(lab.repo, {".claude/skills/tidy/SKILL.md": skill("tidy")}, tag="v1")
    use(lab, "claude")
    lab.scenario["harness"] = {"skills": {"paths": ["../repo/.claude/skills"]}}
    lab.scenario["variants"]["rule"] = {"harness": ["skills"]}
    assert "would give the agent the same" in lab("validate", code=1)
    lab.scenario["variants"]["rule"]["control"] = True
    assert "'rule' from 'base': in nothing" in lab("validate")


def test_the_plan_and_the_report_name_the_tasks_on_which_cells_are_equal(lab):
    commit(lab.repo, {"AGENTS.md": "A rule\n"}, tag="v2")
    suite(lab, early="v1", late="v2")
    lab.scenario["variants"]["rule"] = {"context": False}
    assert "! EQUAL: 'base' and 'rule' give the agent the same on 1 of 2 tasks: 'early'." in lab("run")
    assert "“rule” and “base” gave the agent the same on 1 of 2 tasks: “early”." in lab.read("synthesis.md")


def test_the_plan_shows_the_files_lines_and_tokens_that_differ(lab):
    commit(lab.repo, {".agents/skills/s/SKILL.md": "kept\nold\n", "AGENTS.md": "gone\n"}, tag="v1")
    git(lab.repo, "rm", "-q", "AGENTS.md")
    commit(lab.repo, {".agents/skills/s/SKILL.md": "kept\nnew\n", "src/AGENTS.md": "word " * 81})
    lab.scenario["variants"]["rule"] = {"agent_files": {"ref": "main"}, "model": "other"}
    assert (
        "  differs    'rule' from 'base': model; 3 files, +2 -2 lines, about +100 tokens\n"
        "             removed AGENTS.md (+0 -1)\n"
        "             edited  skill s/SKILL.md (+1 -1)\n"
        "             added   src/AGENTS.md (+1 -0)\n"
    ) in lab("run", "--dry-run")


def test_a_name_of_the_solution_that_only_one_cell_is_told_is_flagged(lab):
    commit(lab.repo, {"old.py": "def known_name(): pass\n"}, tag="v1")
    commit(lab.repo, {"fix.py": "def split_evenly(asked_for):\n    return known_name()  # Always round.\n"})
    lab.write({"fix.patch": git(lab.repo, "diff", "v1") + "\n"})
    commit(lab.repo, {"AGENTS.md": "Always use split_evenly, asked_for and known_name.\n"})
    lab.scenario["task"] |= {"solution": "fix.patch", "prompt": "Add asked_for"}
    lab.scenario["variants"]["rule"] = {"agent_files": {"ref": "main"}}
    assert "introduces split_evenly, which only the agent files of 'rule' mention" in lab("validate")
    lab.scenario["variants"]["base"] = {"context": "Use split_evenly"}
    assert "GIVEN AWAY" not in lab("validate")


def hooks(command):
    return {".claude/settings.json": json.dumps({"hooks": {"Stop": [{"hooks": [{"command": command}]}]}})}


@pytest.mark.parametrize(
    ("files", "message", "code"),
    [
        (hooks('"$CLAUDE_PROJECT_DIR"/tools/h.sh'), "a Stop hook of .claude/settings.json cannot start", 1),
        (hooks("sh tools/h.sh"), "the tree has no tools/h.sh. Bring it with `also`", 1),
        (hooks("./.claude/hooks/h") | {".claude/hooks/h": "true"}, "is not executable", 1),
        (hooks("./.claude/hooks/h") | {".claude/hooks/h": "#!/usr/bin/env gone\n"}, "no program gone", 0),
        (hooks("./tools/h.sh || true"), "! In the cell 'rule', a Stop hook", 0),
        ({".mcp.json": '{"mcpServers": {"d": {"command": "not-installed"}}}'}, "no program not-installed", 0),
        ({".mcp.json": '{"mcpServers": {"d": {"command": "sh", "args": ["d.sh"]}}}'}, "MCP server d of", 1),
        ({".mcp.json": "{"}, ".mcp.json does not parse", 1),
    ],
)
def test_a_hook_or_a_server_that_cannot_start_is_flagged(lab, files, message, code):
    commit(lab.repo, files | {"tools/h.sh": "#!/bin/sh\n"})
    use(lab, "claude")
    lab.scenario["variants"]["rule"] = {"agent_files": {"ref": "main"}}
    assert message in lab("validate", code=code)


def test_an_extension_that_is_pinned_to_a_branch_is_refused(lab):
    use(lab, "pi")
    lab.config["harness"] = {"kits": "../repo"}
    lab.scenario["harness"] = {"kit": {"repo": "kits", "tag": "main"}}
    lab.scenario["variants"]["rule"] = {"harness": ["kit"]}
    assert "the extension kits@main is not pinned" in lab("validate", code=1)


@pytest.mark.parametrize(("tag", "code"), [("main", 1), ("v1", 0)])
def test_validate_asks_an_extensions_url_whether_it_is_pinned(lab, tag, code):
    lab.scenario["agent"] = {"cli": "pi", "provider": "scripted", "model": "m", "thinking": "off"}
    lab.config["harness"] = {"kit": f"file://{lab.repo}"}
    lab.scenario["harness"] = {"kit": {"repo": "kit", "tag": tag, "load": "a.js"}}
    lab.scenario["variants"]["rule"] = {"harness": ["kit"]}
    assert ("is not pinned" in lab("validate", code=code)) == bool(code)
