"""Checks that a cell's treatment is in what the model received."""

import re
from collections.abc import Iterator

from trysquare.agents import bricks
from trysquare.agents.files.cell_setup import CellSetup
from trysquare.agents.files.startup import local_servers, obstacles
from trysquare.agents.model_names import same_model
from trysquare.rehearsal.files_check import ASIDES, file_faults, flat
from trysquare.rehearsal.one_cell import RehearsedCell
from trysquare.rehearsal.script import Received
from trysquare.spec.model import Contents

_DESCRIPTION_START = 40


def faults(cell: RehearsedCell, reference: RehearsedCell | None, contents: Contents) -> Iterator[str]:
    if cell.failure or not (cell.received and cell.setup):
        yield cell.failure or "the model received no request"
        return
    inputs, received = cell.inputs, cell.received
    heard = flat(received.text)
    for key in ("prompt", "context", "context_append", "system"):
        text = (
            contents.text(digest) if (digest := inputs.with_imports.get(key) or getattr(inputs, key)) else ""
        )
        # A leading command is replaced by what it stands for.
        text = re.sub(r"\A/[\w:-]+\s", "", f"{text}\n") if key == "prompt" else ASIDES.sub("", text)
        if absent := next((line for line in text.split("\n") if flat(line) not in heard), None):
            yield f"`{key}` does not reach the model: it lacks {absent.strip()[:80]!r}"
    yield from file_faults(cell.setup, flat(cell.heard))
    found = obstacles(cell.setup.tree, on_this_machine=not inputs.image)
    yield from (obstacle.text for obstacle in found if obstacle.file in cell.setup.brought)
    yield from (
        f"{brick} is not offered to the model" for brick in _absent_bricks(cell, cell.setup, heard, contents)
    )
    if not same_model(inputs.model, received.model):
        yield f"the request is for the model {received.model}, not {inputs.model}"
    if reference and reference.received and _same_level(cell, received, reference, reference.received):
        yield f"thinking {inputs.thinking} makes the same request as {reference.inputs.thinking}"


def _absent_bricks(cell: RehearsedCell, setup: CellSetup, heard: str, contents: Contents) -> Iterator[str]:
    for kind, listed in (("skill", bricks.skills), ("subagent", bricks.subagents)):
        for definition in listed(cell.inputs, contents):
            # Long descriptions are shortened, and a skill may be meant only for the prompt to name.
            start = flat(definition.header["description"])[:_DESCRIPTION_START]
            offered = definition.name in heard and start in heard
            if not (offered or definition.header.get("disable-model-invocation")):
                yield f"the {kind} {definition.name}"
    servers = [server.name for server in bricks.servers(cell.inputs, contents)]
    for file, server, argv in local_servers(setup.tree):
        servers += [server] if file in setup.brought and argv[0] not in bricks.DOWNLOADERS else []
    for server in servers:
        name = re.sub(r"[\W_]", ".", server)
        tools = " ".join(cell.received.tools if cell.received else ())
        if not (re.search(rf"mcp__{name}(__|\b)", heard) or re.search(rf"\b{name}_", tools)):
            yield f"the MCP server {server}"


def _same_level(cell: RehearsedCell, ours: Received, reference: RehearsedCell, theirs: Received) -> bool:
    """Return whether the agent turns two levels into one request. A format may word a level in any field."""

    def settings(received: Received) -> dict[str, object]:
        return {key: value for key, value in received.body.items() if re.search("think|reason|output", key)}

    comparable = (cell.inputs.cli, ours.model) == (reference.inputs.cli, theirs.model)
    differ = cell.inputs.thinking != reference.inputs.thinking
    return comparable and differ and ours.thinking == theirs.thinking and settings(ours) == settings(theirs)
