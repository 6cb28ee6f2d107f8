"""Launches one cell's agent as a run would, with the scripted model in its provider's place."""

from functools import partial

import msgspec
from msgspec import Struct

from trysquare.agents import agent, bricks
from trysquare.execution.executor import AttemptSpec, Executor
from trysquare.rehearsal.script import TOOL_SEARCH, Received, Reply, ScriptedCall
from trysquare.rehearsal.server import ScriptedModel
from trysquare.spec.model import Contents, Inputs
from trysquare.workspace.files import remove
from trysquare.workspace.git import git

_DOWNLOADERS = {"npx", "bunx", "uvx", "pipx", "docker", "podman"}


class RehearsedCell(Struct, frozen=True):
    """Holds what came of rehearsing one cell."""

    inputs: Inputs
    """These are the cell's inputs, less the bricks that were left out."""
    received: Received | None
    failure: str = ""
    left_out: list[str] = []
    """These MCP servers need the network."""
    removed_rules: list[str] = []
    """This holds the text of the repository's rules files, where the cell removes them."""


def rehearse(executor: Executor, model: ScriptedModel, inputs: Inputs, contents: Contents) -> RehearsedCell:
    inputs, left_out = _without_remote_servers(inputs, contents)
    source, folder = executor.fetch(inputs, None), executor.scratch / "temp/cell"
    model.received.clear()
    remove(folder)
    result = executor.attempt(AttemptSpec(inputs, contents, source.commit, endpoint=model.url), folder)
    failure = "" if result.ending == "finished" else f"{result.ending}: {result.detail}"
    # The first request that offers tools is the task's; a search for more of them completes it.
    requests = [request for request in model.received if request.tools] or model.received
    received = requests[-1 if requests and TOOL_SEARCH in requests[0].tools else 0] if requests else None
    names = [name for name in agent(inputs.cli).rules_files if inputs.no_context and name in source.files]
    show = partial(git, source.folder, "cat-file", "--batch=", "--follow-symlinks")
    removed = [show(stdin=f"{source.commit}:{name}".encode()).decode(errors="replace") for name in names]
    return RehearsedCell(inputs, received, failure, left_out, removed)


def script(received: Received) -> Reply:
    searches = received.tools.get(TOOL_SEARCH, {}).get("type") == TOOL_SEARCH
    if searches and f"{TOOL_SEARCH}_call" not in received.text.split("\n"):
        return Reply(call=ScriptedCall(TOOL_SEARCH, {"query": "spawn agent"}))
    return Reply("This is a scripted reply.")


def _without_remote_servers(inputs: Inputs, contents: Contents) -> tuple[Inputs, list[str]]:
    remote = {
        server.name: brick
        for brick, server in zip(bricks.of_kind(inputs, "mcp"), bricks.servers(inputs, contents), strict=True)
        if server.command is None or server.command.words[0] in _DOWNLOADERS
    }
    kept = tuple(brick for brick in inputs.bricks if brick not in remote.values())
    return msgspec.structs.replace(inputs, bricks=kept), list(remote)
