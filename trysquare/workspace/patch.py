"""From a tree to a patch and back, byte for byte.

Only the touched files go through git, in a repository of our own: the agent may have committed,
reset or deleted its own, and the cost should not grow with the rest of the tree.
"""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from trysquare.archive.records import Change
from trysquare.workspace.files import File, delete, scan
from trysquare.workspace.git import git, neutral_repository
from trysquare.workspace.trees import Tree

Files = Mapping[str, File | None]
"""By path; None where there is no file."""


def capture(tree: Tree, placed: Files, patch: Path, base_patch: Path, spare: Path) -> list[Change]:
    """Write the agent's work to `patch`. `placed` is what we put in the tree before it started."""
    template = tree.template
    touched, stamps = tree.finish()
    names = {name for name in touched | placed.keys() if ".git" not in name.lower().split("/")}
    pairs = {
        name: (placed[name] if name in placed else template.file(name), File.at(tree.path, name, stamps))
        for name in names
    }
    pairs = {name: (old, new) for name, (old, new) in pairs.items() if old or new}
    ignored = template.ignored(pairs.keys() - placed.keys())
    pairs = {
        n: (old, new)
        for n, (old, new) in pairs.items()
        if n not in ignored and not (old and old.same_as(new))
    }
    before = {name: old for name, (old, _) in pairs.items()}
    changes = _diff(before, {name: new for name, (_, new) in pairs.items()}, patch, spare / "patch")
    # `setup` may write something else the next time, and the patch must still apply then.
    if any(before.values()) and pairs.keys() & (template.written | placed.keys()):
        _diff({}, before, base_patch, spare / "base")
    return changes


def _diff(before: Files, after: Files, patch: Path, spare: Path) -> list[Change]:
    if not after:
        patch.write_bytes(b"")
        return []
    repository = neutral_repository(spare)
    with (spare / "stream").open("w+b") as stream, (spare / "diff").open("w+b") as diff:
        for branch, files in (("before", before), ("after", after)):
            _commit(stream, branch, files)
        stream.seek(0)
        git(repository, "fast-import", "--quiet", stdin=stream)
        options = ("-r", "--no-renames", "--numstat", "-z", "--patch", "--binary")
        git(repository, "diff-tree", *options, "refs/heads/before", "refs/heads/after", stdout=diff)
        # The counts come first, and an empty entry parts them from the patch.
        diff.seek(0)
        head = diff.read(sum(len(os.fsencode(name)) + 64 for name in after)).partition(b"\0\0")[0]
        diff.seek(len(head) + 2)
        with patch.open("wb") as file:
            shutil.copyfileobj(diff, file)
    return [_change(*line.split(b"\t", 2)) for line in head.split(b"\0")]


def _commit(stream: IO[bytes], branch: str, files: Files) -> None:
    stream.write(f"commit refs/heads/{branch}\ncommitter t <t> 0 +0000\ndata 0\n".encode())
    for name, file in files.items():
        if file:
            quoted = re.sub(rb'["\\\n]', lambda match: b"\\%03o" % match[0][0], os.fsencode(name))
            stream.write(b'M %o inline "%s"\ndata %d\n' % (file.mode, quoted, file.size))
            with file.open() as content:
                shutil.copyfileobj(content, stream)
            stream.write(b"\n")


def _change(added: bytes, removed: bytes, path: bytes) -> Change:
    name = path.decode(errors="backslashreplace")
    lines = 0 if added == b"-" else int(added) + int(removed)
    return Change(name, lines, None if name.encode() == path else path)


def real_name(change: Change) -> str:
    return os.fsdecode(change.raw_path or change.path.encode())


def apply(base: Files, patches: list[Path], spare: Path) -> Files:
    """What the patches make of the files in `base`, which names every path that they touch.

    git works on those files alone, aside: in the tree, an ignored file could stand in its way.
    """
    if not base:
        return {}
    repository, stage = neutral_repository(spare / "git"), spare / "stage"
    stage.mkdir()
    for name, file in base.items():
        if file:
            file.put(stage, name)
    for patch in patches:
        git(stage, f"--git-dir={repository}", "--work-tree=.", "apply", "--whitespace=nowarn", patch)
    stamps = scan(stage)
    return {name: File.at(stage, name, stamps) for name in base}


def place(root: Path, files: Files) -> None:
    for name in sorted(name for name, file in files.items() if not file):
        delete(root, name)
    for name, file in files.items():
        if file:
            file.put(root, name)
