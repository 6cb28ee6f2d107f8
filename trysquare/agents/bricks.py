"""A cell's bricks in the terms that every agent shares."""

import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec import Struct

from trysquare.agents.launch import OURS, Launch
from trysquare.sandbox.programs import locate
from trysquare.spec.bricks import SERVER_FILE, SKILL_FILE, Server, front_matter
from trysquare.spec.model import Brick, Contents, Inputs


class Definition(Struct, frozen=True):
    """A skill or a subagent."""

    name: str
    header: dict[str, Any]
    body: str

    def markdown(self, **settings: object) -> str:
        """With these settings over those of its header. JSON is YAML too."""
        header = self.header | {"name": self.name} | settings
        lines = [
            f"{key}: {json.dumps(value, ensure_ascii=False, default=str)}" for key, value in header.items()
        ]
        return "\n".join(["---", *lines, "---", self.body])


def of_kind(inputs: Inputs, kind: str) -> list[Brick]:
    return [brick for brick in inputs.bricks if brick.kind == kind]


def skills(inputs: Inputs, contents: Contents) -> Iterator[Definition]:
    for brick in of_kind(inputs, "skills"):
        for file, content in brick.files.items():
            name, *rest = PurePosixPath(file).parts
            if rest == [SKILL_FILE]:
                yield Definition(name, *front_matter(contents.text(content)))


def subagents(inputs: Inputs, contents: Contents) -> Iterator[Definition]:
    for brick in of_kind(inputs, "agents"):
        for file, content in brick.files.items():
            header, body = front_matter(contents.text(content))
            model = brick.model or str(header["model"])
            header["model"] = inputs.model if model == "inherit" else model
            yield Definition(file.removesuffix(".md"), header, body)


def servers(inputs: Inputs, contents: Contents) -> Iterator[Server]:
    for brick in of_kind(inputs, "mcp"):
        yield msgspec.json.decode(contents[brick.files[SERVER_FILE]], type=Server)


def providers(inputs: Inputs, contents: Contents) -> list[str]:
    """The cell's, and those that its subagents name as `provider/model`."""
    models = [agent.header["model"] for agent in subagents(inputs, contents)]
    return list(dict.fromkeys([inputs.provider, *(model.split("/")[0] for model in models if "/" in model)]))


def place_skills(launch: Launch, folder: str) -> None:
    for brick in of_kind(launch.request.inputs, "skills"):
        launch.place(brick, folder)


def place_extensions(launch: Launch, folder: str = f"{OURS}/extensions") -> list[tuple[Path, str]]:
    """Where each extension is on this machine, and where the agent finds it."""
    request, placed = launch.request, []
    for number, brick in enumerate(of_kind(request.inputs, "extension")):
        if brick.repo:
            checkout = request.pinned[f"{brick.repo}@{brick.tag}"]
            launch.reads.append(checkout)
            placed.append((checkout / brick.load, str(checkout / brick.load)))
        else:
            launch.place(brick, f"{folder}/{number}")
            name = f"{folder}/{number}/{brick.load}"
            placed.append((request.place.home / name, launch.inside(name)))
    return placed


def place_servers(launch: Launch) -> dict[str, dict[str, Any]]:
    """Each MCP server as `{"url"}` or `{"command", "args", "env"}`, by name."""
    request, placed = launch.request, dict[str, dict[str, Any]]()
    for server in servers(request.inputs, request.contents):
        if server.command is None:
            placed[server.name] = {"url": server.url}
            continue
        argv, reads = locate(server.command, request.contents, request.place.home / OURS / server.name)
        launch.reads += reads
        placed[server.name] = {"command": argv[0], "args": argv[1:], "env": server.env}
    return placed
