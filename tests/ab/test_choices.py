"""What `ab` proposes where the user names nothing."""

import json
import os

import pytest

from tests.support import commit, git, write
from trysquare.ab.agent_choice import choose_agent, choose_cli, choose_head
from trysquare.ab.revisions import find_revisions
from trysquare.errors import Refusal
from trysquare.workspace.repository import Repository

PI = {".pi/agent/settings.json": json.dumps({"defaultProvider": "p", "defaultModel": "m"})}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts empty programs of these names on a PATH that has nothing else."""
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "PATH": str(tmp_path / "bin")})
    return lambda *names: write(tmp_path / "bin", dict.fromkeys(names, "#!/bin/sh\n"))


def test_the_agent_is_the_one_installed_or_the_last_one(install):
    with pytest.raises(Refusal, match="No agent is on PATH"):
        choose_cli({}, {})
    with pytest.raises(Refusal, match="codex is not on PATH"):
        choose_agent("codex", {}, {})
    install("codex")
    assert choose_cli({}, {"cli": "pi"}) == "codex"
    install("pi")
    assert choose_cli({}, {"cli": "pi"}) == "pi"
    with pytest.raises(Refusal, match=r"pi, codex\. Choose one with --cli"):
        choose_cli({}, {})


@pytest.mark.parametrize(
    ("cli", "files", "expected"),
    [
        ("pi", PI, "p m medium"),
        ("claude", {".claude/settings.json": '{"model": "m", "effortLevel": "low"}'}, "anthropic m low"),
        (
            "claude",
            {".claude/settings.json": '{"env": {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_MODEL": "m"}}'},
            "vertex m default",
        ),
        ("codex", {".codex/config.toml": 'model = "m"\nmodel_reasoning_effort = "high"'}, "openai m high"),
        ("opencode", {".config/opencode/opencode.json": '{"model": "p/maker/m"}'}, "p maker/m default"),
    ],
)
def test_the_model_is_the_users_own_and_never_made_up(install, tmp_path, cli, files, expected):
    install(cli)
    with pytest.raises(Refusal, match=r"Give .*--model"):
        choose_agent(cli, {}, {})
    write(tmp_path, files)
    choice = choose_agent(cli, {}, {})
    assert " ".join(choice.keys[key] for key in ("provider", "model", "thinking")) == expected
    assert f"as {cli} is set up" in str(choice)


def test_what_is_typed_wins_over_the_last_choice_and_that_over_the_settings(install, tmp_path):
    install("pi", "claude")
    write(tmp_path, PI)
    last = {"cli": "pi", "provider": "p", "model": "last", "thinking": "low"}
    base = choose_agent("pi", {"thinking": "high"}, last)
    assert base.keys == last | {"thinking": "high"}
    with pytest.raises(Refusal, match="Give --model"):
        choose_agent("pi", {"provider": "other"}, last)
    with pytest.raises(Refusal, match="Give --head-model"):
        choose_head(base, {"cli": "claude"})
    with pytest.raises(Refusal, match="no thinking level 'hihg'"):
        choose_head(base, {"thinking": "hihg"})
    head = choose_head(base, {"cli": "claude", "model": "c"})
    assert head.keys == {"cli": "claude", "provider": "anthropic", "model": "c", "thinking": "default"}


def base_of(repo, base=None):
    return find_revisions(Repository(repo, "shop"), base, None, same_files=False).base.commit


@pytest.mark.slow
def test_the_base_is_where_the_branch_left_the_default_one(tmp_path):
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    pushed = commit(origin, {"a": "1"})
    git(origin, "branch", "-m", "stable")
    with pytest.raises(Refusal, match=r"no default branch.*--base"):
        base_of(origin)
    with pytest.raises(Refusal, match="Did you mean 'stable'"):
        base_of(origin, "stabel")

    git(tmp_path, "clone", "-q", origin, clone)
    unpushed = commit(clone, {"a": "2"})
    found = find_revisions(Repository(clone, "shop"), None, None, same_files=False)
    assert (found.base.commit, found.pushed.base.commit) == (unpushed, pushed)
    git(clone, "switch", "-qc", "work")
    commit(clone, {"a": "3"})
    commit(origin, {"b": "later"})
    git(clone, "fetch", "-q")
    assert base_of(clone) == unpushed

    git(clone, "switch", "-q", "--orphan", "apart")
    commit(clone, {"c": "1"})
    with pytest.raises(Refusal, match="share no commit"):
        base_of(clone)
