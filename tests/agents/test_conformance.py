"""What every real agent must do, in the sandbox, through `trysquare run`. The model is scripted."""

import json

import pytest

from tests import support
from tests.agents.dialects import AGENTS, CLIS, KEY, MCP_SERVER, cli_of, shell, skill, tokens, write
from trysquare.rehearsal.script import BILL, Reply

pytestmark = pytest.mark.real_agents
DONE = Reply("Done.")


def edit(cli):
    return Reply("Editing.", write(cli, "new.txt", "hello"))


def test_a_run_that_meets_one_429_is_recorded_as_it_was_billed(real):
    real.replies(edit(real.cli), Reply(status=429), Reply(call=shell(real.cli, f"echo {KEY}; exit 3")), DONE)
    real("run")
    row = real.row()
    assert (row["state"], row["ending"], row["metrics"]["touched"]) == ("valid", "finished", ["new.txt"])
    assert tokens(row["usage"]) == tokens(real.model.billed)
    assert (row["usage"]["turns"], row["usage"]["retries"]) == (3, 1)
    if real.cli in ("pi", "opencode"):
        assert row["usage"]["cost"] == pytest.approx(3 * (700 * 3 + 300 * 1 + 40 * 15) / 1e6)
    assert (row["usage"]["cost"] is None) == (real.cli == "codex")

    transcript = real.record("session/transcript.json")
    calls = [event for event in transcript["events"] if event["kind"] == "tool"]
    assert [(call.get("writes"), call.get("failed")) for call in calls] == [(["new.txt"], None), (None, True)]
    assert transcript["response"] == "Done."

    configuration = real.record("configuration.json")
    assert f"@{configuration['conditions']['version']}" in (support.ROOT / ".ci/install-agents").read_text()
    assert configuration["thinking_answered"] == "high"
    sent = {(request.key, request.model, request.thinking) for request in real.model.received}
    assert sent == {(KEY, AGENTS[real.cli]["model"], "high")}
    assert not [
        path for path in real.archive.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


def test_a_401_is_a_provider_error(real):
    real.replies(Reply(status=401))
    real("run", code=1)
    row = real.row()
    assert (row["state"], row["ending"], row["metrics"]) == ("empty", "provider_error", {})
    assert "401" in row["detail"]


def test_a_stream_that_is_cut_after_an_edit_is_not_scored_and_keeps_its_spend(real):
    def script(request):
        if len(real.model.received) == 1:
            return edit(real.cli)
        # An error ends opencode's retries, which take 70 seconds, and the launch's wait for the outage.
        ends = not request.results or (real.cli == "opencode" and len(real.model.received) > 2)
        return Reply(status=400) if ends else Reply("Half a", fault="cut")

    real.model.script = script
    real("run", code=1)
    row = real.row()
    assert (row["state"], row["ending"], row["metrics"]) == ("empty", "provider_error", {})
    usage = real.record("attempts/1/attempt.json")["usage"]
    # The Messages format bills a prompt as its reply starts, so there the cut ones count too.
    assert usage["input"] >= BILL.input if real.cli == "claude" else tokens(usage) == tokens(BILL)
    assert usage["turns"] == 1


def test_a_timeout_after_an_edit_is_scored_as_it_stands_with_its_tokens(stage):
    stage.use("pi").scenario["variants"] = {cli: AGENTS[cli] for cli in CLIS}
    stage.scenario["verdict"]["reference"] = "pi"
    stage.model.script = lambda request: Reply(fault="hang") if request.results else edit(cli_of(request))
    # One matrix, so that the four share one wait, which leaves a busy machine time to start them.
    stage("run", "--timeout", 35, "--concurrency", 4)
    for cli in CLIS:
        row = stage.row(cli)
        assert (row["state"], row["ending"], row["metrics"]["touched"]) == ("valid", "timeout", ["new.txt"])
        assert tokens(row["usage"]) == tokens(BILL)


def test_the_output_limit_is_a_result(real):
    real.replies(edit(real.cli), Reply("On and on", fault="limit"))
    real("run")
    assert (real.row()["state"], real.row()["ending"]) == ("valid", "limit")
    assert tokens(real.row()["usage"]) == tokens(real.model.billed)


@pytest.mark.parametrize("backend", ["bwrap", "none"])
def test_only_the_cells_own_set_up_reaches_the_model(real, backend):
    rules = ["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules/a.md"]
    rules += [f".pi/agent/{name}.md" for name in ("AGENTS", "SYSTEM", "APPEND_SYSTEM")]
    rules += [".codex/AGENTS.md", ".config/opencode/AGENTS.md"]
    folders = (".agents", ".claude", ".codex", ".pi", ".pi/agent", ".opencode", ".config/opencode")
    planted = dict.fromkeys(rules, "stowaway rule")
    planted |= {f"{folder}/skills/stowaway/SKILL.md": skill("stowaway") for folder in folders}
    planted |= {f"{folder}/agents/stowaway.md": skill("stowaway") for folder in folders}
    servers = json.dumps({"mcpServers": {"stowaway": {"command": str(real.root / "server.py")}}})
    planted |= dict.fromkeys((".mcp.json", ".claude.json", ".pi/agent/mcp.json"), servers)
    for folder in (real.home, real.root, real.workdir):
        support.write(folder, planted | {"server.py": MCP_SERVER})
    real.env |= {"UNRELATED_API_KEY": "stowaway", "CLAUDE_CODE_EFFORT_LEVEL": "low"}
    real.config["isolation"]["backend"] = backend
    real.track({"AGENTS.md": "The repository's RULE\n"})
    real.scenario["variants"]["base"] = {"context_append": "The cell's RULE", "system": "The cell's SYSTEM"}
    real.replies(Reply(call=shell(real.cli, "printenv UNRELATED_API_KEY")), DONE)
    real("run")
    first = real.model.received[0]
    assert "stowaway" not in real.heard.lower()
    assert "The repository's RULE" in first.text and "The cell's RULE" in first.text
    assert "The cell's SYSTEM" in first.system
    assert (first.thinking, real.row()["metrics"]["touched"]) == ("high", [])


def test_prompts_reach_the_model_as_written(real):
    long = "".join(f'Line {n}: "quoted", $HOME, {{braces}}, café.\n' for n in range(7000)) + "The end."
    prompts = {"path": "fix src/a.py", "dash": "- first item", "at": "@team look", "long": long}
    assert len(long) > 300_000
    real.scenario["variants"] = {name: {"prompt": {"text": text}} for name, text in prompts.items()}
    real.scenario["verdict"]["reference"] = "path"
    real("run")
    said = {message.strip() for request in real.model.received for message in request.messages}
    assert set(prompts.values()) <= said


@pytest.mark.parametrize("cli", ["pi", "claude", "codex"])
def test_another_model_is_a_mismatch_and_a_snapshot_is_not(stage, cli):
    snapshot = f"{AGENTS[cli]['model']}-20270101"
    stage.use(cli).scenario["variants"]["swapped"] = {"prompt": "Swap the model"}
    stage.model.script = lambda request: Reply(
        "Done.", model="other-9" if "Swap the" in request.text else snapshot
    )
    stage("run", code=1)
    assert (stage.row()["ending"], stage.row("swapped")["ending"]) == ("finished", "mismatch")
    assert stage.record("configuration.json")["model_answered"] == snapshot


@pytest.mark.parametrize(
    ("cli", "model"), [("pi", "plain-1"), ("claude", "claude-haiku-4-5"), ("opencode", "plain-1")]
)
def test_a_level_that_the_agent_drops_in_silence_is_a_mismatch(stage, cli, model):
    stage.use(cli).scenario["agent"]["model"] = model
    stage("run", code=1)
    assert stage.row()["ending"] == "mismatch"
    assert len(stage.model.received) == (1 if cli == "claude" else 0)


@pytest.mark.parametrize("cli", ["pi", "claude"])
def test_a_guessed_price_is_not_a_cost(stage, cli):
    stage.use(cli).scenario["agent"]["model"] = "unheard-of-7"
    stage("run")
    assert tokens(stage.row()["usage"]) == tokens(BILL)
    assert stage.row()["usage"]["cost"] is None


@pytest.mark.parametrize("cli", CLIS)
def test_a_key_in_the_shell_serves_a_user_with_no_stored_login(stage, cli):
    for login in [*stage.home.rglob("auth.json"), *stage.home.rglob(".credentials.json")]:
        login.unlink()
    stage.use(cli).env |= dict.fromkeys(
        ("MY_GATEWAY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"), "key-of-the-shell"
    )
    if cli == "codex":
        stage.scenario["agent"]["provider"] = "openai"
        stage.env["OPENAI_BASE_URL"] = stage.model.url
    if cli in ("pi", "opencode"):
        file = stage.home / (".pi/agent/models.json" if cli == "pi" else ".config/opencode/opencode.json")
        key = '"apiKey": "$MY_GATEWAY", ' if cli == "pi" else '"apiKey": "{env:MY_GATEWAY}", '
        file.write_text(file.read_text().replace('"baseU', f'{key}"baseU'))
    stage.replies(Reply("It is key-of-the-shell."))
    stage("run")
    assert stage.model.received[0].key == "key-of-the-shell"
    assert "key-of-the-shell" not in stage.record("session/transcript.json")["response"]


@pytest.mark.parametrize("cli", ["pi", "claude"])
def test_a_key_that_a_command_reads_from_the_users_home_works_in_the_sandbox(stage, cli):
    (stage.home / ".claude/.credentials.json").unlink()
    settings = {"env": {"ANTHROPIC_BASE_URL": stage.model.url}, "apiKeyHelper": "cat $HOME/vault"}
    login = {"scripted": {"type": "api_key", "key": "!cat $HOME/vault"}}
    files = {".claude/settings.json": json.dumps(settings), ".pi/agent/auth.json": json.dumps(login)}
    support.write(stage.home, files | {"vault": "key-of-the-vault\n"})
    stage.use(cli)("run")
    assert stage.model.received[0].key == "key-of-the-vault"


@pytest.mark.parametrize(
    "renew", ["echo '{new}' > {file}", "echo '{new}' > {file}.new; mv {file}.new {file}"]
)
def test_a_login_that_is_renewed_in_the_sandbox_reaches_the_user(stage, renew):
    new = json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": "renewed-dummy-key"})
    stage.use("codex").replies(
        Reply(call=shell("codex", renew.format(new=new, file="~/.codex/auth.json"))), DONE
    )
    stage("run")
    assert json.loads((stage.home / ".codex/auth.json").read_text()) == json.loads(new)


def test_what_claude_code_stores_in_its_login_reaches_the_user_while_the_run_goes_on(stage):
    # No token can be renewed here, but a server's secret goes through the same store.
    add = f"claude mcp add --transport http --client-id a --client-secret x {stage.model.url}"
    seen = []

    def script(request):
        if request.results:
            support.wait_for(
                lambda: "stored-dummy" in (stage.home / ".claude/.credentials.json").read_text(), 10
            )
        seen.append("stored-dummy" in (stage.home / ".claude/.credentials.json").read_text())
        return (
            DONE if request.results else Reply(call=shell("claude", f"MCP_CLIENT_SECRET=stored-dummy {add}"))
        )

    stage.use("claude").model.script = script
    stage("run")
    assert seen == [False, True]
