"""What differs between the real agents, from a test's side: a user's settings, and the tools' names."""

import json

import msgspec
import tomli_w

from trysquare.rehearsal.script import ScriptedCall

CLIS = ("pi", "claude", "codex", "opencode")
KEY = "dummy-key-of-the-test"
AGENTS = {
    "pi": {"cli": "pi", "provider": "scripted", "model": "scripted-1"},
    "claude": {"cli": "claude", "provider": "anthropic", "model": "claude-sonnet-5-6"},
    "codex": {"cli": "codex", "provider": "scripted", "model": "gpt-5.5"},
    "opencode": {"cli": "opencode", "provider": "scripted", "model": "scripted-2"},
}
PRICES = {"input": 3, "output": 15}


def user_files(url):
    """The home of a user who has logged in to each agent, with a dummy key, at this endpoint."""
    pi_models = [
        {"id": "scripted-1", "reasoning": True, "cost": PRICES | {"cacheRead": 1, "cacheWrite": 0}},
        {"id": "plain-1"},
    ]
    codex = {"name": "scripted", "base_url": url, "requires_openai_auth": True}
    codex |= {"request_max_retries": 0, "stream_max_retries": 1}
    opencode = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url}}
    opencode["models"] = {
        "scripted-2": {"reasoning": True, "cost": PRICES | {"cache_read": 1}},
        "plain-1": {},
    }
    token = {"accessToken": KEY, "expiresAt": 4 * 10**12, "scopes": ["user:inference"]}
    files = {
        ".pi/agent/models.json": {
            "providers": {"scripted": {"baseUrl": url, "api": "openai-completions", "models": pi_models}}
        },
        ".pi/agent/auth.json": {"scripted": {"type": "api_key", "key": KEY}},
        ".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": url}},
        ".claude/.credentials.json": {"claudeAiOauth": token},
        ".codex/auth.json": {"auth_mode": "apikey", "OPENAI_API_KEY": KEY},
        ".config/opencode/opencode.json": {"provider": {"scripted": opencode}},
        ".local/share/opencode/auth.json": {"scripted": {"type": "api", "key": KEY}},
    }
    texts = {name: json.dumps(content) for name, content in files.items()}
    return texts | {".codex/config.toml": tomli_w.dumps({"model_providers": {"scripted": codex}})}


def cli_of(received):
    return next(cli for cli in CLIS if AGENTS[cli]["model"] == received.model)


def write(cli, path, line):
    return {
        "pi": ScriptedCall("write", {"path": path, "content": f"{line}\n"}),
        "claude": ScriptedCall("Write", {"file_path": path, "content": f"{line}\n"}),
        "codex": ScriptedCall(
            "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"
        ),
        "opencode": ScriptedCall("write", {"filePath": path, "content": f"{line}\n"}),
    }[cli]


def shell(cli, command):
    if cli == "codex":
        return ScriptedCall("exec_command", {"cmd": command})
    return ScriptedCall(
        "Bash" if cli == "claude" else "bash", {"command": command, "description": "A command"}
    )


def delegate(cli, subagent):
    task = {"description": "A task", "prompt": "Review it.", "subagent_type": subagent}
    return {
        "pi": ScriptedCall("subagent", {"agent": subagent, "task": "Review it."}),
        "claude": ScriptedCall("Agent", task | {"run_in_background": False}),
        "codex": ScriptedCall(
            "multi_agent_v1.spawn_agent", {"agent_type": subagent, "message": "Review it."}
        ),
        "opencode": ScriptedCall("task", task),
    }[cli]


def look_up(cli):
    """A call to the tool of MCP_SERVER, given as the brick `docs`."""
    return ScriptedCall(
        {"codex": "mcp__docs.lookup", "opencode": "docs_lookup"}.get(cli, "mcp__docs__lookup"), {}
    )


MCP_SERVER = """#!/usr/bin/env python3
import json, sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "docs", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "lookup", "description": "Find", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "FROM-THE-SERVER"}]},
}
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        found = RESULTS.get(request["method"])
        answer = {"result": found} if found else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def tokens(usage):
    """Of a row's usage or of a Usage."""
    usage = msgspec.to_builtins(usage)
    return {name: usage[name] or 0 for name in ("input", "cacheRead", "cacheWrite", "output", "turns")}


def skill(name):
    return f"---\nname: {name}\ndescription: {name}-DESCRIPTION\n---\n{name}-BODY\n"
