"""Launches pi (https://pi.dev) and reads its output."""

import re
import shutil
from pathlib import Path
from typing import Any

from trysquare.agents import bricks, judge_answer, layouts, logins, tool_names
from trysquare.agents.base import Invocation, Output, Preferences, Reading, Request
from trysquare.agents.cell_checks import check_cell, check_slash_command
from trysquare.agents.home import NOTES, OURS, SCRIPTED_KEY, AgentHome
from trysquare.agents.output_reader import Json, OutputReader, count, price, text_of
from trysquare.archive.records import RESULTS, Event, Usage, total
from trysquare.errors import Refusal
from trysquare.spec.model import Contents, Inputs
from trysquare.workspace.cell_files import brought_files

_HOME = ".pi/agent"
_SESSIONS = f"{_HOME}/sessions/main"
_VARIABLE = r"\$\{?(\w+)\}?"
_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_OWN_TOOLS = ("read", "bash", "powershell", "edit", "write", "grep", "find", "ls")
_TOOLS = {name: name for name in _OWN_TOOLS} | {"glob": "find", "multiedit": "edit"}
_SCRIPTS = (".ts", ".js", ".mjs", ".cjs", ".mts")
_SCRIPTED_APIS = ("openai-completions", "openai-responses", "anthropic-messages")
_SCRIPTED_PROVIDERS = ("anthropic", "openai", "openrouter", "deepseek", "groq", "xai", "zai", "cerebras")
"""These providers are built in, and speak only the protocols that the scripted model serves."""


class Pi:
    program: str | None = "pi"
    layout = layouts.PI
    tools = tool_names.PI

    def check(self, inputs: Inputs, contents: Contents, *, judge: bool = False) -> None:
        check_cell(inputs, contents, _LEVELS)
        # `/skill:name` inlines that skill, and is plain text in a cell without it.
        if not contents.text(inputs.prompt).startswith("/skill:"):
            check_slash_command(inputs, contents)
        for agent in bricks.subagents(inputs, contents):
            _subagent_tools(agent, inputs)
        for brick in bricks.of_kind(inputs, "extension"):
            if brick.files and not any(name.endswith(_SCRIPTS) for name in brick.files):
                raise Refusal(
                    'cli = "pi" takes an extension in JavaScript or TypeScript. This one has neither.'
                )

    def preferences(self) -> Preferences:
        own = logins.settings(_user_folder() / "settings.json").get
        return Preferences(own("defaultProvider"), own("defaultModel"), own("defaultThinkingLevel", "medium"))

    def prepare(self, request: Request) -> Invocation:
        inputs, home = request.inputs, AgentHome(request)
        _connect(home)
        # A subagent's pi gets no flag for these.
        defaults = {"defaultProvider": inputs.provider, "defaultThinkingLevel": inputs.thinking}
        home.write(f"{_HOME}/settings.json", defaults)
        bricks.place_skills(home, f"{_HOME}/skills")
        servers = {
            name: server | {"exposure": "direct"} for name, server in bricks.place_servers(home).items()
        }
        home.write(f"{_HOME}/mcp.json", {"mcpServers": servers})
        hook = {
            "sessions": home.inside(_SESSIONS),
            "tree": str(home.tree),
            "model": inputs.model,
            "thinking": inputs.thinking,
            "servers": [*servers, *_rehearsed_servers(request)],
            "rehearsed": bool(request.endpoint),
        }
        home.write_hook(f"{_HOME}/extensions/trysquare.js", "pi_hook.js", hook | _place_subagents(home))
        home.env["PI_OFFLINE"] = "1"
        argv = ["pi", "--mode", "json", "--provider", inputs.provider, "--model", inputs.model]
        argv += ["--thinking", inputs.thinking, "--session-dir", home.inside(_SESSIONS)]
        argv += ["--tools", "verdict", "--no-approve", "--no-skills"] if request.answer else ["--approve"]
        if system := home.write_system_prompt():
            argv += ["--system-prompt", system]
        for _, extension in bricks.place_extensions(home):
            argv += ["--extension", extension]
        return home.invocation(argv)

    def read(self, output: Output) -> Reading:
        return _PiReader(output).read()


def _rehearsed_servers(request: Request) -> list[str]:
    """Return the servers that a rehearsed cell brings in its tree. pi lists them even if they fail."""
    [name] = layouts.PI.servers.files
    if not (request.endpoint and name in brought_files(request.inputs)):
        return []
    declared = logins.settings(request.place.tree / name).get("mcpServers", {})
    local = {name: server for name, server in declared.items() if server.get("enabled") is not False}
    return [name for name in local if local[name].get("command") not in (None, *bricks.DOWNLOADERS)]


def _user_folder() -> Path:
    return logins.user_folder("PI_CODING_AGENT_DIR", _HOME)


def _login() -> logins.Login:
    return logins.Login(_user_folder() / "auth.json", f"{_HOME}/auth.json")


def _connect(home: AgentHome) -> None:
    request = home.request
    declared = logins.settings(_user_folder() / "models.json").get("providers", {})
    names, providers = bricks.providers(request.inputs, request.contents), {}
    for name in names:
        home.pass_provider(name)
        if request.endpoint:
            providers[name] = _scripted(name, declared.get(name, {}), request.inputs, request.endpoint)
        elif name in declared:
            providers[name] = home.adopt(name, _with_keys(declared[name]), _VARIABLE)
    home.write(f"{_HOME}/models.json", {"providers": providers})
    # The catalogue that `pi update --models` keeps, for models newer than pi itself.
    if (catalogue := _user_folder() / "models-store.json").is_file():
        home.write(f"{_HOME}/{catalogue.name}", catalogue.read_bytes())
    if keys := home.stored_keys(_login(), names):
        home.write(_login().name, home.adopt("auth.json", _with_keys(keys), _VARIABLE))


def _with_keys(value: Any) -> Any:
    """Return the settings, with each value that begins with ! replaced by what that command prints."""
    if isinstance(value, dict):
        return {key: _with_keys(item) for key, item in value.items()}
    return logins.key_from(value[1:]) if isinstance(value, str) and value.startswith("!") else value


def _scripted(name: str, declared: Json, inputs: Inputs, endpoint: str) -> Json:
    """Point a provider at the scripted model, keeping its models' settings where the protocol is served."""
    provider: Json = {"baseUrl": endpoint, "apiKey": SCRIPTED_KEY}
    api = declared.get("api") if declared.get("api") in _SCRIPTED_APIS else _SCRIPTED_APIS[0]
    kept = ("id", "name", "reasoning", "thinkingLevelMap", "compat", "contextWindow", "maxTokens")
    models = [{key: model[key] for key in kept if key in model} for model in declared.get("models", ())]
    if not models and name not in _SCRIPTED_PROVIDERS:
        models = [
            {"id": inputs.model, "reasoning": True, "thinkingLevelMap": {"xhigh": "xhigh", "max": "max"}}
        ]
    return provider | ({"api": api, "models": models} if models else {})


def _subagent_tools(agent: bricks.Definition, inputs: Inputs) -> Json:
    """Return a subagent's `tools` under pi's names. pi drops a name that it does not know, in silence."""
    if not (listed := agent.header.get("tools")):
        return {}
    refusal = f'cli = "pi" cannot give the subagent {agent.name}'
    if not isinstance(listed, str | list):
        raise Refusal(f"{refusal} its `tools`. Write them as a list, such as: tools: read, grep")
    names = [str(name).strip() for name in (listed.split(",") if isinstance(listed, str) else listed)]
    tools = [_TOOLS.get(name.lower(), name) for name in names if name]
    unknown = [name for name in tools if name not in _TOOLS.values() and not name.startswith("mcp__")]
    if unknown and not bricks.of_kind(inputs, "extension"):
        raise Refusal(f"{refusal} the tool {unknown[0]!r}. Keep its `tools` to {', '.join(_OWN_TOOLS)}.")
    return {"tools": ", ".join(dict.fromkeys(tools))}


def _place_subagents(home: AgentHome) -> Json:
    """Write the subagents, and return the hook's settings for them. It loads pi's example tool if need be."""
    agents = list(bricks.subagents(home.request.inputs, home.request.contents))
    if not agents:
        return {}
    for agent in agents:
        home.write(
            f"{_HOME}/agents/{agent.name}.md", agent.markdown(**_subagent_tools(agent, home.request.inputs))
        )
    settings = {"subagents": "\n".join(f"- {agent.name}: {agent.header['description']}" for agent in agents)}
    for folder in Path(shutil.which("pi") or "pi").resolve().parents[:3]:
        if (example := folder / "examples/extensions/subagent").is_dir():
            shutil.copytree(example, home.request.place.home / OURS / "subagent")
            return settings | {"subagentTool": home.inside(f"{OURS}/subagent/index.ts")}
    return settings


def _usage(figures: Json, turns: int = 0) -> Usage:
    names = ("input", "cacheRead", "cacheWrite", "output")
    fresh, read, written, output = (count(figures.get(name)) for name in names)
    return Usage(fresh, read, written, output, turns, cost=price(figures.get("cost", {}).get("total")))


class _PiReader(OutputReader):
    """Reads pi's output. pi exits 0 whatever the provider did, so its last message gives the ending."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self.reply: Json = {"stopReason": ""}
        self.rejection: Json = {"at": 0}
        """This is the hook's note of the last request that the provider turned down."""
        self.by_tools: Usage | None = None
        self.by_subagents: Usage | None = None

    def read(self) -> Reading:
        for notes in self.files(NOTES):
            self.feed(notes, self.take_note)
        self.feed(self.output.stdout, self.take)
        self.reading.sessions = self.files(f"{_HOME}/sessions/**/*.jsonl")
        for session in self.reading.sessions:
            self.feed(session, self.take_entry)
        # Two views of nested work: what tools reported, and what the hook saw in other pi processes.
        views = (self.by_subagents or Usage(), self.by_tools or Usage())
        self.spend(max(views, key=lambda usage: usage.tokens))
        return self.conclude()

    def take_note(self, note: Json) -> None:
        if note.get("ending") in ("mismatch", "setup_failed"):
            self.spoil(note["ending"], note["detail"])
        elif "rejected" in note:
            self.rejection = note
        elif "unpriced" in note:
            self.priced = False
        elif (usage := _usage(note["usage"], turns=1)).tokens:
            self.priced &= usage.cost is not None
            self.by_subagents = total([self.by_subagents, usage])

    def take_entry(self, entry: Json) -> None:
        """Count the spend that belongs to no message, such as keeping a cache warm."""
        if entry["type"] == "usage":
            self.spend(_usage(entry["usage"]))

    def take(self, event: Json) -> None:
        match event["type"]:
            case "message_end":
                self.take_message(event["message"])
            case "tool_execution_start":
                name, arguments = event["toolName"], event["args"]
                writes = [arguments["path"]] if name in ("write", "edit") and "path" in arguments else []
                self.calls[event["toolCallId"]] = self.call(name, arguments, writes)
            case "tool_execution_end":
                call, result = self.calls.pop(event["toolCallId"]), event["result"]
                self.settle(call, text_of(result.get("content")), failed=event["isError"])
                if call.name == "verdict" and not call.failed:
                    self.reading.answer = judge_answer.parse(result["details"])
            case "compaction_end" if event.get("result"):
                self.spend(_usage(event["result"]["usage"], turns=1))
                if event.get("willRetry"):
                    self.resume()
            case "compaction_end" if event["reason"] == "overflow":
                self.take_failure(event["errorMessage"])
            case "summarization_retry_scheduled":
                self.take_failure(event["errorMessage"])
            case "auto_retry_start":
                self.retries += 1
            case "agent_start":
                self.reading.final = False
            case "agent_settled" if not event.get("aborted"):
                self.reading.final = self.reply["stopReason"] != "aborted"
                if self.reply["stopReason"] == "length":
                    self.cut_short(self.reply.get("rawStopReason", ""))
                elif self.reply["stopReason"] in ("stop", "toolUse"):
                    self.end("finished")

    def take_failure(self, message: str) -> None:
        sent = self.reply.get("timestamp", 0)
        note = self.rejection if self.rejection["at"] >= sent else {"at": sent}
        clues = f"{note.get('rejected', '')} {self.reply.get('rawStopReason', '')}"
        self.fail(message, clues, note["at"] / 1000)

    def take_message(self, message: Json) -> None:
        if message["role"] == "assistant":
            self.take_reply(message)
        elif message["role"] == "toolResult" and message.get("usage"):
            self.by_tools = total([self.by_tools, _usage(message["usage"])])
        elif message["role"] == "user" and (
            skill := re.match('<skill name="(.+?)"', text_of(message["content"]))
        ):
            self.reading.transcript.skills_expanded.append(skill[1])

    def take_reply(self, message: Json) -> None:
        reason, self.reply = message["stopReason"], message
        if reason == "error":
            self.take_failure(message.get("errorMessage") or "the request failed")
        elif reason != "aborted":
            self.resume()
        # pi reports a reply that ends in a refusal or an overflow as an error.
        stopped = reason == "error" and "rawStopReason" in message and self.reading.ending in RESULTS
        whole = stopped or reason not in ("error", "aborted")
        self.spend(usage := _usage(message["usage"], turns=int(whole)))
        if not whole:
            return
        for part in message["content"]:
            if part["type"] == "thinking" and part.get("thinking"):
                self.add(Event("reasoning", part["thinking"]))
        self.say(text_of(message["content"]), usage)
        # On Azure the name asked is a deployment's, which says nothing of the model behind it.
        served = message.get("responseModel") or message["model"]
        self.answered_by(served, served if message.get("provider") == "azure" else self.output.inputs.model)
        if level := message.get("thinkingLevel"):
            self.thought_at(level)
