"""Finds the files of a tree that an agent loads, and edits them without disturbing the rest."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from trysquare.agents.files import settings
from trysquare.agents.layouts import Key, Layout, Role
from trysquare.assay.globs import matches
from trysquare.spec.bricks import SKILL_FILE
from trysquare.spec.rule_imports import DEEPEST_IMPORT, imports
from trysquare.workspace.files import LINK, File, folders_above
from trysquare.workspace.listing import Listing, text

_INSTALLED = re.compile(r"(^|/)(node_modules|site-packages|\.claude/worktrees)/")
# An imported source file or manifest belongs to the task, and a newer one could hold its solution.
_DOCUMENT = re.compile(
    r"(?!(.*/)?(requirements|constraints|CMakeLists)[^/]*$).*\.(md[cx]?|markdown|rst|txt)", re.I
)
_DECLARED_NAME = re.compile(r"""(?m)^name[ \t]*[:=][ \t]*["']?([^\r\n"'#]*[^\s"'#])""")


class AgentFile(NamedTuple):
    role: Role
    file: File
    pointed_to: bool = False
    """The agent loads such a file only because another names it, so the project may need it too."""


class AgentTree:
    """Shows a tree as one agent sees it: a file behind a link is listed at the link's own path."""

    def __init__(self, layout: Layout, listing: Listing) -> None:
        self.layout = layout
        self.listing = listing
        self._candidates = [name for name in listing.search(_hints(layout)) if not _INSTALLED.search(name)]

    @cached_property
    def files(self) -> dict[str, AgentFile]:
        reached = self._reached(self._candidates)
        roles = {name: role for name in reached if (role := role_of(self.layout, name))}
        files = self.read({name: reached[name] for name in roles})
        found = {name: AgentFile(role, files[name]) for name, role in roles.items()}
        for key, role, folder in self.layout.pointers:
            for name in key.files:
                value = settings.value_of(name, files[name], key.name) if name in files else None
                for entry in filter(None, value if isinstance(value, list) else [value]):
                    named = self._named(posixpath.normpath(posixpath.join(folder, str(entry))))
                    found = {path: AgentFile(role, file, True) for path, file in named.items()} | found
        rules = [name for name in found if found[name].role == "rules" and self.layout.has_imports]
        for _ in range(DEEPEST_IMPORT):
            imported = self.read(
                {name: real for rule in rules for name, real in self._imports(rule, found[rule])}
            )
            rules = [name for name in imported if name not in found]
            found |= {name: AgentFile("rules", imported[name], True) for name in rules}
        return dict(sorted(found.items()))

    def of_role(self, role: Role) -> dict[str, File]:
        return {name: found.file for name, found in self.files.items() if found.role == role}

    @property
    def main_rules(self) -> str | None:
        """Return the rules file at the top that the agent prefers, if the tree has one."""
        return next((name for name in self.layout.preferred_rules if name in self.files), None)

    @cached_property
    def skills(self) -> dict[str, dict[str, File]]:
        """Return the files of each skill, by the skill's folder."""
        files = self.of_role("skills")
        folders = [posixpath.dirname(name) for name in files if posixpath.basename(name) == SKILL_FILE]
        return {
            folder: {name[len(folder) + 1 :]: files[name] for name in files if name.startswith(f"{folder}/")}
            for folder in folders
        }

    @cached_property
    def subagents(self) -> dict[str, str]:
        """Return the name of each subagent, by its file."""
        return {
            name: declared_name(file) or PurePosixPath(name).stem
            for name, file in self.of_role("subagents").items()
            if name.endswith(".toml") or (name.endswith(".md") and text(file).startswith("---"))
        }

    def tables(self, key: Key) -> dict[str, dict[str, Any]]:
        """Return the table that each settings file holds under this key, by file."""
        present = (name for name in key.files if name in self.files)
        values = {name: settings.value_of(name, self.files[name].file, key.name) for name in present}
        return {name: value for name, value in values.items() if isinstance(value, dict)}

    def read(self, real_paths: Mapping[str, str]) -> dict[str, File]:
        files = self.listing.files(set(real_paths.values()))
        return {name: files[real] for name, real in real_paths.items()}

    def matching(self, glob: str) -> dict[str, File]:
        """Return the files that one of the user's globs covers, whether or not the agent loads them."""
        return self.read(self._reached([name for name in self.listing.modes if matches(name, [glob])]))

    def file(self, name: str) -> File | None:
        real = self.listing.resolve(name)
        return self.read({name: real})[name] if real and real in self.listing.modes else None

    @cached_property
    def links(self) -> list[str]:
        """Return the links that stand where the agent looks for its files."""
        folders = {above for globs in self.layout.globs.values() for g in globs for above in folders_above(g)}
        links = (name for name in self._candidates if self.listing.modes[name] == LINK)
        return [name for name in links if name in folders or role_of(self.layout, name)]

    def edited(self, edits: Mapping[str, File | None]) -> "AgentTree":
        """Return the tree with these files put in or removed. A link that this disturbs becomes a copy."""
        modes = self.listing.modes
        edits = {name: file for name, file in edits.items() if self.file(name) != file}
        if not edits:
            return self
        above = {folder for name in edits for folder in folders_above(name) if modes.get(folder) == LINK}
        copies: dict[str, File | None] = {}
        for link in sorted({*self.links, *above}):
            reached = self.listing.reached_by(link)
            if link in above or not edits.keys().isdisjoint(reached.values()):
                copies |= {link: None, **self.read(reached)}
        return AgentTree(self.layout, self.listing.edited({**copies, **edits}))

    def _reached(self, names: list[str]) -> dict[str, str]:
        return {alias: real for name in names for alias, real in self.listing.reached_by(name).items()}

    def _named(self, path: str) -> dict[str, File]:
        """Return the files that a setting names. In its globs, only `**` crosses folders."""
        if path == "." or not self.listing.resolve(path):
            return {}
        deep = "**" in path or "*" not in path
        found = self.matching(path)
        return {name: found[name] for name in found if deep or name.count("/") == path.count("/")}

    def _imports(self, name: str, rule: AgentFile) -> Iterator[tuple[str, str]]:
        for path in imports(text(rule.file)):
            alias = posixpath.normpath(posixpath.join(posixpath.dirname(name), path))
            if _DOCUMENT.fullmatch(alias) and (real := self.listing.resolve(alias)) in self.listing.modes:
                yield alias, str(real)


def declared_name(file: File) -> str | None:
    """Return the name that a skill or a subagent gives itself in its header."""
    found = _DECLARED_NAME.search(text(file).partition("\n---")[0])
    return found[1] if found else None


@cache
def role_of(layout: Layout, name: str) -> Role | None:
    return next((role for role, globs in layout.globs.items() if matches(name, globs)), None)


@cache
def _hints(layout: Layout) -> re.Pattern[str]:
    """Return a quick test that every path of the layout passes, since trees can be large."""
    starts = {glob.removeprefix("**/").split("/")[0] for globs in layout.globs.values() for glob in globs}
    return re.compile("|".join(map(re.escape, sorted(starts))))
