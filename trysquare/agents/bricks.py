"""Describes a cell's bricks in the terms that every agent shares, and places their files."""

import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec import Struct

from trysquare.agents.home import OURS, AgentHome
from trysquare.agents.hosts import named_hosts
from trysquare.sandbox.programs import locate
from trysquare.spec.bricks import SERVER_FILE, SKILL_FILE, Server, front_matter
from trysquare.spec.model import Brick, Contents, Inputs

DOWNLOADERS = {"npx", "bunx", "uvx", "pipx", "docker", "podman"}
"""An MCP server that one of these starts needs the network, which a rehearsal lacks."""


class Definition(Struct, frozen=True):
    """Holds the definition of a skill or a subagent."""

    name: str
    header: dict[str, Any]
    body: str

    def markdown(self, **settings: object) -> str:
        """Return the definition's file, with `settings` added to its header as JSON, which is YAML too."""
        header = self.header | {"name": self.name} | settings
        lines = [
            f"{key}: {json.dumps(value, ensure_ascii=False, default=str)}" for key, value in header.items()
        ]
        return "\n".join(["---", *lines, "---", self.body])


def of_kind(inputs: Inputs, kind: str) -> list[Brick]:
    return [brick for brick in inputs.bricks if brick.kind == kind]


def subagent_name(file: str) -> str:
    return PurePosixPath(file).name.removesuffix(".md")


def names(inputs: Inputs, kind: str) -> set[str]:
    """Return the names of the skills or of the subagents in the cell's bricks, without reading them."""
    files = (file for brick in of_kind(inputs, kind) for file in brick.files)
    return {subagent_name(file) if kind == "agents" else file.partition("/")[0] for file in files}


def skills(inputs: Inputs, contents: Contents) -> Iterator[Definition]:
    for brick in of_kind(inputs, "skills"):
        for file, content in brick.files.items():
            name, *rest = PurePosixPath(file).parts
            if rest == [SKILL_FILE]:
                yield Definition(name, *front_matter(contents.text(content)))


def subagents(inputs: Inputs, contents: Contents) -> Iterator[Definition]:
    for brick in of_kind(inputs, "agents"):
        for file, content in brick.files.items():
            header, body = front_matter(contents.text(content), subagent=True)
            model = brick.model or str(header["model"])
            header["model"] = inputs.model if model == "inherit" else model
            yield Definition(subagent_name(file), header, body)


def servers(inputs: Inputs, contents: Contents) -> Iterator[Server]:
    for brick in of_kind(inputs, "mcp"):
        yield msgspec.json.decode(contents[brick.files[SERVER_FILE]], type=Server)


def providers(inputs: Inputs, contents: Contents) -> list[str]:
    """Return the cell's provider, and those that its subagents name as `provider/model`."""
    models = [agent.header["model"] for agent in subagents(inputs, contents)]
    return list(dict.fromkeys([inputs.provider, *(model.split("/")[0] for model in models if "/" in model)]))


def place_skills(home: AgentHome, folder: str) -> None:
    for brick in of_kind(home.request.inputs, "skills"):
        home.place(brick, folder)


def place_extensions(home: AgentHome, folder: str = f"{OURS}/extensions") -> list[tuple[Path, str]]:
    """Place each extension, and return where it is on this machine and where the agent finds it."""
    request, placed = home.request, []
    for number, brick in enumerate(of_kind(request.inputs, "extension")):
        if brick.repo:
            checkout = request.pinned[f"{brick.repo}@{brick.tag}"]
            home.reads.append(checkout)
            placed.append((checkout / brick.load, str(checkout / brick.load)))
        else:
            home.place(brick, f"{folder}/{number}")
            name = f"{folder}/{number}/{brick.load}"
            placed.append((request.place.home / name, home.inside(name)))
    return placed


def place_servers(home: AgentHome) -> dict[str, dict[str, Any]]:
    """Place each MCP server, and return it by name as `{"url"}` or `{"command", "args", "env"}`."""
    request, placed = home.request, dict[str, dict[str, Any]]()
    for server in servers(request.inputs, request.contents):
        if server.command is None:
            placed[server.name] = {"url": server.url}
            home.need_hosts(named_hosts(server.url))
            continue
        argv, reads = locate(server.command, request.contents, request.place.home / OURS / server.name)
        home.reads += reads
        placed[server.name] = {"command": argv[0], "args": argv[1:], "env": server.env}
    return placed
