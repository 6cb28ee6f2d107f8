"""Launches opencode (https://opencode.ai) and reads its output."""

import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

from trysquare.agents import bricks, judge_answer, layouts, logins, tool_names
from trysquare.agents.base import Invocation, Output, Preferences, Reading, Request
from trysquare.agents.cell_checks import DEFAULT_LEVEL, check_cell
from trysquare.agents.home import NOTES, OURS, SCRIPTED_KEY, AgentHome
from trysquare.agents.hosts import named_hosts, provider_hosts
from trysquare.agents.output_reader import Json, OutputReader, count, price
from trysquare.archive.records import Event, Usage
from trysquare.errors import Refusal
from trysquare.processes.runner import tail
from trysquare.spec.model import Contents, Inputs

_CONFIG = ".config/opencode"
_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "thinking", DEFAULT_LEVEL)
_WHOLE = ("stop", "tool-calls", "length", "content-filter")
"""A whole reply ends for one of these reasons. After any other, opencode asks again without end."""
_CUT = "the provider's stream ended before its answer did"
_UNKNOWN_STOP = "the model stopped for a reason that opencode does not know, so it kept asking again"
_PLUGIN_KIT = "@opencode-ai/plugin"
_INSTALLED = ("package.json", "package-lock.json", "node_modules")
_ENTRY_POINTS = ("index.ts", "index.js", "package.json")
_SCRIPTED_PACKAGES = ("@ai-sdk/openai-compatible", "@ai-sdk/openai", "@ai-sdk/anthropic")
_SCRIPTED_PROVIDERS = ("anthropic", "openai", "openrouter")
"""These providers are built in, and speak only the protocols that the scripted model serves."""


class Opencode:
    program: str | None = "opencode"
    layout = layouts.OPENCODE
    tools = tool_names.OPENCODE

    def check(self, inputs: Inputs, contents: Contents, *, judge: bool = False) -> None:
        check_cell(inputs, contents, _LEVELS)
        for brick in bricks.of_kind(inputs, "extension"):
            entries = {f"{brick.load}/{name}" for name in _ENTRY_POINTS}
            if brick.load.endswith((".ts", ".js")):
                entries.add(brick.load)
            if brick.files and entries.isdisjoint(brick.files):
                raise Refusal(
                    'cli = "opencode" takes an extension only as a plugin: a .js or .ts file, '
                    f"or a folder with one of {', '.join(_ENTRY_POINTS)}. Point `load` at one."
                )
        for agent in bricks.subagents(inputs, contents):
            if not isinstance(agent.header.get("tools", {}), dict):
                raise Refusal(
                    f'cli = "opencode" cannot read `tools` in the subagent {agent.name}. '
                    "Write it as a table, such as: tools: {write: false}"
                )

    def preferences(self) -> Preferences:
        named = (str(settings["model"]) for settings, _ in reversed(_user_settings()) if "model" in settings)
        provider, _, model = next(named, "").partition("/")
        return Preferences(provider or None, model or None, DEFAULT_LEVEL)

    def prepare(self, request: Request) -> Invocation:
        inputs, home = request.inputs, AgentHome(request)
        level = {} if inputs.thinking == DEFAULT_LEVEL else {"variant": inputs.thinking}
        servers, plugins = bricks.place_servers(home), _place_plugins(home)
        hook = {**level, "servers": list(servers), "plugins": plugins}
        config: Json = {
            "provider": _connect(home),
            "plugin": [home.write_hook(f"{OURS}/hook.js", "opencode_hook.js", hook), *plugins],
            "mcp": {name: _server(server) for name, server in servers.items()},
            "agent": {"general": {"disable": True}, "explore": {"disable": True}},
            "autoupdate": False,
            "share": "disabled",
            "snapshot": False,
        }
        if system := home.write_system_prompt():
            config["agent"]["build"] = {"prompt": f"{{file:{system}}}"}
        if not inputs.web:
            config["permission"] = dict.fromkeys(("webfetch", "websearch", "codesearch"), "deny")
        if request.answer:
            config["permission"] = {"*": "deny", "verdict": "allow"}
            home.env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        bricks.place_skills(home, f"{_CONFIG}/skills")
        for agent in bricks.subagents(inputs, request.contents):
            model = agent.header["model"]
            model = model if "/" in model and model != inputs.model else f"{inputs.provider}/{model}"
            text = agent.markdown(**level | agent.header | {"mode": "subagent", "model": model})
            home.write(f"{_CONFIG}/agents/{agent.name}.md", text)
            config["agent"].pop(agent.name, None)
        # In a variable, these settings win over the repository's own opencode.json.
        home.env |= {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "OPENCODE_DISABLE_MODELS_FETCH": "1"}
        # A title saves the request for one, which is billed and reported nowhere.
        argv = ["opencode", "run", "--format", "json", "--auto", "--thinking", "--title", "trysquare"]
        argv += ["--model", f"{inputs.provider}/{inputs.model}"]
        argv += [f"--variant={name}" for name in level.values()]
        return home.invocation([*argv, "--print-logs", "--log-level=ERROR"])

    def read(self, output: Output) -> Reading:
        return _OpencodeReader(output).read()


def _server(server: Json) -> Json:
    if "url" in server:
        return {"type": "remote", "url": server["url"]}
    return {"type": "local", "command": [server["command"], *server["args"]], "environment": server["env"]}


def _place_plugins(home: AgentHome) -> list[str]:
    """Place the plugins where local ones can import the kit that opencode installs in its config folder."""
    request = home.request
    sources = [file for brick in bricks.of_kind(request.inputs, "extension") for file in brick.files.values()]
    _skip_install(request.place.home / _CONFIG, (request.contents[source] for source in sources))
    own = request.place.tree / ".opencode"
    if own.is_dir() and not own.is_symlink() and not any(os.path.lexists(own / name) for name in _INSTALLED):
        _skip_install(own, (path.read_bytes() for path in own.rglob("*.[jt]s") if path.is_file()))
    return [inside for _, inside in bricks.place_extensions(home, f"{_CONFIG}/extensions")]


def _skip_install(folder: Path, scripts: Iterable[bytes]) -> None:
    """Spare every run an npm install, by a lock file that lists the kit, unless a script needs that kit."""
    if not any(_PLUGIN_KIT.encode() in script for script in scripts):
        (folder / "node_modules").mkdir(parents=True)
        lock = {"packages": {"": {"dependencies": {_PLUGIN_KIT: "*"}}}}
        (folder / "package-lock.json").write_text(json.dumps(lock))


def _login() -> logins.Login:
    folder = logins.user_folder("XDG_DATA_HOME", ".local/share")
    return logins.Login(folder / "opencode/auth.json", ".local/share/opencode/auth.json")


def _user_settings() -> list[tuple[Json, Path]]:
    """Return each layer of the user's settings with the folder that its paths start from. The last wins."""
    folder = logins.user_folder("XDG_CONFIG_HOME", ".config") / "opencode"
    files = [folder / name for name in ("config.json", "opencode.json", "opencode.jsonc")]
    files += [Path(name) for name in [os.environ.get("OPENCODE_CONFIG")] if name]
    variable = "OPENCODE_CONFIG_CONTENT"
    layers = [(logins.settings(file), file.parent) for file in files]
    return [*layers, (logins.parse_settings(os.environ.get(variable, ""), variable), Path())]


def _declared_providers() -> Json:
    """Return the providers of the user's settings, merged in order, with the files they refer to read."""
    providers: Json = {}
    for settings, base in _user_settings():
        providers = _merged(providers, _with_files(settings.get("provider", {}), base))
    return providers


def _with_files(providers: Json, base: Path) -> Json:
    def read(match: re.Match[str]) -> str:
        path = base / Path(match[1]).expanduser()
        return json.dumps(path.read_text().strip())[1:-1] if path.is_file() else match[0]

    return dict(json.loads(re.sub(r"\{file:([^}]+)\}", read, json.dumps(providers))))


def _merged(under: Json, over: Json) -> Json:
    both = [key for key in over if isinstance(under.get(key), dict) and isinstance(over[key], dict)]
    return under | over | {key: _merged(under[key], over[key]) for key in both}


def _connect(home: AgentHome) -> Json:
    request, declared, providers = home.request, _declared_providers(), {}
    for name in (names := bricks.providers(request.inputs, request.contents)):
        home.pass_provider(name)
        if request.endpoint:
            providers[name] = _scripted(name, declared.get(name, {}), request.inputs, request.endpoint)
        elif name in declared:
            providers[name] = home.adopt(name, declared[name], r"\{env:(\w+)\}")
            home.pass_on(declared[name].get("env", ()))
    # The catalogue that the user's opencode last fetched, so that no run fetches another.
    if (catalogue := logins.user_folder("XDG_CACHE_HOME", ".cache") / "opencode/models.json").is_file():
        home.env["OPENCODE_MODELS_PATH"] = home.write(f"{OURS}/models.json", catalogue.read_bytes())
        known = logins.content(catalogue) if not all(map(provider_hosts, names)) else {}
        home.need_hosts(named_hosts([known.get(name, {}).get("api") for name in names]))
    if keys := home.stored_keys(_login(), names):
        home.write(_login().name, keys)
        home.mask("auth.json", keys)
    return providers


def _scripted(name: str, declared: Json, inputs: Inputs, endpoint: str) -> Json:
    """Point a provider at the scripted model, keeping its models' settings where the protocol is served."""
    provider: Json = {"options": {"baseURL": endpoint, "apiKey": SCRIPTED_KEY}}
    kept = ("id", "reasoning", "variants", "limit")
    models = {
        id: {key: model[key] for key in kept if key in model}
        for id, model in declared.get("models", {}).items()
    }
    if name in _SCRIPTED_PROVIDERS:
        return provider | {"models": models}
    models.setdefault(inputs.model, {"variants": {inputs.thinking: {"reasoningEffort": inputs.thinking}}})
    package = declared["npm"] if declared.get("npm") in _SCRIPTED_PACKAGES else _SCRIPTED_PACKAGES[0]
    return provider | {"npm": package, "models": models}


class _OpencodeReader(OutputReader):
    """Reads opencode's output. The stream has the main session, and the hook's notes add the rest."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self.steps: set[str] = set()
        self.retry: Json = {}
        """This is the note of the last request, if it failed and was to be sent again."""
        self.noted_error: Json = {}
        self.overflowed = False
        self.unprinted: float = math.inf
        """Once the run is over, this counts its steps and errors that have not reached the stream."""

    def read(self) -> Reading:
        for notes in self.files(NOTES):
            self.feed(notes, self.take_note)
        self.feed(self.output.stdout, self.take)
        if failed := re.search("failed to load plugin.*", tail(self.output.stderr, 20_000)):
            self.spoil("setup_failed", failed[0])
        self.reading.final = self.unprinted <= 0 and not self.retry
        if self.reading.answer:
            self.end("finished")
        elif self.retry:
            wait = f"retry-after-ms {self.retry['next'] - self.retry['at']}" if "next" in self.retry else ""
            clues = f"{self.retry.get('status', '')} {wait}"
            self.fail(self.retry["retry"], clues, self.retry.get("at", 0) / 1000)
        elif self.overflowed:
            self.fail("the reply stopped with model_context_window_exceeded")
        if self.usage and self.output.inputs.thinking != DEFAULT_LEVEL:
            self.reading.thinking = self.output.inputs.thinking  # The hook stops a run at any other.
        self.reading.sessions = [notes for notes in self.files(NOTES) if notes.stat().st_size]
        return self.conclude()

    def take_note(self, note: Json) -> None:
        if note.get("ending") in ("mismatch", "setup_failed"):
            self.spoil(note["ending"], note["detail"])
        elif "answer" in note:
            self.reading.answer = judge_answer.parse(note["answer"])
        elif "retry" in note:
            self.retries += 1
            self.retry = note
        elif "working" in note:  # A step ends only after its tools, which may take long.
            self.retry = {}
        elif "idle" in note:
            self.unprinted = note["idle"]
        elif "step" in note:
            step, self.unprinted, self.overflowed = note["step"], math.inf, note.get("overflow", False)
            # A reply that was cut never gets as far as counting its output.
            why = _UNKNOWN_STOP if count(step["tokens"]["output"]) > 1 else _CUT
            self.retry = {} if step["reason"] in _WHOLE or self.overflowed else {"retry": why}
            self.retries += bool(self.retry)
            self.count_step(step)
        elif note["error"]["name"] != "MessageAbortedError":
            self.noted_error, self.retry, self.overflowed = note["error"], {}, False

    def count_step(self, step: Json) -> None:
        if step["id"] not in self.steps:
            self.steps.add(step["id"])
            tokens, cache = step["tokens"], step["tokens"]["cache"]
            output = count(tokens["output"]) + count(tokens["reasoning"])
            prompt = count(tokens["input"]), count(cache["read"]), count(cache["write"])
            self.spend(Usage(*prompt, output, turns=1, cost=price(step.get("cost"))))

    def take(self, event: Json) -> None:
        part = event.get("part", {})
        match event["type"]:
            case "step_start":
                self.resume()
            case "text":
                self.say(part["text"])
            case "reasoning":
                self.add(Event("reasoning", part["text"]))
            case "tool_use":
                self.take_call(part["tool"], part["state"])
            case "step_finish":
                self.count_step(part)
                self.unprinted -= 1
                if part["reason"] == "length":
                    self.cut_short()
                elif part["reason"] == "content-filter":
                    self.fail("the provider's content filter stopped its reply")
                elif part["reason"] == "stop":
                    self.end("finished")
            case "error" if event["error"]["name"] != "MessageAbortedError":
                self.unprinted -= 1
                # The stream is vague about some errors, such as an unknown model, which the hook has whole.
                vague = event["error"]["name"] == "UnknownError" and self.noted_error
                self.take_error(vague or event["error"], event.get("timestamp", 0) / 1000)

    def take_error(self, error: Json, at: float) -> None:
        name, data = error["name"], error.get("data", {})
        headers = data.get("responseHeaders", {})
        waits = [item for item in headers.items() if item[0].startswith("retry-after")]
        if name == "MessageOutputLengthError":
            self.cut_short()
        else:
            clues = f"{data.get('statusCode', '')} {name} {waits} {data.get('responseBody', '')}"
            self.fail(data.get("message") or name, clues, at)

    def take_call(self, name: str, state: Json) -> None:
        arguments = state.get("input", {})
        writes = [arguments["filePath"]] if name in ("write", "edit") and "filePath" in arguments else []
        writes += re.findall(r"(?m)^\*\*\* (?:\w+ File|Move to): (.+)$", arguments.get("patchText", ""))
        failed = state["status"] == "error" or bool(state.get("metadata", {}).get("exit"))
        result = state.get("output") or state.get("error", "")
        self.settle(self.call(name, arguments, writes), result, failed=failed)
