"""Decides which of the files that an agent touched are no work of its own, and stay out of its patch."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

from trysquare.spec.tasks import SOURCE_SUFFIXES
from trysquare.workspace.git import GitError, git, init, paths
from trysquare.workspace.tree import Tree

NOTE = "ignored.txt"
"""This file, beside a patch, names the source files that were left out of it because git ignores them."""
_MOST_NAMED = 10
_INSTALLED = {"node_modules", "site-packages"}


def left_out(tree: Tree, names: Collection[str], work_dir: Path, note: Path) -> set[str]:
    """Return the names that git ignores and the agent did not add, and those of a tool's own folder."""
    made = tuple(f"{name.rpartition('/')[0]}/" for name in names if _marks_a_tools_folder(tree, name))
    by_tools = {name for name in names if name.startswith(made)}
    ignored = tree.template.ignored(names, work_dir) - by_tools
    if ignored and ".git/index" in tree.touched():
        ignored -= _in_index(tree, work_dir)
    files = map(PurePosixPath, sorted(ignored))
    sources = [str(f) for f in files if f.suffix in SOURCE_SUFFIXES and _INSTALLED.isdisjoint(f.parts)]
    if sources:
        note.write_bytes(os.fsencode("\n".join(sources[:_MOST_NAMED])))
    return ignored | by_tools


def _marks_a_tools_folder(tree: Tree, name: str) -> bool:
    """Say whether this file shows its folder to be a new virtual environment or cache."""
    folder, _, base = name.rpartition("/")
    return base in ("pyvenv.cfg", "CACHEDIR.TAG") and folder not in tree.template.stamps


def _in_index(tree: Tree, work_dir: Path) -> set[str]:
    """Return what the agent's git tracks. Its index is read aside, so that none of its settings apply."""
    index, repository = tree.path / ".git/index", work_dir / "index"
    if index.is_file() and index.resolve().is_relative_to(tree.path.resolve()):
        init(repository, tree.template.source.commit, "--bare")
        with suppress(GitError, PermissionError):
            shutil.copyfile(index, repository / "index")
            return set(paths(git(repository, "ls-files", "-z")))
    return set()
