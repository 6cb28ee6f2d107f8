"""Describes all that a cell's agent gets, in the tree and in its home, so that two cells can be compared."""

import posixpath
from functools import cached_property

from msgspec.structs import replace

from trysquare.agents import bricks
from trysquare.agents.files.agent_tree import AgentTree, declared_name
from trysquare.agents.files.cell_tree import cell_tree, files_of
from trysquare.archive.records import Given, Offer
from trysquare.spec.bricks import SKILL_FILE
from trysquare.spec.model import Contents, Digest, Inputs, digest
from trysquare.workspace.cell_files import brought_files
from trysquare.workspace.files import File
from trysquare.workspace.listing import Listing, content


class CellSetup:
    """Holds one cell's set-up on one etalon."""

    def __init__(self, inputs: Inputs, contents: Contents, etalon: Listing) -> None:
        self.inputs = inputs
        self.contents = contents
        self.brought = brought_files(inputs)
        self.tree = cell_tree(inputs, contents, etalon)
        self.etalon = AgentTree(self.tree.layout, etalon)

    @cached_property
    def skills(self) -> dict[str, dict[str, File]]:
        """Return the files of each skill by its name, whether it lies in the tree or in the home."""
        found: dict[str, dict[str, File]] = {}
        for folder, files in self.tree.skills.items():
            if found.setdefault(posixpath.basename(folder), files) != files:
                found[folder] = files
        for brick in bricks.of_kind(self.inputs, "skills"):
            for path, file in files_of(brick, self.contents).items():
                name, _, rest = path.partition("/")
                found.setdefault(name, {})[rest] = file
        return found

    @cached_property
    def subagents(self) -> dict[str, File]:
        found: dict[str, File] = {}
        for path, name in self.tree.subagents.items():
            found[path if name in found else name] = self.tree.files[path].file
        for brick in bricks.of_kind(self.inputs, "agents"):
            found |= {
                bricks.subagent_name(path): file for path, file in files_of(brick, self.contents).items()
            }
        return found

    @cached_property
    def files(self) -> dict[str, File | None]:
        """Return the agent's files, and any other that is not as in the etalon, each under a label.

        A skill or a subagent is labelled by its name, since it is the same wherever it lies.
        """
        tree = self.tree
        named = {
            *tree.subagents,
            *(f"{folder}/{name}" for folder in tree.skills for name in tree.skills[folder]),
        }
        paths = {*tree.files, *tree.listing.edits} - named
        found = {path: tree.file(path) for path in sorted(paths)}
        # An agent file that is gone must be like one that never was.
        before = {path: None if path in self.etalon.files else self.etalon.file(path) for path in found}
        return {
            **{path: file for path, file in found.items() if path in tree.files or file != before[path]},
            **{
                f"skill {name}/{path}": file
                for name, own in self.skills.items()
                for path, file in own.items()
            },
            **{f"subagent {name}": file for name, file in self.subagents.items()},
        }

    def file(self, label: str) -> File | None:
        """Return the file of a label that any cell has."""
        if label in self.files:
            return self.files[label]
        return None if label in self.etalon.files else self.tree.file(label)

    @cached_property
    def other_inputs(self) -> Inputs:
        """Return the inputs without those that `files` accounts for."""
        kept = (b for b in self.inputs.bricks if b.kind in ("extension", "mcp") or b.model)
        no_rules = replace(self.inputs, context=None, no_context=False, context_append=None, with_imports={})
        return replace(no_rules, agent_files=None, bricks=tuple(kept))

    @cached_property
    def given(self) -> Given:
        """Return the summary that a run's record keeps."""
        servers = {server.name: digest(server) for server in bricks.servers(self.inputs, self.contents)}
        for table in self.tree.tables(self.tree.layout.servers).values():
            servers |= {name: digest(ascii(server)) for name, server in table.items()}
        kinds = {
            "skill": {name: _digest({**files}) for name, files in self.skills.items()},
            "subagent": {name: _digest({"": file}) for name, file in self.subagents.items()},
            "MCP server": servers,
        }
        aliases = {("skill", name): declared_name(files[SKILL_FILE]) for name, files in self.skills.items()}
        offers = (
            Offer(kind, name.encode(errors="replace").decode(), key[:12], aliases.get((kind, name)) or "")
            for kind, named in kinds.items()
            for name, key in named.items()
        )
        return Given(digest([self.other_inputs, _digest(self.files)]), tuple(offers))


def _digest(files: dict[str, File | None]) -> Digest:
    return digest({ascii(name): file and (file.mode, digest(content(file))) for name, file in files.items()})
