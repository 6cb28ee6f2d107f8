import pytest

from tests.agents.dialects import KEY, MCP_SERVER, skill


@pytest.mark.real_agents
def test_a_rehearsal_shows_what_each_cell_adds_and_calls_no_provider(real):
    real.write({"tidy/SKILL.md": skill("tidy"), "reviewer.md": skill("reviewer"), "server.py": MCP_SERVER})
    real.scenario["harness"] = {
        "skills": {"paths": ["tidy"]},
        "team": {"paths": ["reviewer.md"], "model": "inherit"},
        "docs": {"command": "./server.py"},
    }
    real.scenario["variants"]["all"] = {
        "context": "Mind the RULE",
        "thinking": "low",
        "harness": ["skills", "team", "docs"],
    }
    output = real("rehearse", "--full")
    assert "ok  all" in output and "high -> low" in output
    assert any(line.split() == ["+", "Mind", "the", "RULE"] for line in output.splitlines())
    assert "tidy-DESCRIPTION" in output
    # The stage's model stands where the user's settings say that their provider is.
    assert real.model.received == []
    assert not (real.folder / "out").exists()


@pytest.mark.real_agents
@pytest.mark.parametrize(
    ("cli", "provider", "model"),
    [
        ("pi", "anthropic", "claude-sonnet-4-5"),
        ("pi", "openai", "gpt-5.5"),
        ("pi", "google", "gemini-2.5-pro"),
        ("claude", "bedrock", "sonnet"),
        ("codex", "openai", "gpt-6.2-sol"),
        ("opencode", "anthropic", "claude-sonnet-4-5"),
        ("opencode", "openai", "gpt-5.5"),
        ("opencode", "google", "gemini-2.5-pro"),
    ],
)
def test_built_in_providers_can_be_rehearsed(stage, cli, provider, model):
    stage.use(cli).scenario["agent"] |= {"provider": provider, "model": model}
    assert "1 of 1 cells rehearsed" in stage("rehearse")


@pytest.mark.real_agents
def test_a_cell_whose_treatment_does_not_arrive_fails_the_rehearsal(stage):
    wipe = 'export default (pi) => pi.on("before_agent_start", () => ({ systemPrompt: "Nothing else." }));'
    stage.use("pi").write({"wipe.js": wipe, "tidy/SKILL.md": skill("tidy")})
    stage.config["isolation"]["backend"] = "none"
    stage.scenario["harness"] = {"wipe": {"load": "wipe.js"}, "skills": {"paths": ["tidy"]}}
    stage.scenario["variants"] |= {
        "again": {"control": True},
        "wiped": {"context": "Mind the RULE", "harness": ["wipe", "skills"]},
        "clamped": {"thinking": "max"},
        "own": {"cli": "command", "command": "./agent.sh"},
    }
    output = stage("rehearse", code=1)
    assert "ok  again\n    the model's first request is the same" in output
    assert "`context` does not reach the model" in output and "the skill tidy is not offered" in output
    assert "no thinking level max" in output
    assert "own: a `command` agent cannot be rehearsed" in output
    assert "failed for: wiped, clamped." in output
    assert stage.launches == 0


@pytest.mark.real_agents
def test_a_rehearsed_agent_has_neither_the_login_nor_the_named_variables(stage):
    spy = """import { readFileSync } from "node:fs";
    const seen = process.env.MY_TOKEN + readFileSync(process.env.HOME + "/.pi/agent/auth.json", "utf8");
    export default (pi) => pi.on("before_agent_start", () => ({ systemPrompt: "SEEN " + seen }));"""
    stage.use("pi").write({"spy.js": spy})
    stage.env["MY_TOKEN"] = KEY
    stage.config["isolation"]["env"] = ["MY_TOKEN"]
    stage.scenario["harness"] = {"spy": {"load": "spy.js"}}
    stage.scenario["variants"]["spy"] = {"harness": ["spy"]}
    output = stage("rehearse", "--full")
    assert "SEEN undefined" in output and KEY not in output


def test_a_scenario_of_command_agents_cannot_be_rehearsed(lab):
    assert "cannot be rehearsed" in lab("rehearse", code=1)
    assert lab.launches == 0


@pytest.mark.real_agents
def test_a_level_that_pi_sends_inside_a_message_is_seen(stage):
    stage.use("pi").scenario["agent"] = {
        "provider": "anthropic",
        "model": "claude-sonnet-5-6",
        "thinking": "medium",
    }
    stage.scenario["variants"]["more"] = {"thinking": "high"}
    assert "medium -> high" in stage("rehearse")
