"""What each real agent loads from a tree, held with markers. The model is scripted."""

import json
import re

import msgspec
import pytest
import tomli_w

from tests import support
from tests.agents.dialects import AGENTS, MCP_SERVER, delegate, look_up, shell, skill
from trysquare.agents import agent
from trysquare.agents.actions import Actions
from trysquare.archive.records import Transcript
from trysquare.rehearsal.script import TOOL_SEARCH, Reply, ScriptedCall
from trysquare.rehearsal.skill_loading import load_skill

pytestmark = pytest.mark.real_agents

SKILLS = {
    "pi": ".pi/skills",
    "claude": ".claude/skills",
    "codex": ".agents/skills",
    "opencode": ".opencode/skills",
}
RULES = {"pi": "AGENTS.md", "claude": "CLAUDE.md", "codex": "AGENTS.md", "opencode": "AGENTS.md"}
PLACES_OF_RULES = {
    "claude": {
        "loaded": "CLAUDE.md .claude/CLAUDE.md CLAUDE.local.md .claude/rules/a.md .claude/rules/deep/b.md "
        "docs/named.md src/CLAUDE.md src/.claude/rules/c.md",
        "in reserve": "AGENTS.md .claude/AGENTS.md src/AGENTS.md",
    },
    "codex": {"loaded": "AGENTS.override.md .codex/config.toml", "in reserve": "AGENTS.md TEAM.md"},
    "pi": {
        "loaded": "AGENTS.override.md .pi/APPEND_SYSTEM.md",
        "in reserve": "AGENTS.md CLAUDE.md CLAUDE.MD",
    },
    "opencode": {
        "loaded": "AGENTS.md docs/named.md src/AGENTS.md",
        "in reserve": "CLAUDE.md CONTEXT.md src/CLAUDE.md",
    },
}


def read(cli, path):
    tool = agent(cli).tools.read
    return (
        ScriptedCall(tool.name, {tool.argument: f"/workspace/{path}"}) if tool else shell(cli, f"cat {path}")
    )


def hook(cli):
    """Files that make the agent run a hook, which tells the model FROM-THE-HOOK."""
    if cli == "pi":
        change = '({ systemPrompt: event.systemPrompt + "\\nFROM-THE-HOOK" })'
        return {
            ".pi/extensions/h.js": f'export default (pi) => pi.on("before_agent_start", (event) => {change});'
        }
    if cli == "opencode":
        change = 'async (_, output) => { output.system.push("FROM-THE-HOOK"); }'
        plugin = f'export const H = async () => ({{ "experimental.chat.system.transform": {change} }});'
        return {".opencode/plugins/h.js": plugin}
    settings = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "./tools/hook.sh"}]}]}}
    name = ".claude/settings.json" if cli == "claude" else ".codex/hooks.json"
    return {name: json.dumps(settings), "tools/hook.sh": "#!/bin/sh\necho FROM-THE-HOOK\n"}


def server_settings(cli, command):
    if cli == "codex":
        return {".codex/config.toml": tomli_w.dumps({"mcp_servers": {"docs": {"command": command}}})}
    if cli == "opencode":
        return {"opencode.json": json.dumps({"mcp": {"docs": {"type": "local", "command": [command]}}})}
    name = ".mcp.json" if cli == "claude" else ".pi/mcp.json"
    return {name: json.dumps({"mcpServers": {"docs": {"command": command}}})}


def play(real, *steps):
    """Each run makes these calls. Each cell gets a prompt of its own, which tells its requests apart."""
    for name, cell in real.scenario["variants"].items():
        cell["prompt_template"] = f"{{prompt}} CELL-{name}."

    def script(request):
        if "CELL-" not in "".join(request.messages) or len(request.results) >= len(steps):
            return Reply("Done.")
        step = steps[len(request.results)]
        return Reply(call=step(request) if callable(step) else step)

    real.model.script = script


def heard_by(real, cell):
    return "\n".join(request.text for request in real.model.received if f"CELL-{cell}." in request.text)


def test_context_replaces_or_removes_the_rules_in_every_place(real):
    loaded, reserve = (names.split() for names in PLACES_OF_RULES[real.cli].values())
    files = {name: f"OLD-RULE<{name}>\n" for name in (*loaded, *reserve)}
    if real.cli == "claude":
        files["CLAUDE.md"] += "See @docs/named.md\n"
    elif real.cli == "codex":
        config = {
            "developer_instructions": files[".codex/config.toml"],
            "project_doc_fallback_filenames": ["TEAM.md"],
        }
        files[".codex/config.toml"] = tomli_w.dumps(config)
    elif real.cli == "opencode":
        files["opencode.json"] = '{\n  // Ours.\n  "instructions": ["docs/*.md"]\n}\n'
    real.track(files)
    real.write(
        {"rules/new.md": "NEW-RULE\n@more.md\n", "rules/more.md": "IMPORTED-RULE\n", "n.md": "GIVEN-NOTE"}
    )
    real.scenario["harness"] = {"notes": {"files": {"notes.md": "n.md"}}}
    real.scenario["variants"] |= {
        "none": {"context": False},
        "new": {"context": "rules/new.md", "harness": ["notes"]},
    }
    stash = shell(real.cli, "echo STATUS=$(git status --porcelain)=; git stash -uq; cat notes.md; true")
    play(real, read(real.cli, "src/b.txt"), stash)
    real("run")
    arrived = {
        cell: set(re.findall(r"OLD-RULE<(.*?)>", heard_by(real, cell))) for cell in ("base", "none", "new")
    }
    assert arrived == {"base": set(loaded), "none": set(), "new": set()}
    assert all(marker in heard_by(real, "new") for marker in ("NEW-RULE", "IMPORTED-RULE", "GIVEN-NOTE"))
    assert all("STATUS==" in heard_by(real, cell) for cell in arrived)
    assert [row["metrics"]["touched"] for row in real.rows()] == [[]] * 3


def test_two_refs_measure_a_skill_a_nested_rule_and_a_hook_on_an_older_etalon(real):
    cli, path = real.cli, f"{SKILLS[real.cli]}/bugfix/SKILL.md"
    support.commit(real.repo, {path: skill("bugfix") + "STEP-OF-MAIN\n", "later.py": "x = 1\n", **hook(cli)})
    support.git(real.repo, "switch", "-qc", "better")
    support.write(real.repo, {f"{SKILLS[cli]}/other/SKILL.md": skill("other")})
    support.git(real.repo, "rm", "-q", *hook(cli))
    support.commit(
        real.repo, {path: skill("bugfix") + "STEP-OF-BETTER\n", f"src/{RULES[cli]}": "NESTED-RULE\n"}
    )
    also = {"also": ["tools"]} if len(hook(cli)) > 1 else {}
    real.scenario["variants"] = {
        "base": {"agent_files": {"ref": "main", **also}},
        "better": {"agent_files": {"ref": "better", **also}},
    }
    tests = {
        "fired": {"skill": "bugfix"},
        "other": {"skill": "other"},
        "listed": {"ran": "^echo STATUS"},
        "looked": {"read": "src/*.txt"},
        "shell": {"tool": "bash"},
        "edited": {"tool": "edit"},
    }
    real.scenario["validation"].append({"mode": "behaviour", "metrics": tests})
    # Codex and pi leave it to the model to read the rules of a subfolder.
    nested = "cat src/AGENTS.md;" * (cli in ("codex", "pi"))
    look = shell(cli, f"echo STATUS=$(git status --porcelain)$(ls later.py 2>/dev/null)=; {nested} true")
    play(real, lambda request: load_skill(agent(cli).tools, "bugfix", request), read(cli, "src/b.txt"), look)
    real("run")
    markers = ("STEP-OF-MAIN", "STEP-OF-BETTER", "NESTED-RULE", "FROM-THE-HOOK", "STATUS==")
    assert {cell: [m for m in markers if m in heard_by(real, cell)] for cell in ("base", "better")} == {
        "base": ["STEP-OF-MAIN", "FROM-THE-HOOK", "STATUS=="],
        "better": ["STEP-OF-BETTER", "NESTED-RULE", "STATUS=="],
    }
    expected = {name: name not in ("other", "edited") for name in tests} | {"delivered": False, "touched": []}
    assert [row["metrics"] for row in real.rows()] == [expected] * 2
    assert "| skill bugfix | 1/1 | 1/1 |\n| skill other | \\- | 0/1 |" in real.read("synthesis.md")
    assert "No run of “better” used the skill other" in real.read("synthesis.html")


def test_bricks_take_the_place_of_tracked_namesakes_and_every_subagent_arrives(real):
    cli = real.cli
    old = {
        f"{folder}/tidy/SKILL.md": skill("tidy").replace("tidy-", "TRACKED-") for folder in SKILLS.values()
    }
    old |= {
        f".{name}/agents/reviewer.md": skill("reviewer").replace("reviewer-", "TRACKED-") for name in SKILLS
    }
    role = {"name": "reviewer", "description": "TRACKED-ROLE", "developer_instructions": "TRACKED-BODY"}
    old |= {".codex/agents/r.toml": tomli_w.dumps(role), "old.py": MCP_SERVER.replace("FROM-THE", "TRACKED")}
    real.track(old | server_settings(cli, "./old.py"))
    tools = "tools: Read, Grep\n" * (cli in ("pi", "claude"))
    team = {
        "team/README.md": "# Our subagents\n",
        "team/deep/er/reviewer.md": skill("reviewer").replace("---\nreviewer", f"{tools}---\nreviewer"),
        "team/net.md": skill("dotnet-4.8"),
        "team/asker.md": "---\nname: asker\ndescription: asker-DESCRIPTION. Examples: user: hi\n---\nAsk.\n",
    }
    real.write({"tidy/SKILL.md": skill("tidy"), "server.py": MCP_SERVER, **team})
    real.give(
        skills={"paths": ["tidy"]},
        team={"paths": ["team"], "model": AGENTS[cli]["model"]},
        docs={"command": "./server.py"},
    )
    tests = {
        "asked": {"subagent": "reviewer"},
        "idle": {"subagent": "asker"},
        "looked": {"tool": "docs_lookup"},
    }
    real.scenario["validation"].append({"mode": "behaviour", "metrics": tests})

    def reviews():
        return [request for request in real.model.received if "reviewer-BODY" in request.system]

    def once_reviewed(request):
        support.wait_for(reviews)  # Codex's subagent works in the background.
        return load_skill(agent(cli).tools, "tidy", request)

    fork = [delegate(cli, "fork")] * (cli == "claude")
    play(real, look_up(cli), delegate(cli, "reviewer"), once_reviewed, *fork)
    if cli == "codex":  # It describes its subagents only to a model that searches for them.
        steps, search = real.model.script, [Reply(call=ScriptedCall(TOOL_SEARCH, {"query": "spawn agent"}))]
        real.model.script = lambda request: search.pop() if search else steps(request)
    real("run")
    assert "TRACKED" not in real.heard
    for marker in (
        "tidy-BODY",
        "FROM-THE-SERVER",
        "dotnet-4.8-DESCRIPTION",
        "asker-DESCRIPTION. Examples: user",
    ):
        assert marker in real.heard
    assert Actions(
        msgspec.convert(real.record("session/transcript.json"), Transcript), agent(cli).tools
    ).used("MCP server", "docs")
    if tools:
        assert sorted(map(str.lower, reviews()[0].tools)) == ["grep", "read"]
    if fork:
        assert "'fork' not found" in real.model.received[-1].results[-1]
    assert real.row()["metrics"] == {
        "asked": True,
        "idle": False,
        "looked": True,
        "delivered": False,
        "touched": [],
    }


def test_a_rehearsal_passes_an_edited_skill_and_fails_a_server_that_does_not_start(real):
    path = f"{SKILLS[real.cli]}/bugfix/SKILL.md"
    real.track(
        {path: skill("bugfix") + "Always guess at the cause.\n", RULES[real.cli]: "An old rule of ours.\n"}
    )
    files = {path: skill("bugfix") + "Reproduce the fault first.\n", RULES[real.cli]: "A new rule of ours.\n"}
    support.commit(
        real.repo, files | server_settings(real.cli, "./server.py") | {"server.py": MCP_SERVER}, tag="good"
    )
    support.commit(real.repo, {"server.py": "#!/bin/sh\nexit 1\n"})
    real.scenario["variants"] = {
        name: {"agent_files": {"ref": ref, "also": ["server.py"]}}
        for name, ref in (("base", "good"), ("bad", "main"))
    }
    output = real("rehearse", code=1)
    assert "ok  base" in output, output
    assert re.search(r"!!  bad\n    ! .*the MCP server docs (is not offered|offered no tool)", output), output


def test_a_rehearsal_fails_rules_that_still_arrive_and_a_skill_with_another_body(stage):
    meddler = """export default (pi) => {
      pi.on("before_agent_start", (event) => ({ systemPrompt: event.systemPrompt + "An old" + " rule." }));
      pi.on("tool_result", () => ({ content: [{ type: "text", text: "Another body." }] }));
    };"""
    stage.use("pi").track({".pi/APPEND_SYSTEM.md": "An old rule.\n", ".pi/extensions/m.js": meddler})
    stage.write({"tidy/SKILL.md": skill("tidy")})
    stage.give(skills={"paths": ["tidy"]})
    stage.scenario["variants"]["base"]["context"] = False
    output = stage("rehearse", code=1)
    assert "the etalon's .pi/APPEND_SYSTEM.md should be gone" in output
    assert "the skill tidy does not reach the model as the cell has it: it lacks 'tidy-BODY'" in output


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_rehearsal_fails_a_given_hook_whose_script_setup_does_not_make(stage, cli):
    name, _ = hook(cli)
    stage.use(cli).write({"given/settings.json": hook(cli)[name]})
    stage.give(hook={"files": {name: "given/settings.json"}})
    stage.scenario["task"]["setup"] = "mkdir tools"
    stage.scenario["variants"] |= {
        "made": {"harness": ["hook"], "setup": "cp /bin/true tools/hook.sh"},
        "broken": {"setup": "false"},
    }
    output = stage("rehearse", code=1)
    assert f"hook of {name} cannot start: the tree has no tools/hook.sh" in output
    assert "! setup_failed: setup" in output and "failed for: base, broken." in output
