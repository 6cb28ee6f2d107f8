"""Decides which of the files that an agent touched are no work of its own, and stay out of its patch."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

from trysquare.spec.tasks import SOURCE_SUFFIXES
from trysquare.workspace.files import File
from trysquare.workspace.git import GitError, git, init, paths
from trysquare.workspace.tree import Tree

NOTE = "ignored.txt"
"""This file, beside a patch, names the source files that were left out of it because git ignores them."""
_MOST_NAMED = 10
_LONGEST_RULES = 10_000
_TOOLS_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")
"""One of these in a new folder shows it to be a virtual environment or a cache."""
_INSTALLED = {"node_modules", "site-packages"}


def left_out(tree: Tree, names: Collection[str], work_dir: Path, note: Path) -> set[str]:
    """Return the names that git ignores and the agent did not add, and those of a tool's own folder."""
    new = [name for name in names if name.rpartition("/")[0] not in tree.template.stamps]
    by_tools = _beside([name for name in new if name.rpartition("/")[2] in _TOOLS_MARKS], names)
    by_own_rule = _beside([name for name in new if _ignores_its_folder(tree, name)], names)
    ignored = (tree.template.ignored(names, work_dir) | by_own_rule) - by_tools
    if ignored and ".git/index" in tree.touched():
        ignored -= _in_index(tree, work_dir)
    files = map(PurePosixPath, sorted(ignored))
    sources = [str(f) for f in files if f.suffix in SOURCE_SUFFIXES and _INSTALLED.isdisjoint(f.parts)]
    if sources:
        note.write_bytes(os.fsencode("\n".join(sources[:_MOST_NAMED])))
    return ignored | by_tools


def _beside(marks: Collection[str], names: Collection[str]) -> set[str]:
    """Return the names that lie in the folder of one of the marks, at any depth."""
    folders = tuple(f"{mark.rpartition('/')[0]}/" for mark in marks)
    return {name for name in names if name.startswith(folders)}


def _ignores_its_folder(tree: Tree, name: str) -> bool:
    if not (name.endswith("/.gitignore") and (file := File.at(tree.path, name, tree.finish()))):
        return False
    with file.open() as stream:
        lines = stream.read(_LONGEST_RULES).splitlines()
    return [line for line in lines if line.strip() and not line.startswith(b"#")] == [b"*"]


def _in_index(tree: Tree, work_dir: Path) -> set[str]:
    """Return what the agent's git tracks. Its index is read aside, so that none of its settings apply."""
    index, repository = tree.path / ".git/index", work_dir / "index"
    if index.is_file() and index.resolve().is_relative_to(tree.path.resolve()):
        init(repository, tree.template.source.commit, "--bare")
        with suppress(GitError, PermissionError):
            shutil.copyfile(index, repository / "index")
            return set(paths(git(repository, "ls-files", "-z")))
    return set()
