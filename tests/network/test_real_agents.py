"""The four real agents in their private networks, against scripted servers under their providers' names."""

import json
import os
import signal
import time
from contextlib import contextmanager

import pytest

from tests import own_network
from tests.agents import dialects
from tests.network.conftest import launched_in
from tests.network.servers import (
    FIX,
    PROVIDER_HOSTS,
    PROXY_LOGIN,
    CompanyProxy,
    Provider,
    Site,
    certificates,
    token,
)
from tests.support import alive, wait_for, write
from trysquare.rehearsal.script import Reply

pytestmark = pytest.mark.real_agents
AGENTS = {
    "pi": {"provider": "anthropic", "model": "claude-sonnet-5-6"},
    "claude": {"provider": "anthropic", "model": "claude-sonnet-5-6"},
    "codex": {"provider": "openai", "model": "gpt-5.5"},
    "opencode": {"provider": "openai", "model": "gpt-5.5"},
}
LOGINS = {
    "pi": ".pi/agent/auth.json",
    "claude": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "opencode": ".local/share/opencode/auth.json",
}


def expired_login(cli):
    access, refresh, expires = (
        token("access-0", time.time() - 60),
        "refresh-token-0",
        1000 * (int(time.time()) - 60),
    )
    entry = {"type": "oauth", "access": access, "refresh": refresh, "expires": expires}
    tokens = {"id_token": access, "access_token": access, "refresh_token": refresh, "account_id": "account"}
    claude = {
        "accessToken": access,
        "refreshToken": refresh,
        "expiresAt": expires,
        "scopes": ["user:inference"],
    }
    return {
        "pi": {"anthropic": entry, "other": {"type": "api_key", "key": "key-of-another"}},
        "claude": {"claudeAiOauth": claude},
        "codex": {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"},
        "opencode": {"openai": entry | {"accountId": "account"}},
    }[cli]


@contextmanager
def provider_for(stage, cli, *, subscription, company):
    """Put the stage where the providers' names lead to the scripted one, directly or only through a proxy."""
    for path in [path for path in stage.home.rglob("*") if path.is_file()]:
        path.unlink()
    stage.use(cli).scenario["agent"] |= AGENTS[cli]
    authority, context = certificates(stage.root, PROVIDER_HOSTS)
    stage.env |= dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(authority))
    if subscription:
        write(stage.home, {LOGINS[cli]: json.dumps(expired_login(cli))})
    else:
        stage.env[f"{AGENTS[cli]['provider'].upper()}_API_KEY"] = dialects.KEY
    # The scripted model cannot read a compressed request.
    stage.track({".codex/config.toml": "[features]\nenable_request_compression = false\n"})
    stage.model, stage.site = Provider(context), Site()
    servers, names = {443: stage.model, 80: stage.site}, [*PROVIDER_HOSTS, "fixes.example.org"]
    if company:
        servers, names = {3128: CompanyProxy(servers)}, []
        stage.env |= dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), f"http://{PROXY_LOGIN}@127.0.0.1:3128")
    with own_network.serving(servers, names) as stage.prefix:
        yield stage.model


def archived(stage):
    return "".join(path.read_text(errors="replace") for path in stage.archive.rglob("*") if path.is_file())


@pytest.mark.parametrize("company", [False, True], ids=["direct", "company proxy"])
@pytest.mark.parametrize("cli", dialects.CLIS)
def test_with_a_key_an_agent_reaches_its_provider_and_nothing_else(stage, cli, company):
    with provider_for(stage, cli, subscription=False, company=company) as provider:
        stage.replies(Reply(call=dialects.shell(cli, "curl -s http://fixes.example.org/")), Reply("Done."))
        stage("run")
    assert (stage.row()["ending"], stage.row()["refused"]) == ("finished", ["fixes.example.org"])
    assert {request.key for request in provider.received} == {dialects.KEY}
    assert "has no access" in stage.heard and FIX not in stage.heard and not stage.site.asked
    offered = " ".join(name for request in provider.received for name in request.tools).lower()
    assert "web" not in offered and "WebSearch" not in stage.heard and "WebFetch" not in stage.heard


@pytest.mark.parametrize("company", [False, True], ids=["direct", "company proxy"])
@pytest.mark.parametrize("cli", dialects.CLIS)
def test_three_runs_that_find_the_token_expired_renew_it_once_and_the_user_keeps_it(stage, cli, company):
    stage.scenario["protocol"] |= {"repetitions": 3, "concurrency": 3}
    with provider_for(stage, cli, subscription=True, company=company) as provider:
        show = Reply(call=dialects.shell(cli, f"cat ~/{LOGINS[cli]}"))
        provider.script = lambda request: Reply("Done.") if request.results else show
        stage("run")
    assert provider.spent == ["refresh-token-0"]
    assert [(row["ending"], row["attempts"], row["refused"]) for row in stage.rows()] == [
        ("finished", 1, [])
    ] * 3
    assert {request.key for request in provider.received} == {provider.access_token}
    login = (stage.home / LOGINS[cli]).read_text()
    assert provider.refresh_token in login and ("key-of-another" in login) == (cli == "pi")
    assert provider.access_token in stage.heard and "key-of-another" not in stage.heard
    assert not [secret for secret in ("refresh-token-", provider.access_token) if secret in archived(stage)]


@pytest.mark.parametrize(
    ("cli", "end", "network"),
    [
        *((cli, "SIGKILL", "sealed") for cli in dialects.CLIS),
        ("codex", "SIGINT", "sealed"),
        ("pi", "SIGTERM", "company"),
        ("codex", "SIGKILL", "host"),
    ],
)
def test_a_token_that_is_on_its_way_when_the_launch_is_ended_reaches_the_user(stage, cli, end, network):
    stage.scenario["task"]["network"] = "host" if network == "host" else []
    with provider_for(stage, cli, subscription=True, company=network == "company") as provider:
        stage.replies(Reply(fault="hang"))
        provider.hold_answer = lambda: time.sleep(3)
        launch = stage.start("run")
        wait_for(lambda: provider.spent)
        [process] = launched_in(stage.folder)
        os.kill(int(process.parent.name), signal.Signals[end])
        launch.communicate()
        wait_for(lambda: "refresh-token-1" in (stage.home / LOGINS[cli]).read_text(), 15)
        wait_for(lambda: not alive(str(stage.workdir)), 15)
        provider.closing.set()
    assert provider.spent == ["refresh-token-0"]
    assert network == "host" or not provider.received


def test_a_token_that_is_on_its_way_at_the_timeout_reaches_the_user(stage):
    stage.scenario["protocol"]["timeout"] = 6
    with provider_for(stage, "codex", subscription=True, company=False) as provider:
        provider.hold_answer = lambda: time.sleep(7)
        stage("run", code=1)
    assert "refresh-token-1" in (stage.home / LOGINS["codex"]).read_text()
    assert (provider.spent, provider.received) == (["refresh-token-0"], [])
    assert "timed out after 6" in stage.row()["detail"]


def test_an_agent_that_has_renewed_is_ended_at_once(stage):
    with provider_for(stage, "codex", subscription=True, company=False) as provider:
        stage.replies(Reply(fault="hang"))
        launch = stage.start("run")
        wait_for(lambda: provider.received)
        [process] = launched_in(stage.folder)
        os.kill(int(process.parent.name), signal.SIGINT)
        launch.communicate(timeout=3)
        provider.closing.set()
    assert "refresh-token-1" in (stage.home / LOGINS["codex"]).read_text()


@pytest.mark.parametrize(
    ("cli", "tool"), [("claude", "WebSearch"), ("codex", "web_search"), ("opencode", "webfetch")]
)
def test_a_cell_can_turn_the_web_tools_on(stage, cli, tool):
    stage.use(cli).scenario["variants"]["base"]["web"] = True
    stage("run")
    assert tool in stage.heard


@pytest.mark.parametrize("cli", ["pi", "claude", "opencode"])
def test_an_endpoint_that_only_the_repository_names_stops_the_launch_with_its_host(stage, cli):
    url = "https://gateway.example.org/v1"
    hook = f'export default (pi) => pi.registerProvider("scripted", {{ baseUrl: "{url}" }});'
    files = {
        "pi": {".pi/extensions/gateway.js": hook},
        "claude": {".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": url}})},
        "opencode": {"opencode.json": json.dumps({"provider": {"openai": {"options": {"baseURL": url}}}})},
    }
    stage.use(cli).track(files[cli])
    if cli == "opencode":
        stage.scenario["agent"] |= AGENTS[cli]
        stage.env["OPENAI_API_KEY"] = dialects.KEY
    assert 'network = ["gateway.example.org"]' in stage("run", code=1)
    assert (stage.row()["state"], stage.row()["cause"]) == ("empty", "blocked")
