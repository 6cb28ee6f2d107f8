import pytest

from tests.agents.dialects import AGENTS
from tests.support import commit
from trysquare.agents import agent
from trysquare.agents.actions import Actions
from trysquare.archive.records import Event, Given, Offer, Transcript
from trysquare.errors import Refusal
from trysquare.plan.preconditions import check_files


def declare(lab, **tests):
    lab.scenario["validation"].append({"mode": "behaviour", "metrics": tests})


def actions(cli, *events):
    return Actions(Transcript(events=list(events)), agent(cli).tools)


def test_the_response_and_the_new_lines_can_be_the_criterion_and_an_edit_rescores(lab):
    commit(lab.repo, {"a.txt": "context\nremoved\n"}, tag="v1")
    lab.agent(
        "printf 'context\\n++ b/x.pyc\\nprint(1)\\n' > a.txt; echo cached > é.pyc\n"
        "test -f AGENTS.md && echo '# Why' > 'new file.py'"
    )
    wanted = {"prints": r"^print\(", "comment": "^# ", "old": "context|removed", "cache": "cached"}
    declare(lab, said={"response": "^done$"}, **{name: {"added": text} for name, text in wanted.items()})
    lab.scenario["verdict"]["criterion"] = "comment"
    lab("run")
    true = [[name for name in ("said", *wanted) if row["metrics"][name]] for row in lab.rows()]
    assert true == [["said", "prints"], ["said", "prints", "comment"]]
    assert lab.row()["reasons"]["comment"] == "added no line that matches ^# "
    lab.scenario["validation"][1]["metrics"]["said"] = {"response": "sorry"}
    lab("run")
    assert (lab.row()["metrics"]["said"], lab.launches) == (False, 2)


@pytest.mark.parametrize(
    ("command", "output", "read"),
    [
        ("/bin/bash -c \"sed -n '1,200p' docs/a.md\"", "", ["docs/a.md"]),
        ("cd docs && head -n 5 a.md 2>/dev/null | cat\ncat '/workspace/b c'", "", ["docs/a.md", "b c"]),
        ("cat a.md gone.md", "cat: gone.md: No such file or directory", ["a.md"]),
        ("cat > a.md <<'EOF'\ncat b.md\nit's\nEOF\ncat c.md", "", ["c.md"]),
        ("sed -i s/a/b/ a.md; ls b.md; echo cat c.md", "", []),
    ],
)
def test_a_file_that_the_shell_prints_was_read(command, output, read):
    call = Event("tool", output, "command_execution", {"command": command}, failed=True)
    assert actions("codex", call).reads == read


def test_a_skill_has_both_its_names_and_a_server_only_its_own_tools():
    calls = [Event("tool", name="read", arguments={"path": ".pi/skills/folder/SKILL.md"})]
    calls += [Event("tool", name="mcp__docs_v2__lookup")]
    given = Given("", (Offer("skill", "folder", "", "header"), Offer("skill", "other", "", "other")))
    did = Actions(Transcript(events=calls), agent("pi").tools, given)
    assert did.skills == {"folder", "header"}
    assert (did.used("MCP server", "docs-v2"), did.used("MCP server", "docs")) == (True, False)


def test_failed_loads_and_a_subagents_own_calls_do_not_count():
    did = actions(
        "claude",
        Event("tool", name="Skill", arguments={"skill": "absent"}, failed=True),
        Event("tool", name="Bash", arguments={"command": "pytest"}, failed=True),
        Event("tool", name="Bash", arguments={"command": "make"}, by_subagent=True),
    )
    assert (did.skills, did.commands) == (set(), ["pytest"])


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ({}, "exactly one test"),
        ({"skill": "a", "ran": "b"}, "exactly one test"),
        ({"skil": "a"}, "Did you mean 'skill'"),
        ({"added": "print("}, "no regular expression"),
        ({"added": "\bTODO"}, "use single quotes"),
        ({"ran": "pytest"}, "shows no tool calls"),
    ],
)
def test_a_test_that_could_not_work_is_refused(lab, test, message):
    declare(lab, it=test)
    with pytest.raises(Refusal, match=message):
        check_files(lab.load())


def test_a_skill_that_no_cell_has_is_pointed_out(lab):
    lab.scenario["agent"] = AGENTS["pi"] | {"thinking": "high"}
    declare(lab, fired={"skill": "bugfx"})
    assert "tests the skill 'bugfx', which no cell's files hold" in lab("validate")
