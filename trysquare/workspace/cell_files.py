"""Names the files that a cell gives, and makes what it put in a tree part of that tree's commit."""

import os
import re
from collections.abc import Collection

from trysquare.spec.model import Inputs
from trysquare.workspace.git import git
from trysquare.workspace.template import forget_old_commits
from trysquare.workspace.tree import Tree

_SIGNATURE = re.compile(rb"(?m)^gpgsig.*\n(?: .*\n)*")


def given_files(inputs: Inputs) -> set[str]:
    return {name for brick in inputs.bricks if brick.kind == "files" for name in brick.files}


def brought_files(inputs: Inputs) -> set[str]:
    """Return the paths that the cell's `agent_files` and given files put in the tree."""
    return given_files(inputs).union(inputs.agent_files.files if inputs.agent_files else ())


def commit_placed(tree: Tree, placed: Collection[str]) -> None:
    """Amend the tree's last commit with these paths, since a cell's files are not pending work.

    A commit of their own would tell the agent, through `git log`, which cell it is in.
    """
    if not placed or ".git" not in tree.template.stamps:
        return
    gone = {name for name in placed if not (tree.path / name).is_file() or (tree.path / name).is_symlink()}
    for names, options in ((gone, ["--force-remove"]), (set(placed) - gone, ["--add", "--replace"])):
        if names:
            listed = os.fsencode("".join(f"{name}\0" for name in sorted(names)))
            git(tree.path, "update-index", *options, "-z", "--stdin", stdin=listed)
    header, _, message = git(tree.path, "cat-file", "commit", "HEAD").partition(b"\n\n")
    unchanged = _SIGNATURE.sub(b"", header.partition(b"\n")[2] + b"\n")
    amended = b"tree " + git(tree.path, "write-tree") + unchanged + b"\n" + message
    commit = git(tree.path, "hash-object", "-t", "commit", "-w", "--literally", "--stdin", stdin=amended)
    git(tree.path, "update-ref", "HEAD", commit.decode().strip())
    if not tree.template.history:
        forget_old_commits(tree.path)
