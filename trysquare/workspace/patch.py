"""Turns a tree into a patch and back, byte for byte.

Only the touched files go through git, in a repository of our own: the agent may have committed,
reset or deleted its own, and the cost should not grow with the rest of the tree.
"""

import os
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from trysquare.archive.records import Change
from trysquare.assay.globs import matches
from trysquare.workspace.differ import Differ
from trysquare.workspace.files import LINK, File, Files, delete, must_exist, remove, scan
from trysquare.workspace.git import GitError, git, neutral_repository, paths
from trysquare.workspace.ignored import NOTE, left_out
from trysquare.workspace.tree import Tree


@must_exist()
def capture(
    tree: Tree,
    placed: Files,
    patch: Path,
    base_patch: Path,
    differ: Differ,
    work_dir: Path,
    not_work: Sequence[str] = (),
    mask: Callable[[Files, Files, Collection[str]], tuple[Files, Files]] = lambda *sides: sides[:2],
) -> list[Change]:
    """Write the agent's work to `patch`. `placed` is what we put in the tree before it started.

    The changes come in the order of their files' times, which a patch cannot hold and make goes by.
    `work_dir` is a folder of the caller's own. Giving the same one each time saves making a repository.
    The globs of `not_work` are left out.
    `mask` gets the files before and after with the names of those that are the etalon's own, and edits both.
    """
    touched, stamps = tree.touched(), tree.finish()
    before, after = {}, {}
    for name in {name for name in touched if not tree.template.is_installed(name)} | placed.keys():
        new = File.at(tree.path, name, stamps)
        if _git_can_hold(name, new) and not matches(name, not_work):
            old = placed[name] if name in placed else tree.original(name)
            if old or new:
                before[name], after[name] = old, new
    ignored = left_out(tree, before.keys() - placed.keys(), work_dir, patch.with_name(NOTE))
    for name, old in list(before.items()):
        if name in ignored or (old and old.same_as(after[name])):
            del before[name], after[name]
    ours = before.keys() & (tree.template.written | placed.keys())
    masked_before, masked_after = mask(before, after, before.keys() - ours)
    changes = differ.diff(masked_before, masked_after, patch)
    # `setup` may write something else the next time, and the patch must still apply then.
    if any(before.values()) and ours:
        differ.diff({}, masked_before, base_patch)
    written = {name: os.lstat(tree.path / name).st_mtime_ns for name, file in after.items() if file}
    return sorted(changes, key=lambda change: written.get(real_name(change), 0))


def _git_can_hold(name: str, file: File | None) -> bool:
    parts = name.lower().split("/")
    return ".git" not in parts and not (file and file.mode == LINK and ".gitmodules" in parts)


def real_name(change: Change) -> str:
    return os.fsdecode(change.raw_path or change.path.encode())


@must_exist()
def apply(base: Files, patches: list[Path], work_dir: Path) -> Files:
    """Return what the patches make of the files in `base`, which names every path that they touch.

    git works on those files alone, aside: in the tree, an ignored file could stand in its way.
    The files that come back lie in `work_dir` until it is used again.
    """
    if not base:
        return {}
    repository, stage = neutral_repository(work_dir / "git"), work_dir / "stage"
    stage.mkdir(exist_ok=True)
    for left in stage.iterdir():
        remove(left)
    for name, file in base.items():
        if file:
            file.put(stage, name)
    for patch in patches:
        git(stage, f"--git-dir={repository}", "--work-tree=.", "apply", "--whitespace=nowarn", patch)
    stamps = scan(stage)
    return {name: File.at(stage, name, stamps) for name in base}


def changes_in(patch: Path, work_dir: Path) -> list[Change]:
    """Return the paths that a patch from anywhere touches."""
    if not patch.read_bytes().strip():
        return []
    repository = neutral_repository(work_dir / "git")
    # Of a renamed file, git lists the new name only; reversed, the old one.
    listings = (git(repository, "apply", "--numstat", "-z", *way, patch) for way in ((), ("-R",)))
    names = {line.split("\t", 2)[2] for listing in listings for line in paths(listing)}
    if outside := [name for name in names if name.startswith("/") or {"..", ".git"} & set(name.split("/"))]:
        raise GitError(f"{outside[0]} is not inside the tree")
    return [Change(name) for name in sorted(names)]


def place(root: Path, files: Files) -> None:
    for name in sorted(name for name, file in files.items() if not file):
        delete(root, name)
    for name, file in files.items():
        if file:
            file.put(root, name)
            # The file system's own clock is too coarse to keep their order.
            now = time.time_ns()
            os.utime(root / name, ns=(now, now), follow_symlinks=False)
