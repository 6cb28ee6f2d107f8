"""Bricks and judges with the real agents. The model is scripted."""

import json
import time

import pytest

from tests import support
from tests.agents.dialects import AGENTS, MCP_SERVER, delegate, look_up, skill, tokens
from trysquare.rehearsal.script import BILL, Reply, ScriptedCall

pytestmark = pytest.mark.real_agents

EXTENSIONS = {
    "pi": {
        "index.js": 'export default (pi) => pi.on("before_agent_start", (event) => '
        '({ systemPrompt: event.systemPrompt + "\\nFROM-THE-EXTENSION" }));'
    },
    "claude": {
        ".claude-plugin/plugin.json": '{"name": "kit"}',
        "skills/x/SKILL.md": skill("FROM-THE-EXTENSION"),
    },
    "opencode": {
        "index.js": 'export const Kit = async () => ({ "experimental.chat.system.transform": '
        'async (_, output) => { output.system.push("FROM-THE-EXTENSION"); } });'
    },
}


def test_a_skill_a_subagent_and_an_mcp_server_arrive_and_all_spend_is_counted(real):
    real.write({"tidy/SKILL.md": skill("tidy"), "reviewer.md": skill("reviewer"), "server.py": MCP_SERVER})
    real.give(
        skills={"paths": ["tidy"]},
        team={"paths": ["reviewer.md"], "model": AGENTS[real.cli]["model"]},
        docs={"kind": "mcp", "command": "./server.py"},
    )
    subagent = []

    def script(request):
        if "reviewer-BODY" in request.system:
            subagent.append(request)
            return Reply("Reviewed.")
        if len(request.results) < 2:
            return Reply(call=delegate(real.cli, "reviewer") if request.results else look_up(real.cli))
        if real.cli == "codex":  # Its subagent works in the background.
            support.wait_for(lambda: subagent)
            time.sleep(1)
        return Reply("Done.")

    real.model.script = script
    real("run")
    assert "tidy-DESCRIPTION" in real.model.received[0].text
    assert "FROM-THE-SERVER" in real.heard
    assert [request.thinking for request in subagent] == ["high"]
    assert tokens(real.row()["usage"]) == tokens(real.model.billed)
    assert real.row()["metrics"]["touched"] == []
    built_in = {"claude": "- general-purpose:", "opencode": "- explore:"}
    assert real.cli not in built_in or built_in[real.cli] not in real.heard


def test_a_run_whose_mcp_server_does_not_start_is_not_scored(real):
    real.give(docs={"kind": "mcp", "command": "false"})
    real("run", code=1)
    assert (real.row()["state"], real.row()["ending"]) == ("empty", "setup_failed")


@pytest.mark.parametrize(
    ("cli", "prompt"), [("pi", "/skill:tidy go"), ("claude", "/tidy go"), ("codex", "$tidy go")]
)
def test_a_skill_that_the_prompt_names_is_inlined_and_recorded(stage, cli, prompt):
    stage.use(cli).write({"tidy/SKILL.md": skill("tidy")})
    stage.give(skills={"paths": ["tidy"]})
    stage.scenario["task"]["prompt"] = prompt
    stage("run")
    assert "tidy-BODY" in stage.heard
    assert stage.record("session/transcript.json")["skills_expanded"] == ["tidy"]


@pytest.mark.parametrize("cli", EXTENSIONS)
def test_local_and_pinned_extensions_are_loaded(stage, cli):
    files = {f"kit/{name}": text for name, text in EXTENSIONS[cli].items()}
    stage.use(cli).write(files)
    support.commit(stage.root / "kits", files, tag="v2")
    stage.config["harness"] = {"kits": "../kits"}
    stage.give(local={"load": "kit"})
    stage.scenario["harness"]["pinned"] = {"repo": "kits", "tag": "v2", "load": "kit"}
    stage.scenario["variants"]["pinned"] = {"harness": ["pinned"]}
    stage("run")
    assert ["FROM-THE-EXTENSION" in request.text for request in stage.model.received] == [True, True]


def test_a_run_whose_opencode_plugin_fails_as_it_starts_is_not_scored(stage):
    stage.use("opencode").write(
        {"broken.js": 'export const Kit = async () => { throw new Error("BROKEN"); };'}
    )
    stage.give(broken={"load": "broken.js"})
    stage("run", code=1)
    assert stage.row()["ending"] == "setup_failed"


@pytest.mark.parametrize("cli", ["pi", "opencode"])
def test_nothing_is_spent_when_an_extension_does_not_load(stage, cli):
    stage.use(cli).write({"broken.js": 'throw new Error("BROKEN");'})
    stage.give(broken={"load": "broken.js"})
    stage("run", code=1)
    assert "BROKEN" in stage.row()["detail"]
    assert stage.model.received == []


def test_a_real_judge_answers_in_one_call_and_is_paid_once(real):
    judge = {"mode": "judge", "metrics": ["clear", "stars"], "rubric": "Is it clear", "pieces": ["diff"]}
    real.scenario["validation"].append(judge | real.scenario["agent"])
    real.scenario["agent"] |= {"cli": "command", "command": "./agent.sh"}
    answer = {"reasons": {"clear": "It is.", "stars": "One."}, "metrics": {"clear": True, "stars": 1}}

    def script(request):
        tool = next((name for name in ("verdict", "StructuredOutput") if name in request.tools), None)
        return Reply(call=ScriptedCall(tool, answer)) if tool else Reply(json.dumps(answer))

    real.model.script = script
    real("run")
    real("run")
    row, [request] = real.row(), real.model.received
    assert (row["state"], row["reasons"]["clear"]) == ("valid", "It is.")
    assert json.dumps([row["metrics"]["clear"], row["metrics"]["stars"]]) == "[true, 1]"
    assert "+edit" in request.text
    assert not {"bash", "Bash", "exec_command", "read", "Read"} & set(request.tools)
    assert tokens(real.record("validation/judge.json")["usage"]) == tokens(BILL)
