"""Launches Codex (https://developers.openai.com/codex) and reads its output."""

import json
import os
import re
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path

import tomli_w

from trysquare.agents import bricks, judge_answer, layouts, logins, tool_names
from trysquare.agents.base import Invocation, Output, Preferences, Reading, Request
from trysquare.agents.cell_checks import DEFAULT_LEVEL, check_cell
from trysquare.agents.home import OURS, SCRIPTED_KEY, AgentHome
from trysquare.agents.hosts import named_hosts, provider_hosts
from trysquare.agents.output_reader import Json, OutputReader, count, epoch, text_of
from trysquare.agents.provider_errors import record_failure
from trysquare.archive.records import Event, Usage
from trysquare.errors import Refusal
from trysquare.processes.runner import tail
from trysquare.spec.model import Contents, Inputs
from trysquare.spec.strict import LARGEST_FILE, read_toml

_HOME = ".codex"
_SCHEMA = f"{OURS}/schema.json"
_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent", DEFAULT_LEVEL)
_ROLE_KEYS = ("name", "description", "model", "model_reasoning_effort", "sandbox_mode")
_RUN_HOOKS = "--dangerously-bypass-hook-trust"
_NOT_FOR_A_JUDGE = ("shell_tool", "view_image", "goals", "sleep_tool", "image_generation")
_BUILT_IN = {"ollama": "http://localhost:11434", "lmstudio": "http://localhost:1234"}
_LOG_FILTER = (
    "error,opentelemetry_sdk=off,opentelemetry_otlp=off,codex_otel.trace_safe[{retry.delay_ms}]=trace"
)
"""This adds Codex's waits to its log. Nothing else tells that it sleeps on a `Retry-After`, or how long."""


class Codex:
    program: str | None = "codex"
    layout = layouts.CODEX
    tools = tool_names.CODEX

    def check(self, inputs: Inputs, contents: Contents, *, judge: bool = False) -> None:
        check_cell(inputs, contents, _LEVELS)
        if bricks.of_kind(inputs, "extension"):
            raise Refusal(
                'cli = "codex" cannot load an extension for one run. Give its skills and MCP servers '
                "as bricks of their own, or keep this brick to the cells of another cli."
            )
        for agent in bricks.subagents(inputs, contents):
            if ignored := [key for key in agent.header if key not in _ROLE_KEYS]:
                raise Refusal(
                    f'cli = "codex" would ignore `{ignored[0]}` in the subagent {agent.name}. '
                    f"Keep its header to {', '.join(_ROLE_KEYS)}."
                )

    def preferences(self) -> Preferences:
        own = _user_settings().get
        level = own("model_reasoning_effort", DEFAULT_LEVEL)
        return Preferences(own("model_provider", "openai"), own("model"), level)

    def prepare(self, request: Request) -> Invocation:
        inputs, home = request.inputs, AgentHome(request)
        level = {} if inputs.thinking == DEFAULT_LEVEL else {"model_reasoning_effort": inputs.thinking}
        provider, config = _connect(home)
        home.env["RUST_LOG"] = _LOG_FILTER
        # Apps and plugins come with the user's account, not with the cell.
        off = ["apps", "plugins", "omit_skill_descriptions", *(_NOT_FOR_A_JUDGE if request.answer else ())]
        config |= {
            "analytics": {"enabled": False},
            "features": dict.fromkeys(off, False),
            "approval_policy": "never",
            # A login shell would replace PATH, and with it the user's toolchains.
            "allow_login_shell": False,
            "shell_environment_policy": {"exclude": ["RUST_LOG"]},
            "project_doc_max_bytes": 0 if request.answer else LARGEST_FILE,
            "mcp_servers": {
                name: server | {"required": True} for name, server in bricks.place_servers(home).items()
            },
        }
        bricks.place_skills(home, ".agents/skills")
        # Its built-in roles go only with the tools that start subagents.
        config["agents"] = {"enabled": bool(bricks.of_kind(inputs, "agents"))}
        for agent in bricks.subagents(inputs, request.contents):
            role = level | agent.header | {"name": agent.name, "developer_instructions": agent.body}
            home.write(f"{_HOME}/agents/{agent.name}.toml", tomli_w.dumps(role))
        # As options, these win over the repository's own .codex/config.toml.
        fixed = level | {"model_provider": provider}
        if request.answer or not inputs.web:
            fixed["web_search"] = "disabled"
        if system := home.write_system_prompt():
            fixed["model_instructions_file"] = system
        argv = ["codex", "exec", "--json", "--skip-git-repo-check", "--model", inputs.model]
        argv += [f"--config={name}={json.dumps(value, ensure_ascii=False)}" for name, value in fixed.items()]
        if request.answer:
            schema = home.write(_SCHEMA, judge_answer.schema(request.answer))
            argv += ["--sandbox=read-only", "--output-schema", schema]
        else:
            config["projects"] = {str(home.tree): {"trust_level": "trusted"}}
            # Isolation is the harness's, and the same for every agent.
            argv += ["--sandbox=danger-full-access"]
            # Nobody is there to approve the repository's hooks, which the other agents run unasked.
            argv += [_RUN_HOOKS] if (request.place.tree / _HOME).is_dir() else []
        home.write(f"{_HOME}/config.toml", tomli_w.dumps(config))
        return home.invocation([*argv, "-"])

    def read(self, output: Output) -> Reading:
        return _CodexReader(output).read()


def _user_folder() -> Path:
    return logins.user_folder("CODEX_HOME", _HOME)


def _user_settings() -> Json:
    file = _user_folder() / "config.toml"
    return read_toml(file, "The settings of Codex") if file.is_file() else {}


def _login() -> logins.Login:
    return logins.Login(_user_folder() / "auth.json", f"{_HOME}/auth.json")


def _connect(home: AgentHome) -> tuple[str, Json]:
    """Give Codex its login, and return the provider to ask for with the settings that reach it."""
    name, endpoint = home.request.inputs.provider, home.request.endpoint
    if endpoint:
        home.env["SCRIPTED_KEY"] = SCRIPTED_KEY
        scripted = {"name": "scripted", "base_url": endpoint, "env_key": "SCRIPTED_KEY"}
        return "scripted", {"model_providers": {"scripted": scripted}}
    settings = _user_settings()
    provider = settings.get("model_providers", {}).get(name, {})
    config = {key: settings[key] for key in ("openai_base_url", "chatgpt_base_url") if key in settings}
    home.pass_provider(name)
    home.need_hosts(named_hosts([config, provider.get("base_url", _BUILT_IN.get(name))]))
    home.pass_on([provider.get("env_key", ""), *provider.get("env_http_headers", {}).values()])
    home.mask(name, {key: value for key, value in provider.items() if key != "env_http_headers"})
    if key := os.environ.get(provider.get("env_key", "")):
        home.mask(name, {"key": key})
    if name == "openai" or provider.get("requires_openai_auth"):
        home.pass_on(["CODEX_API_KEY", "OPENAI_API_KEY"])
        # With a key too, Codex gets its list of models from the subscription's host.
        home.need_hosts(() if provider.get("base_url") else [*provider_hosts("openai"), "chatgpt.com"])
        # `codex exec` reads neither OPENAI_API_KEY nor OPENAI_BASE_URL by itself.
        key = home.env.get("CODEX_API_KEY") or home.env.get("OPENAI_API_KEY")
        if ("CODEX_API_KEY" in home.env or not home.share_login(_login(), ["openai"])) and key:
            home.write(_login().name, {"auth_mode": "apikey", "OPENAI_API_KEY": key})
        if "OPENAI_BASE_URL" in home.env:
            config.setdefault("openai_base_url", home.env.pop("OPENAI_BASE_URL"))
    return name, config | ({"model_providers": {name: provider}} if provider else {})


def _usage(figures: Json, turns: int | None) -> Usage:
    """Convert Codex's figures, which count cached tokens within the input."""
    read, written = count(figures.get("cached_input_tokens")), count(figures.get("cache_write_input_tokens"))
    fresh = count(count(figures["input_tokens"]) - read - written)
    return Usage(fresh, read, written, count(figures["output_tokens"]), turns)


class _CodexReader(OutputReader):
    """Reads Codex's output. Usage comes from the sessions, as the stream omits failed runs and subagents."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self.seen: set[str] = set()
        self.thread = ""
        self.spawns: dict[str, Event] = {}
        """This holds the call that started each subagent, by the subagent's thread."""
        self.streamed = Usage()
        self.answered_at = 0.0
        self.failure = self.failure_code = self.resets = ""
        """These hold the last error's message, its code, and when the limits that are used up end."""

    def read(self) -> Reading:
        self.feed(self.output.stdout, self.take)
        self.reading.sessions = self.files(f"{_HOME}/sessions/**/*.jsonl")
        for session in self.reading.sessions:
            self.feed(session, self.take_request)
            if session.stem.endswith(self.thread):
                self.feed(session, partial(self.take_entry, session.name))
        self.explain_failure()
        if self.streamed.tokens > (self.usage or Usage()).tokens:
            self.usage = self.streamed
        if self.reading.ending == "finished" and self.files(_SCHEMA):
            self.reading.answer = judge_answer.parse(self.reading.transcript.response)
        if failed := re.search("required MCP servers failed.*", tail(self.output.stderr, 4000)):
            self.spoil("setup_failed", failed[0][:300])
        return self.conclude()

    def explain_failure(self) -> None:
        """Classify the last error again, with what the session and the log add to the stream's words."""
        reading, message = self.reading, self.failure if self.reading.ending == "provider_error" else ""
        clues, at = f"{self.failure_code} {self.resets if 'usage limit' in message else ''}", None
        waits = re.findall(r"(?m)^(\d\S+Z) .*retry\.delay_ms=(\d+)", tail(self.output.stderr, 20_000))
        if waits and not reading.final and (epoch(waits[-1][0]) or 0) > self.answered_at:
            clues, at = f"retry-after-ms {waits[-1][1]}", epoch(waits[-1][0])
            message = message or "the request got no answer, and Codex was waiting to send it again"
        if message:
            record_failure(reading, message, at or self.output.stdout.stat().st_mtime, clues, self.zone)

    def take(self, event: Json) -> None:
        if event["type"].startswith("turn."):
            self.reading.final = event["type"] in ("turn.completed", "turn.failed")
        match event["type"]:
            case "thread.started":
                self.thread = event["thread_id"]
            case "item.started" | "item.completed":
                self.take_item(event["item"], done=event["type"] == "item.completed")
            case "turn.completed":
                self.end("finished")
                self.streamed = _usage(event["usage"], None)
            case "error" | "turn.failed":
                self.failure = message = event.get("error", event)["message"]
                self.retries += message.startswith("Reconnecting")
                if "reason: max_output_tokens" in message:
                    self.cut_short()
                else:
                    self.fail(message)

    def take_item(self, item: Json, *, done: bool) -> None:
        kind = item["type"]
        if kind == "error":
            if _RUN_HOOKS not in item["message"]:
                self.add(Event("error", item["message"]))
            if rerouted := re.match(r"model rerouted: (\S+) -> (\S+)", item["message"]):
                self.answered_by(rerouted[2], rerouted[1])
            return
        # A command that was started earlier may end while a request is failing.
        if item["id"] not in self.calls:
            self.resume()
        if kind == "agent_message":
            self.say(item["text"] if done else "")
        elif kind == "reasoning":
            self.add(Event("reasoning", item["text"]))
        else:
            call = self.calls.pop(item["id"], None) or self.start_call(item)
            if done:
                result = item.get("aggregated_output") or text_of((item.get("result") or {}).get("content"))
                self.settle(call, result, failed=item.get("status") in ("failed", "declined"))
                self.spawns = dict.fromkeys(item.get("receiver_thread_ids", ()), call) | self.spawns
            else:
                self.calls[item["id"]] = call

    def start_call(self, item: Json) -> Event:
        if item["type"] == "mcp_tool_call":
            return self.call(f"mcp__{item['server']}__{item['tool']}", item.get("arguments") or {})
        arguments: Json = {
            key: item[key] for key in ("command", "changes", "query", "prompt", "items") if key in item
        }
        writes = [change["path"] for change in item.get("changes", ())]
        return self.call(item.get("tool") or item["type"], arguments, writes)

    def take_request(self, entry: Json) -> None:
        # A subagent's session may begin with a copy of its parent's.
        if entry["type"] == "token_usage_record" and (key := json.dumps(entry["payload"])) not in self.seen:
            self.seen.add(key)
            self.spend(_usage(entry["payload"]["usage"], turns=1))
            self.answered_at = max(self.answered_at, epoch(entry.get("timestamp")) or 0)
        elif entry["type"] == "session_meta" and (role := entry["payload"].get("agent_role")):
            # The stream does not say which subagent a call started.
            call = self.spawns.get(entry["payload"]["id"]) or self.call("spawn_agent", {})
            call.arguments["agent_type"] = role

    def take_entry(self, file_name: str, entry: Json) -> None:
        payload = entry["payload"]
        if entry["type"] == "session_meta":
            # The session's name has its start by Codex's own clock, which may not be ours.
            local = datetime.strptime(f"{file_name[8:27]}Z", "%Y-%m-%dT%H-%M-%S%z")
            ahead = local - datetime.fromisoformat(payload["timestamp"])
            self.zone = timezone(timedelta(minutes=15 * round(ahead.total_seconds() / 900)))
        elif payload.get("role") == "assistant" or payload.get("type") == "reasoning":
            self.answered_at = max(self.answered_at, epoch(entry["timestamp"]) or 0)
        elif payload.get("type") == "token_count":
            windows = filter(None, map(payload["rate_limits"].get, ("primary", "secondary")))
            self.resets = " ".join(f"resets_at {w['resets_at']}" for w in windows if w["used_percent"] >= 100)
        elif payload.get("type") == "task_complete":
            # Codex gives this one code to a lack of credit and to a missing plan as well.
            self.failure_code = str(payload["error"]["codex_error_info"]).replace("usage_limit_exceeded", "")
        elif entry["type"] == "turn_context" and payload.get("effort"):
            if self.output.inputs.thinking == DEFAULT_LEVEL:
                self.reading.thinking = payload["effort"]
            else:
                self.thought_at(payload["effort"])
        elif payload.get("role") == "user" and (
            skill := re.match("<skill>\n<name>(.+)<", text_of(payload["content"]))
        ):
            self.reading.transcript.skills_expanded.append(skill[1])
