"""Works out what a cell puts in the tree before the agent starts: its rules and its given files."""

import os
from collections.abc import Sequence

from trysquare.spec.model import Contents, Inputs
from trysquare.workspace.files import EXECUTABLE, REGULAR, File, must_exist
from trysquare.workspace.git import git
from trysquare.workspace.patch import Files
from trysquare.workspace.template import Template
from trysquare.workspace.tree import Tree


def given_files(inputs: Inputs) -> set[str]:
    return {name for brick in inputs.bricks if brick.kind == "files" for name in brick.files}


def placed_files(inputs: Inputs, contents: Contents, template: Template, rules_files: Sequence[str]) -> Files:
    given = {
        name: File(EXECUTABLE if name in brick.executable else REGULAR, contents[key])
        for brick in inputs.bricks
        if brick.kind == "files"
        for name, key in brick.files.items()
    }
    return {**given, **_rules(inputs, contents, template, rules_files)}


def _rules(inputs: Inputs, contents: Contents, template: Template, names: Sequence[str]) -> Files:
    present = [name for name in names if template.file(name)]
    added = contents[inputs.context_append] if inputs.context_append else b""
    if inputs.context:
        return {names[0]: _joined(contents[inputs.context], added)}
    if inputs.no_context:
        # All of them go, since the agent would fall back on the next.
        return {**dict.fromkeys(present), **({names[0]: _joined(added)} if added else {})}
    if not added:
        return {}
    name = (present or names)[0]
    # A link is read through and then replaced, so that its target stays as it is.
    own = template.file(os.path.relpath((template.tree / name).resolve(), template.tree))
    with must_exist(), (own or File(REGULAR, b"")).open() as stream:
        return {name: _joined(stream.read(), added)}


def _joined(first: bytes, second: bytes = b"") -> File:
    return File(REGULAR, first.rstrip(b"\r\n") + b"\n\n" + second if first and second else first or second)


def hide_from_git(tree: Tree, names: set[str]) -> None:
    """Keep these files out of `git status` and `git stash`, since rules are not pending work."""
    if not names:
        return
    if tracked := sorted(names & tree.template.tracked):
        git(tree.path, "update-index", "--skip-worktree", "--", *tracked)
    if untracked := sorted(names - tree.template.tracked):
        (tree.path / ".git/info").mkdir(exist_ok=True)
        with (tree.path / ".git/info/exclude").open("a") as exclude:
            exclude.writelines(f"\n/{name}" for name in untracked)
