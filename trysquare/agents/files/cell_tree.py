"""Works out the tree that a cell's agent finds, by applying the cell's keys to the etalon's agent files."""

import posixpath
from collections.abc import Mapping

from trysquare.agents import agent, bricks
from trysquare.agents.files import settings
from trysquare.agents.files.agent_tree import AgentTree, declared_name
from trysquare.agents.layouts import Key, Role
from trysquare.spec.bricks import SKILL_FILE
from trysquare.spec.model import AgentFiles, Brick, Contents, Inputs
from trysquare.workspace.files import EXECUTABLE, REGULAR, File
from trysquare.workspace.listing import Listing, content


def cell_tree(inputs: Inputs, contents: Contents, etalon: Listing) -> AgentTree:
    """Return the tree after `agent_files`, then the rules, then the bricks."""
    tree = AgentTree(agent(inputs.cli).layout, etalon)
    if inputs.agent_files:
        tree = _with_agent_files(tree, inputs.agent_files, contents)
    if inputs.context or inputs.no_context:
        tree = _without_rules(tree)
    if inputs.context or inputs.context_append:
        tree = _with_rules(tree, inputs, contents)
    for brick in bricks.of_kind(inputs, "files"):
        tree = tree.edited(files_of(brick, contents))
    tree = _without_namesakes(tree, inputs, contents)
    # The agent's own program would add this, and an idle agent would seem to have changed the file.
    key, value = tree.layout.schema
    return tree.edited(
        {name: settings.with_key(name, file, key.name, value) for name, file in _holding(tree, key)}
    )


def files_of(holder: Brick | AgentFiles, contents: Contents) -> dict[str, File]:
    return {
        name: File(EXECUTABLE if name in holder.executable else REGULAR, contents[key])
        for name, key in holder.files.items()
    }


def rules_text(inputs: Inputs, contents: Contents, key: str) -> bytes:
    """Return the text of `context` or `context_append`, with what it imports."""
    found = inputs.with_imports.get(key) or getattr(inputs, key)
    return contents[found] if found else b""


def joined(first: bytes, second: bytes = b"") -> File:
    return File(REGULAR, first.rstrip(b"\r\n") + b"\n\n" + second if first and second else first or second)


def _with_agent_files(tree: AgentTree, source: AgentFiles, contents: Contents) -> AgentTree:
    new = files_of(source, contents)
    old = [*_own(tree), *(name for glob in source.also for name in tree.matching(glob))]
    tree = tree.edited({**dict.fromkeys(old), **new})
    # The new files may point to one that their source lacks and the etalon has.
    return tree.edited(dict.fromkeys(tree.files.keys() - new.keys()))


def _without_rules(tree: AgentTree) -> AgentTree:
    for key in tree.layout.rule_keys:
        tree = tree.edited(
            {name: settings.without(name, file, [key.name]) for name, file in _holding(tree, key)}
        )
    return tree.edited(dict.fromkeys(_own(tree, "rules")))


def _with_rules(tree: AgentTree, inputs: Inputs, contents: Contents) -> AgentTree:
    first, added = (rules_text(inputs, contents, key) for key in ("context", "context_append"))
    if name := tree.main_rules:
        return tree.edited({name: joined(content(tree.files[name].file), added)})
    # A file of a name that the agent prefers would turn off the rules that the tree has elsewhere.
    used = {posixpath.basename(name) for name in tree.of_role("rules")}
    name = next((name for name in tree.layout.preferred_rules if name in used), tree.layout.rules_file)
    return tree.edited({name: joined(first, added)})


def _without_namesakes(tree: AgentTree, inputs: Inputs, contents: Contents) -> AgentTree:
    """Take out each skill, subagent and MCP server that has the name of one in the cell's bricks."""
    skills, subagents = (bricks.names(inputs, kind) for kind in ("skills", "agents"))
    servers, key = [server.name for server in bricks.servers(inputs, contents)], tree.layout.servers
    edits: Mapping[str, File | None] = {
        **{
            f"{folder}/{name}": None
            for folder, files in tree.skills.items()
            if skills & {posixpath.basename(folder), declared_name(files[SKILL_FILE])}
            for name in files
        },
        **{file: None for file, name in tree.subagents.items() if name in subagents},
        **{name: settings.without(name, file, servers, key.name) for name, file in _holding(tree, key)},
    }
    return tree.edited(edits)


def _own(tree: AgentTree, role: Role | None = None) -> list[str]:
    """Return the files that are the agent's alone. One that they point to, such as a README, must stay."""
    return [name for name, found in tree.files.items() if not found.pointed_to and role in (None, found.role)]


def _holding(tree: AgentTree, key: Key) -> list[tuple[str, File]]:
    return [(name, tree.files[name].file) for name in key.files if name in tree.files]
