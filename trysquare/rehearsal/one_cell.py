"""Launches one cell's agent as a run would, with the scripted model in its provider's place."""

import msgspec
from msgspec import Struct

from trysquare.agents import agent, bricks
from trysquare.agents.files.agent_tree import declared_name
from trysquare.agents.files.cell_setup import CellSetup
from trysquare.errors import SetupFailed
from trysquare.execution import templates
from trysquare.execution.executor import AttemptSpec
from trysquare.execution.local import LocalExecutor
from trysquare.rehearsal.files_check import own_skills
from trysquare.rehearsal.script import TOOL_SEARCH, Received
from trysquare.rehearsal.server import ScriptedModel
from trysquare.rehearsal.skill_loading import script
from trysquare.spec.model import Contents, Inputs
from trysquare.workspace.files import remove
from trysquare.workspace.listing import Listing


class RehearsedCell(Struct, frozen=True):
    """Holds what came of rehearsing one cell."""

    inputs: Inputs
    """These are the cell's inputs, less the bricks that were left out."""
    setup: CellSetup | None
    received: Received | None
    heard: str
    """This holds the text of every request, and so of each skill that the model loaded."""
    failure: str = ""
    left_out: list[str] = []
    """These MCP servers need the network."""


def rehearse(
    executor: LocalExecutor, model: ScriptedModel, inputs: Inputs, contents: Contents
) -> RehearsedCell:
    inputs, left_out = _without_remote_servers(inputs, contents)
    source, folder = executor.fetch(inputs, None), executor.scratch / "temp/cell"
    try:
        template = templates.template(executor.host, inputs, source.commit, contents)
    except SetupFailed as failed:
        return RehearsedCell(inputs, None, None, "", f"setup_failed: {failed}", left_out)
    setup = CellSetup(inputs, contents, Listing.of_template(template))
    # Agents call a skill by its folder's name or by its header's.
    names = (called for name, file in own_skills(setup).items() for called in (name, declared_name(file)))
    model.script = script(agent(inputs.cli).tools, list(dict.fromkeys(filter(None, names))))
    model.received.clear()
    remove(folder)
    result = executor.attempt(AttemptSpec(inputs, contents, source.commit, endpoint=model.url), folder)
    failure = "" if result.ending == "finished" else f"{result.ending}: {result.detail}"
    # The first request that offers tools is the task's; a search for more of them completes it.
    requests = [request for request in model.received if request.tools] or model.received
    received = requests[len(requests) > 1 and TOOL_SEARCH in requests[0].tools] if requests else None
    heard = "\n".join(request.text for request in model.received)
    return RehearsedCell(inputs, setup, received, heard, failure, left_out)


def _without_remote_servers(inputs: Inputs, contents: Contents) -> tuple[Inputs, list[str]]:
    remote = {
        server.name: brick
        for brick, server in zip(bricks.of_kind(inputs, "mcp"), bricks.servers(inputs, contents), strict=True)
        if server.command is None or server.command.words[0] in bricks.DOWNLOADERS
    }
    kept = tuple(brick for brick in inputs.bricks if brick not in remote.values())
    return msgspec.structs.replace(inputs, bricks=kept), list(remote)
