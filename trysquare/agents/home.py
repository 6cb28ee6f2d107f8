"""Fills an agent's fresh home and environment."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from trysquare.agents import judge_answer, logins
from trysquare.agents.base import Invocation, Request
from trysquare.agents.hosts import named_hosts, provider_hosts, subscription_hosts
from trysquare.agents.variables import CLOUD_FILES, FILE_VARIABLES, NETWORK, provider_variables
from trysquare.network.door import PROXY_VARIABLES
from trysquare.spec.model import Brick

OURS = ".trysquare"
"""This folder of the home holds the files that no agent looks for by itself."""
NOTES = f"{OURS}/notes.jsonl"
"""A hook writes to this file what its agent's own output leaves out."""
SCRIPTED_KEY = "scripted-key"
_LOCATES_HOME = re.compile(r"HOME|XDG_\w+")


class AgentHome:
    """Collects the files and variables that an agent starts with. A rehearsal gets no credentials."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.env: dict[str, str] = {}
        self.reads: list[Path] = []
        self.hosts: list[str] = named_hosts(request.endpoint)
        self.login: logins.Login | None = None
        self.secrets: dict[str, str] = {}
        self.pass_on(NETWORK)
        if request.endpoint:
            # The scripted model forwards nothing, so as a proxy it is a dead end.
            self.env |= dict.fromkeys(PROXY_VARIABLES, request.endpoint)
            self.env |= dict.fromkeys(("NO_PROXY", "no_proxy"), str(urlsplit(request.endpoint).hostname))

    @property
    def tree(self) -> Path:
        """Return the tree's path as the agent knows it. Links are resolved only when there is no sandbox."""
        inside = self.request.inside.tree
        return inside.resolve() if inside == self.request.place.tree else inside

    def inside(self, name: str) -> str:
        return str(self.request.inside.home / name)

    def write(self, name: str, content: object) -> str:
        """Write bytes and text as they are, and anything else as JSON. Return the agent's path to it."""
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content, default=str)).encode()
        self._path(name).write_bytes(content)
        return self.inside(name)

    def write_hook(self, name: str, source: str, settings: Mapping[str, object]) -> str:
        """Write one of this package's scripts, which finds its settings in `SETTINGS`."""
        script = Path(__file__).with_name(source).read_text()
        schema = judge_answer.schema(self.request.answer) if self.request.answer else None
        settings = {**settings, "schema": schema, "notes": self.write(NOTES, b"")}
        return self.write(name, f"const SETTINGS = {json.dumps(settings)};\n{script}")

    def write_system_prompt(self) -> str | None:
        system = self.request.inputs.system
        return self.write(f"{OURS}/system.md", self.request.contents[system]) if system else None

    def place(self, brick: Brick, folder: str) -> None:
        for name, content in brick.files.items():
            self.write(f"{folder}/{name}", self.request.contents[content])
        for name in brick.executable:
            self._path(f"{folder}/{name}").chmod(0o755)

    def pass_on(self, names: Iterable[str], variables: Mapping[str, str] = os.environ) -> None:
        for name in () if self.request.endpoint else names:
            if not (value := variables.get(name)):
                continue
            if name in FILE_VARIABLES and Path(value).exists():
                self.reads.append(Path(value).absolute())
                value = str(self.reads[-1])
                self.mask(name, logins.content(self.reads[-1]))
            elif password := re.match(r"(?:\w+://)?[^/@:]*:([^/]+)@", value):
                self.secrets[name] = password[1]
            else:
                self.mask("", {name: value})
            self.env[name] = value
            self.need_hosts(named_hosts(value) if name not in NETWORK else ())

    def adopt(self, label: str, settings: dict[str, Any], reference: str) -> dict[str, Any]:
        """Return the user's settings, after passing on the variables they name and masking their keys."""
        text = json.dumps(settings)
        self.pass_on(name for name in re.findall(reference, text) if not _LOCATES_HOME.fullmatch(name))
        filled = re.sub(reference, lambda match: json.dumps(os.environ.get(match[1], ""))[1:-1], text)
        self.mask(label, json.loads(filled))
        self.need_hosts(named_hosts({k: v for k, v in json.loads(filled).items() if k != "headers"}))
        return settings

    def pass_provider(self, provider: str) -> None:
        self.pass_on(provider_variables(provider))
        self.need_hosts(provider_hosts(provider))
        for name in () if self.request.endpoint else CLOUD_FILES.get(provider, ()):
            if (path := Path.home() / name).exists() and not self._path(name).is_symlink():
                self._path(name).symlink_to(path.resolve())
                self.reads.append(path.resolve())
                self.mask(path.name, logins.content(path))

    def need_hosts(self, hosts: Iterable[str]) -> None:
        """Let the agent reach these hosts. In a rehearsal it reaches only the scripted model."""
        self.hosts += () if self.request.endpoint else hosts

    def mask(self, label: str, settings: object) -> None:
        """Note the credentials among settings that the agent can read."""
        self.secrets |= logins.credentials(label, settings)

    def share_login(self, login: logins.Login, providers: Iterable[str]) -> bool:
        """Have the user's stored login lent to the agent, and return whether there is one."""
        if self.request.endpoint or not login.file.is_file():
            return False
        self.login = login
        if any("refresh" in label.lower() for label in logins.credentials("", logins.content(login.file))):
            self.need_hosts(host for provider in providers for host in subscription_hosts(provider))
        return True

    def stored_keys(self, login: logins.Login, providers: Iterable[str]) -> dict[str, Any]:
        """Return the plain keys of these providers, or have their entries lent if one can be renewed."""
        stored = {} if self.request.endpoint else logins.content(login.file)
        entries = {name: stored[name] for name in providers if isinstance(stored.get(name), dict)}
        if renewable := [name for name, entry in entries.items() if entry.get("type") == "oauth"]:
            self.share_login(replace(login, keys=tuple(entries)), renewable)
            return {}
        return entries

    def invocation(self, argv: list[str]) -> Invocation:
        return Invocation(argv, self.env, self.reads, self.secrets, self.hosts, self.login)

    def _path(self, name: str) -> Path:
        path = self.request.place.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
