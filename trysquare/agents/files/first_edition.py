"""Says what the first release gave an agent, so that its runs are rebuilt as they were and never mixed in."""

from msgspec.structs import replace

from trysquare.agents import bricks
from trysquare.agents.files.agent_tree import AgentTree
from trysquare.agents.files.cell_tree import cell_tree, files_of, joined
from trysquare.agents.layouts import COMMAND
from trysquare.spec.model import Contents, Inputs
from trysquare.workspace.files import File
from trysquare.workspace.listing import Listing, content

_RULES_FILES = {
    "pi": ("AGENTS.md", "CLAUDE.md"),
    "claude": ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"),
    "opencode": ("AGENTS.md", "CLAUDE.md", "CONTEXT.md"),
}


def as_recorded(inputs: Inputs) -> Inputs:
    """Return the inputs as the first release would have read them from the same scenario."""
    at_the_top = (
        replace(brick, files={name: key for name, key in brick.files.items() if "/" not in name})
        if brick.kind == "agents"
        else brick
        for brick in inputs.bricks
    )
    setup = inputs.cell_setup or inputs.setup
    return replace(inputs, edition=1, with_imports={}, setup=setup, cell_setup=None, bricks=tuple(at_the_top))


def placed_files(inputs: Inputs, contents: Contents, etalon: Listing) -> dict[str, File | None]:
    """Return what the first release put in the tree: the given files, and one rules file."""
    placed: dict[str, File | None] = {}
    for brick in bricks.of_kind(inputs, "files"):
        placed |= files_of(brick, contents)
    names = _RULES_FILES.get(inputs.cli, ("AGENTS.md",))
    present = [name for name in names if name in etalon.modes]
    added = contents[inputs.context_append] if inputs.context_append else b""
    if inputs.context:
        return placed | {names[0]: joined(contents[inputs.context], added)}
    if inputs.no_context:
        return placed | dict.fromkeys(present) | ({names[0]: joined(added)} if added else {})
    if added:
        own = AgentTree(COMMAND, etalon).file(name := (present or names)[0])
        placed[name] = joined(content(own) if own else b"", added)
    return placed


def gave_the_same(inputs: Inputs, contents: Contents, etalon: Listing | None) -> bool:
    """Say whether the first release gave the agent what these inputs give it now.

    Without the etalon at hand, that is known only of a cell that leaves the tree alone.
    """
    old = as_recorded(inputs)
    # Claude Code had its `fork` subagent, given files were untracked, and pi got unmapped names of tools.
    tools = inputs.cli == "pi" and any(
        "tools" in agent.header for agent in bricks.subagents(inputs, contents)
    )
    if (
        inputs.cli == "claude"
        or bricks.of_kind(inputs, "files")
        or tools
        or replace(inputs, edition=1) != old
    ):
        return False
    if not etalon:
        edits = inputs.context or inputs.no_context or inputs.context_append or inputs.bricks
        return not edits and inputs.cli in ("pi", "command")
    now = cell_tree(inputs, contents, etalon)
    then = AgentTree(now.layout, etalon.edited(placed_files(old, contents, etalon)))
    # Codex passed over a repository's hooks, and what opencode installed in its folder counted as work.
    installs = inputs.cli == "opencode" and etalon.under(".opencode")
    return now.files == then.files and not (installs or now.tables(now.layout.hooks))
