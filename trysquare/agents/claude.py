"""Launches Claude Code (https://code.claude.com) and reads its output."""

import json
import os
import re
import shlex
from pathlib import Path

import msgspec

from trysquare.agents import bricks, judge_answer, layouts, logins, tool_names
from trysquare.agents.base import Invocation, Output, Preferences, Reading, Request
from trysquare.agents.cell_checks import DEFAULT_LEVEL, check_cell, check_slash_command
from trysquare.agents.home import OURS, SCRIPTED_KEY, AgentHome
from trysquare.agents.output_reader import Json, OutputReader, count, epoch, price, text_of
from trysquare.agents.variables import NETWORK, provider_variables
from trysquare.archive.records import Event, Usage, total
from trysquare.errors import Refusal, suggestion
from trysquare.spec.model import Contents, Inputs

_HOME = ".claude"
_SERVERS = f"{OURS}/mcp.json"
_LEVELS = ("low", "medium", "high", "xhigh", "max", DEFAULT_LEVEL)
# By provider: its name among the other agents, and the variables that only Claude Code reads.
_PROVIDERS = {
    "anthropic": ("anthropic", "CLAUDE_CODE_OAUTH_TOKEN"),
    "bedrock": ("amazon-bedrock", "ANTHROPIC_BEDROCK_BASE_URL"),
    "vertex": ("google-vertex", "ANTHROPIC_VERTEX_PROJECT_ID ANTHROPIC_VERTEX_BASE_URL CLOUD_ML_REGION"),
    "foundry": ("anthropic-foundry", "ANTHROPIC_FOUNDRY_RESOURCE ANTHROPIC_FOUNDRY_BASE_URL"),
}
# Nobody is there to approve a tool, and skipping the permission checks is refused to root.
_TOOLS = ("Bash", "Edit", "Write", "Read", "NotebookEdit", "Skill", "Agent")
_WEB_TOOLS = ("WebFetch", "WebSearch")
_RULES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/**")
_PLUGIN_PARTS = {".claude-plugin", "skills", "agents", "commands", "hooks", ".mcp.json"}
_MENTION = re.compile(r'(?<!\S)@(?:"([^"]+)"|([^\s#]+)\b)')


class Claude:
    program: str | None = "claude"
    layout = layouts.CLAUDE
    tools = tool_names.CLAUDE

    def check(self, inputs: Inputs, contents: Contents, *, judge: bool = False) -> None:
        check_cell(inputs, contents, _LEVELS)
        check_slash_command(inputs, contents, [skill.name for skill in bricks.skills(inputs, contents)])
        if inputs.provider not in _PROVIDERS:
            raise Refusal(
                f'cli = "claude" has no provider {inputs.provider!r}. '
                f"{suggestion(inputs.provider, _PROVIDERS)} "
                'For a gateway, use "anthropic" and set ANTHROPIC_BASE_URL.'
            )
        for mention in () if judge else _mentions(inputs, contents):
            if re.search(r"^[.~]*/|\.[a-z]{1,4}$", mention):
                raise _inlined(mention)
        for brick in bricks.of_kind(inputs, "extension"):
            if brick.files:
                _check_plugin({part for name in brick.files for part in name.split("/")[1:2]})

    def preferences(self) -> Preferences:
        settings = logins.settings(_user_folder() / "settings.json")
        variables = {**os.environ, **settings.get("env", {})}
        used = (n for n in _PROVIDERS if str(variables.get(f"CLAUDE_CODE_USE_{n.upper()}")) in ("1", "true"))
        model = variables.get("ANTHROPIC_MODEL") or settings.get("model")
        return Preferences(next(used, "anthropic"), model, settings.get("effortLevel", DEFAULT_LEVEL))

    def prepare(self, request: Request) -> Invocation:
        inputs, home = request.inputs, AgentHome(request)
        level = {} if inputs.thinking == DEFAULT_LEVEL else {"effort": inputs.thinking}
        home.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        home.env["CLAUDE_AGENT_SDK_DISABLE_BUILTIN_AGENTS"] = "1"
        home.env["CLAUDE_CODE_FORK_SUBAGENT"] = "0"
        above = {re.sub(r"[][*?(){}!]", r"\\\g<0>", str(path)) for path in home.tree.parents}
        settings = _connect(home) | {
            "autoMemoryEnabled": False,
            "claudeMdExcludes": [str(Path(folder, name)) for folder in sorted(above) for name in _RULES],
        }
        argv = ["claude", "--print", "--output-format", "stream-json", "--verbose", "--strict-mcp-config"]
        argv += ["--model", inputs.model, *(f"--{name}={value}" for name, value in level.items())]
        argv += ["--settings", home.write(f"{OURS}/settings.json", settings)]
        if system := home.write_system_prompt():
            argv += ["--system-prompt-file", system]
        if request.answer:
            # What a judge reads was written by an agent, and may mention any file.
            home.env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"
            schema = json.dumps(judge_answer.schema(request.answer))
            return home.invocation([*argv, "--json-schema", schema, "--tools="])
        for mention in _mentions(inputs, request.contents):
            if os.path.exists(request.place.tree / mention):  # noqa: PTH110 - Path.exists raises on a long word
                raise _inlined(mention)
        bricks.place_skills(home, f"{_HOME}/skills")
        for agent in bricks.subagents(inputs, request.contents):
            home.write(f"{_HOME}/agents/{agent.name}.md", agent.markdown(**level | agent.header))
        return home.invocation([*argv, "--permission-mode", "acceptEdits", *_tool_options(home)])

    def read(self, output: Output) -> Reading:
        return _ClaudeReader(output).read()


def _mentions(inputs: Inputs, contents: Contents) -> list[str]:
    return [quoted or bare for quoted, bare in _MENTION.findall(contents.text(inputs.prompt))]


def _inlined(mention: str) -> Refusal:
    return Refusal(
        f'cli = "claude" would add the content of @{mention} to the prompt, which others get as written. '
        "Remove the @, or put the word in backticks."
    )


def _check_plugin(parts: set[str]) -> None:
    if not parts & _PLUGIN_PARTS:
        raise Refusal(
            'cli = "claude" takes an extension only as a plugin: a folder with .claude-plugin/plugin.json. '
            "Point `load` at one, or keep this brick to the cells of another cli."
        )


def _tool_options(home: AgentHome) -> list[str]:
    """Return the options for tools, plugins and MCP servers.

    `--strict-mcp-config` shuts out the servers above the tree, so those of the tree and plugins are named.
    """
    options, servers = [], logins.settings(home.request.place.tree / ".mcp.json").get("mcpServers", {})
    for path, inside in bricks.place_extensions(home):
        _check_plugin({part.name for part in path.glob("*")})
        options += ["--plugin-dir", inside]
        declared = json.dumps(logins.settings(path / ".mcp.json"))
        own = json.loads(declared.replace("${CLAUDE_PLUGIN_ROOT}", json.dumps(inside)[1:-1]))
        servers |= own.get("mcpServers", own)
    given = bricks.place_servers(home)
    for server in given.values():
        server["type"] = "http" if "url" in server else "stdio"
    for file, group in ((f"{OURS}/other-mcp.json", servers), (_SERVERS, given)):
        options += ["--mcp-config", home.write(file, {"mcpServers": group})] if group else []
    tools = [*_TOOLS, *(f"mcp__{name}" for name in servers | given)]
    if home.request.inputs.web:
        tools += _WEB_TOOLS
    else:
        options.append(f"--disallowedTools={','.join(_WEB_TOOLS)}")
    return [*options, f"--allowedTools={','.join(tools)}"]


def _user_folder() -> Path:
    return logins.user_folder("CLAUDE_CONFIG_DIR", _HOME)


def _login() -> logins.Login:
    return logins.Login(_user_folder() / ".credentials.json", f"{_HOME}/.credentials.json")


def _connect(home: AgentHome) -> Json:
    """Give Claude Code its login and endpoint, and return the settings that the connection needs."""
    provider, endpoint = home.request.inputs.provider, home.request.endpoint
    if endpoint:
        home.env |= {"ANTHROPIC_BASE_URL": endpoint, "ANTHROPIC_API_KEY": SCRIPTED_KEY}
        # Again as settings, or the repository's own could send the request elsewhere.
        return {"env": home.env | {f"CLAUDE_CODE_USE_{name.upper()}": "" for name in [*_PROVIDERS][1:]}}
    common_name, own = _PROVIDERS[provider]
    settings = logins.settings(_user_folder() / "settings.json")
    names = [*NETWORK, *provider_variables(common_name), *own.split()]
    home.pass_provider(common_name)
    variables = {**os.environ, **{name: str(value) for name, value in settings.get("env", {}).items()}}
    home.pass_on([*names, "ANTHROPIC_CUSTOM_HEADERS"], variables)
    if provider != "anthropic":
        home.env[f"CLAUDE_CODE_USE_{provider.upper()}"] = "1"
        return {}
    home.share_login(_login(), [provider])
    state = logins.content(logins.user_folder("CLAUDE_CONFIG_DIR", "") / ".claude.json")
    if console_login := {name: state[name] for name in ("primaryApiKey",) if name in state}:
        home.write(".claude.json", console_login)
        home.mask("", console_login)
    if not settings.get("apiKeyHelper"):
        return {}
    key = home.secrets["apiKeyHelper"] = logins.key_from(settings["apiKeyHelper"])
    return {"apiKeyHelper": shlex.join(["cat", home.write(f"{OURS}/key", key)])}


class _ClaudeReader(OutputReader):
    """Reads Claude Code's output. A run that was stopped has no totals, and is summed from its sessions."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self.replies: dict[str, Usage] = {}
        """Each block of a reply repeats its usage, so this keeps one usage for each message id."""
        self.totals = Usage()
        self.model = output.inputs.model
        self.compactions = 0
        self.cap = ""
        """While the subscription is used up, this says so and gives the time of its reset."""
        self.open_turns = 0
        """Each `init` starts a turn and a `result` ends one, but results can be held back."""
        self.background = self.unheard = self.wakes_up = False
        """These say that a task runs, that one ended unknown to the model, and that a wake-up is set."""

    def read(self) -> Reading:
        self.feed(self.output.stdout, self.take)
        self.reading.sessions = self.files(f"{_HOME}/projects/**/*.jsonl")
        for session in self.reading.sessions:
            self.feed(session, self.take_entry)
        summed = total(self.replies.values()) or Usage(turns=0)
        best = self.totals if self.totals.tokens >= summed.tokens else summed
        self.spend(msgspec.structs.replace(best, turns=(summed.turns or 0) + self.compactions))
        return self.conclude()

    def take(self, event: Json) -> None:
        main = not event.get("parent_tool_use_id")
        match event["type"], event.get("subtype"):
            case "system", "init":
                self.take_start(event)
            case "system", "api_retry":
                self.retries += 1
                status, delay = event.get("error_status") or "no answer", event.get("retry_delay_ms")
                self.take_failure(f"the request failed: {status}, {event.get('error')}", event, delay)
            case "system", "compact_boundary":
                self.compactions += 1
                self.resume()
            case "system", "background_tasks_changed":
                self.background, self.unheard = bool(event["tasks"]), True
            case "rate_limit_event", _:
                limit = event["rate_limit_info"]
                capped = limit["status"] == "rejected" and not limit.get("isUsingOverage")
                self.cap = (
                    f"usage limit resetsAt {limit['resetsAt']}" if capped and limit.get("resetsAt") else ""
                )
            case "assistant", _ if self.count_reply(event):
                self.resume()
                for block in event["message"]["content"]:
                    self.take_block(block, main=main)
            case "user", _:
                self.unheard &= not main
                for block in event["message"]["content"]:
                    if call := self.calls.pop(block.get("tool_use_id"), None):
                        self.settle(call, text_of(block.get("content")), failed=bool(block.get("is_error")))
            case "result", _:
                self.take_result(event)

    def take_start(self, event: Json) -> None:
        self.open_turns, self.unheard, self.reading.final = self.open_turns + 1, False, False
        self.model = event["model"]  # With its alias resolved.
        given = [name for file in self.files(_SERVERS) for name in logins.content(file)["mcpServers"]]
        for server in event.get("mcp_servers", ()):
            if server["name"] in given and server["status"] in ("failed", "needs-auth"):
                self.spoil("setup_failed", f"the MCP server {server['name']} did not start")
        for error in event.get("plugin_errors", ()):
            self.spoil("setup_failed", f"a plugin did not load: {error.get('message')}")

    def count_reply(self, event: Json) -> bool:
        """Count a reply's usage, and return whether it is whole and a model's, not a reworded error."""
        message = event["message"]
        if message["model"] == "<synthetic>":
            return False
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
        fresh, read, written, output = (count(message["usage"].get(name)) for name in names)
        usage = Usage(fresh, read, written, output, turns=int(not event.get("aborted")))
        known = self.replies.get(message["id"], usage)
        self.replies[message["id"]] = usage if usage.tokens > known.tokens else known
        return bool(usage.turns)

    def take_block(self, block: Json, *, main: bool) -> None:
        if block["type"] == "tool_use":
            name, arguments = block["name"], block["input"]
            self.wakes_up |= name == "ScheduleWakeup"
            path = arguments.get("file_path") or arguments.get("notebook_path")
            writes = [path] if path and name in ("Write", "Edit", "NotebookEdit") else []
            call = self.calls[block["id"]] = self.call(name, arguments, writes)
            call.by_subagent = not main
        elif block["type"] == "text" and main:
            self.say(block["text"])
        elif block.get("thinking") and main:
            self.add(Event("reasoning", block["thinking"]))

    def take_result(self, event: Json) -> None:
        self.take_totals(event)
        message = event.get("result") or "; ".join(event.get("errors") or ())
        self.open_turns -= 1
        busy = self.open_turns > 0 or self.background or self.unheard or self.wakes_up
        self.reading.final = event["subtype"] == "success" and not (busy or event.get("queued_turn_count"))
        if not event["is_error"]:
            denied = sorted({denial["tool_name"] for denial in event.get("permission_denials", ())})
            self.end("finished", f"Claude Code denied calls to {', '.join(denied)}" if denied else "")
            self.reading.answer = judge_answer.parse(event.get("structured_output"))
        elif "max_output_tokens" in (event.get("api_error"), event.get("terminal_reason")):
            self.cut_short(message)
        elif event.get("stop_reason") == "refusal":
            self.fail(message, "refusal")
        elif event.get("terminal_reason") == "api_error" or event["subtype"] == "success":
            self.take_failure(message, event)
        elif self.reading.ending != "provider_error":
            self.end("crashed", message or event["subtype"])

    def take_failure(self, message: str, event: Json, delay: float | None = None) -> None:
        status = event.get("api_error_status") or event.get("error_status")
        clues = [status, event.get("api_error"), event.get("api_error_type"), event.get("terminal_reason")]
        clues += [status == 429 and self.cap, delay and f"retry-after-ms {delay}"]
        self.fail(message, " ".join(str(clue) for clue in clues if clue), epoch(event.get("written_at")))

    def take_totals(self, event: Json) -> None:
        """Keep a result's totals, which include earlier results, subagents and requests that were cut."""
        models = event["modelUsage"].values()
        names = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
        fresh, read, written, output = (sum(count(model.get(name)) for model in models) for name in names)
        guessed = any(model.get("costBasis") == "unknown" for model in models)
        cost = None if guessed else price(event.get("total_cost_usd"))
        self.totals = Usage(fresh, read, written, output, cost=cost)

    def take_entry(self, entry: Json) -> None:
        """Read an entry of a session, which alone has true output counts and the effort that was sent."""
        if entry["type"] == "user" and not entry["isSidechain"]:
            pattern = r"<command-message>.*\n<command-name>/(.+)</command-name>"
            if skill := re.match(pattern, text_of(entry["message"]["content"])):
                self.reading.transcript.skills_expanded.append(skill[1])
        elif entry["type"] == "assistant" and self.count_reply(entry) and not entry["isSidechain"]:
            # A skill may choose its own model and effort.
            by_skill, effort = "attributionSkill" in entry, entry.get("effort")
            served, asked = entry["message"]["model"], self.output.inputs.thinking
            self.answered_by(served, entry.get("requestedModel", served) if by_skill else self.model)
            if asked == DEFAULT_LEVEL or by_skill:
                self.reading.thinking = self.reading.thinking or effort
            elif effort:
                self.thought_at(effort)
            elif "requestedModel" in entry:  # Older sessions record neither.
                self.thought_at("none", f'. For a model without levels, set thinking = "{DEFAULT_LEVEL}"')
