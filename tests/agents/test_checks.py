"""What is refused before anything is spent, and what a launch is given. No agent need be installed."""

import json
import os
from unittest import mock

import pytest

from tests import support
from tests.agents.dialects import AGENTS, CLIS, KEY, skill, user_files
from trysquare.agents import agent
from trysquare.agents.base import Request
from trysquare.agents.logins import parse_settings
from trysquare.errors import Refusal
from trysquare.plan.preconditions import check_files
from trysquare.sandbox.base import INSIDE, Place

FILES = {
    "tidy/SKILL.md": skill("tidy"),
    "other/tidy.md": skill("tidy"),
    "reviewer.md": skill("reviewer"),
    "limited.md": "---\ndescription: Reads\nmodel: m\ntools: Read, Grep\n---\n",
    "bare.md": "Just text",
    "broken.md": "---\ndescription: [\n---\n",
    "plugin/.claude-plugin/plugin.json": "{}",
    "hook.js": "",
}


def cell(lab, cli, bricks=None, **keys):
    lab.write(FILES)
    if cli != "command":
        lab.scenario["agent"] = AGENTS[cli] | {"thinking": "high"}
    lab.scenario["harness"] = bricks or {}
    lab.scenario["variants"] = {"base": keys | {"harness": list(bricks or ())}}
    experiment = lab.load()
    check_files(experiment)
    return experiment.cells["base"].inputs[""], experiment.contents


def prepare(lab, cli, variables=(), endpoint=None, **keys):
    inputs, contents = cell(lab, cli, **keys)
    place = Place(lab.repo, lab.root / "fresh")
    place.home.mkdir()
    with mock.patch.dict(os.environ, {"HOME": lab.env["HOME"], **dict(variables)}, clear=True):
        return agent(cli).prepare(Request(inputs, contents, place, INSIDE, endpoint=endpoint))


def test_an_unknown_cli_is_refused_with_the_near_one():
    with pytest.raises(Refusal, match="Did you mean 'claude'"):
        agent("cluade")


@pytest.mark.parametrize("cli", CLIS)
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"thinking": "hihg"}, "Did you mean 'high'"),
        ({"command": "true"}, "command"),
        ({"usage": False}, "usage"),
    ],
)
def test_what_no_real_agent_takes_is_refused(lab, cli, keys, message):
    with pytest.raises(Refusal, match=message):
        cell(lab, cli, **keys)


@pytest.mark.parametrize(
    ("cli", "keys", "message"),
    [
        ("pi", {"prompt": "/mcp list"}, "command of its own"),
        ("claude", {"prompt": "/context please"}, "command of its own"),
        ("claude", {"prompt": "Fix @src/a.py now"}, "content of @src/a.py"),
        ("claude", {"provider": "openai"}, "no provider 'openai'"),
        ("claude", {"bricks": {"x": {"load": "hook.js"}}}, "only as a plugin"),
        ("pi", {"bricks": {"x": {"load": "plugin"}}}, "JavaScript"),
        ("opencode", {"bricks": {"x": {"load": "plugin"}}}, "only as a plugin"),
        ("codex", {"bricks": {"x": {"load": "hook.js"}}}, "cannot load an extension"),
        ("codex", {"bricks": {"x": {"paths": ["limited.md"]}}}, "would ignore `tools`"),
        ("opencode", {"bricks": {"x": {"paths": ["limited.md"]}}}, "cannot read `tools`"),
        ("command", {"bricks": {"skills": {"paths": ["tidy"]}}}, 'kind "skills"'),
        ("command", {"system": "Be brief"}, "{system}"),
    ],
)
def test_what_one_agent_would_ignore_or_alter_is_refused(lab, cli, keys, message):
    with pytest.raises(Refusal, match=message):
        cell(lab, cli, **keys)


@pytest.mark.parametrize(
    ("bricks", "message"),
    [
        ({"x": {}}, "is empty"),
        ({"x": {"paths": []}}, "holds no file"),
        ({"x": {"paths": ["gone.md"]}}, "cannot read"),
        ({"x": {"paths": ["reviewer.md"]}}, "has no model"),
        ({"x": {"paths": ["tidy"]}}, 'Add kind = "skills"'),
        ({"skills": {"paths": ["bare.md"]}}, "no description"),
        ({"skills": {"paths": ["broken.md"]}}, "not YAML"),
        ({"skills": {"paths": ["tidy"], "model": "m"}}, "would ignore `model`"),
        ({"skills": {"paths": ["tidy", "other/tidy.md"]}}, "two definitions"),
        ({"skills": {"paths": ["."]}, "x": {"kind": "skills", "paths": ["twin"]}}, "two definitions"),
        ({"skills": {"paths": ["tidy"]}, "x": {"kind": "skills", "paths": ["twin"]}}, "Two bricks"),
        ({"x": {"repo": "kits"}}, "both `repo` and `tag`"),
        ({"x": {"repo": "kits", "tag": "v1"}}, "does not list"),
        ({"x": {"kind": "files", "files": {"../out": "bare.md"}}}, "inside the tree"),
        ({"x": {"kind": "mcp", "command": "a", "url": "http://b"}}, "exactly one"),
        ({"x y": {"kind": "mcp", "command": "a"}}, "letters, digits"),
    ],
)
def test_a_brick_that_could_not_work_is_refused(lab, bricks, message):
    lab.write({"twin/SKILL.md": skill("tidy") + "More."})
    with pytest.raises(Refusal, match=message):
        cell(lab, "pi", bricks)


def test_a_skill_counts_by_content_whatever_its_place_and_line_ends(lab):
    lab.write({"elsewhere/SKILL.md": "\ufeff" + skill("tidy").replace("\n", "\r\n")})
    first, second = (cell(lab, "pi", {"skills": {"paths": [path]}})[0] for path in ("tidy", "elsewhere"))
    assert first == second


def test_claude_refuses_to_launch_on_a_prompt_that_mentions_a_folder_of_the_tree(lab):
    with pytest.raises(Refusal, match="content of @src"):
        prepare(lab, "claude", prompt="Look at @src first")


def test_a_tool_that_pi_lacks_is_refused_in_a_subagent(lab):
    lab.write({"web.md": "---\ndescription: Searches\nmodel: m\ntools: Read, WebFetch\n---\nSearch.\n"})
    with pytest.raises(Refusal, match="the tool 'WebFetch'"):
        cell(lab, "pi", {"team": {"paths": ["web.md"]}})


def test_a_commands_placeholders_are_filled_once_and_other_braces_stay(lab):
    invocation = prepare(
        lab, "command", command="run -m={model} '{a} {}' {system}", model="{thinking}", system="Be brief"
    )
    assert invocation.argv == ["run", "-m={thinking}", "{a} {}", "/home/agent/.system-prompt"]
    assert (lab.root / "fresh/.system-prompt").read_text() == "Be brief"


def test_an_agent_gets_its_own_providers_variables_and_the_networks_only(lab):
    support.write(lab.root, {"ca.pem": "certificate"})
    passed = {"GROQ_API_KEY": "key-of-groq", "HTTPS_PROXY": "http://me:a-password@proxy:1"}
    passed["NODE_EXTRA_CA_CERTS"] = str(lab.root / "ca.pem")
    invocation = prepare(lab, "pi", passed | {"OPENAI_API_KEY": "key-of-another"}, provider="groq")
    assert invocation.env == passed | {"PI_OFFLINE": "1"}
    assert invocation.reads == [lab.root / "ca.pem"]
    assert set(invocation.secrets.values()) == {"key-of-groq", "a-password"}


@pytest.mark.parametrize(("kind", "lent"), [("api_key", None), ("oauth", ("scripted",))])
def test_a_login_is_lent_only_for_a_token_that_may_be_renewed_and_without_other_providers(lab, kind, lent):
    login = {"scripted": {"type": kind, "key": KEY}, "other": {"type": "api_key", "key": "key-of-another"}}
    support.write(lab.root / "home", {".pi/agent/auth.json": json.dumps(login)})
    invocation = prepare(lab, "pi")
    assert (invocation.login and invocation.login.keys) == lent
    assert not any("key-of-another" in path.read_text() for path in (lab.root / "fresh").rglob("*.json"))


@pytest.mark.parametrize("cli", CLIS)
def test_an_agent_gets_the_hosts_of_its_endpoint_and_of_a_server_given_by_url(lab, cli):
    support.write(lab.root / "home", user_files("http://localhost:4000/v1"))
    server = {"kind": "mcp", "url": "https://docs.example.org/mcp"}
    invocation = prepare(lab, cli, {"HTTPS_PROXY": "http://proxy.example.org"}, bricks={"docs": server})
    assert set(invocation.hosts) - {"api.anthropic.com"} == {"localhost:4000", "docs.example.org"}


@pytest.mark.parametrize("cli", CLIS)
def test_a_rehearsal_is_given_no_credential_and_no_endpoint_of_the_users(lab, cli):
    support.write(lab.root / "home", user_files("http://the-provider"))
    keys = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "SCRIPTED_API_KEY"), KEY)
    invocation = prepare(lab, cli, keys, endpoint="http://127.0.0.1:1")
    given = repr(invocation) + "".join(p.read_text() for p in (lab.root / "fresh").rglob("*") if p.is_file())
    assert KEY not in given and "the-provider" not in given
    assert "http://127.0.0.1:1" in given


def test_settings_may_hold_comments_and_trailing_commas():
    text = '{ // one\n "url": "http://a/*b*/,]", /* two */ "list": [1, ], }'
    assert parse_settings(text, "") == {"url": "http://a/*b*/,]", "list": [1]}


@pytest.mark.slow
def test_only_a_command_that_does_not_use_them_may_lack_provider_model_and_thinking(lab):
    lab.scenario["agent"] = {"cli": "command", "command": "./agent.sh {model}"}
    assert "lacks 'model', which `command` needs" in lab("validate", code=1)
    lab.scenario["agent"]["command"] = "./agent.sh"
    lab.scenario["variants"]["rule"] = {"cli": "pi", "model": "m"}
    assert "lacks 'provider', 'thinking'" in lab("validate", code=1)
    lab.one_cell()
    lab("run")
    assert lab.row()["metrics"]["delivered"]
