"""Compares files with one git process that stays up, since starting git costs more than most diffs."""

import hashlib
import os
import secrets
import subprocess
import threading
import zlib
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

from trysquare.archive.records import Change
from trysquare.workspace.files import File, Files
from trysquare.workspace.git import GitError, neutral_repository, start_git

_BLOCK = 1 << 20
_MOST_RECENT = 64
_OPTIONS = ("--stdin", "-r", "--no-renames", "--numstat", "-z", "--patch", "--binary")


class Differ:
    """Any thread may use it. `folder` is for its own repository, which holds one comparison at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._git: subprocess.Popen[bytes] | None = None
        self._stored: set[str] = set()
        self._recent: dict[bytes, Files] = {}
        self._lock = threading.Lock()

    def diff(self, before: Files, after: Files, patch: Path) -> list[Change]:
        """Write the patch that leads from one set of files to the other."""
        with self._lock, patch.open("w+b") as file:
            if not after:
                return []
            neutral_repository(self._folder)
            try:
                counts = self._ask(self._store_tree(before), self._store_tree(after), file)
            except BaseException:
                self.close()
                raise
            finally:
                while self._stored:
                    with suppress(FileNotFoundError):
                        os.unlink(self._stored.pop())  # noqa: PTH108
            if file.tell() + sum(new.size for new in after.values() if new) < _BLOCK:
                file.seek(0)
                self._recent[file.read()] = {name: new and new.in_memory() for name, new in after.items()}
                if len(self._recent) > _MOST_RECENT:
                    del self._recent[next(iter(self._recent))]
        return [_change(*line.split(b"\t", 2)) for line in counts.split(b"\0") if line]

    def result_of(self, patch: Path) -> Files | None:
        """Return the files that a small patch leads to, if it was made here lately, with no need of git."""
        with patch.open("rb") as file:
            return self._recent.get(file.read(_BLOCK))

    def close(self) -> None:
        if git := self._git:
            self._git = None
            git.kill()
            git.communicate()

    def _ask(self, old: str, new: str, patch: IO[bytes]) -> bytes:
        """Write git's patch between two trees, and return its counts."""
        git = self._git = self._git or start_git(self._folder, "diff-tree", *_OPTIONS)
        assert git.stdin and git.stdout
        # git repeats the trees' ids, gives the counts, an empty entry and the patch, and repeats other lines.
        trees, end = f"{old} {new}\n".encode(), f"end {secrets.token_hex(16)}\n".encode()
        git.stdin.write(trees + end)
        head, last, in_patch = b"", b"", False
        while not last.endswith(end):
            if not (block := git.stdout.read(_BLOCK // 16)):
                raise GitError(git.communicate()[1].decode(errors="replace").strip() or "git was killed")
            last = last[-len(end) :] + block
            if not in_patch:
                head, separator, block = (head + block).partition(b"\0\0")
                in_patch = bool(separator)
            patch.write(block)
        patch.truncate(patch.seek(max(0, patch.tell() - len(end))))
        return head.removeprefix(trees) if in_patch else b""

    def _store_tree(self, files: Mapping[str, File | None]) -> str:
        entries: dict[bytes, tuple[int, str]] = {}
        folders: dict[str, dict[str, File]] = defaultdict(dict)
        for path, file in files.items():
            name, slash, rest = path.partition("/")
            if file and slash:
                folders[name][rest] = file
            elif file:
                entries[os.fsencode(name)] = file.mode, self._store(b"blob", file)
        entries |= {os.fsencode(f"{name}/"): (0o40000, self._store_tree(f)) for name, f in folders.items()}
        lines = (
            b"%o %s\0%s" % (mode, name.rstrip(b"/"), bytes.fromhex(id_))
            for name, (mode, id_) in sorted(entries.items())
        )
        return self._store(b"tree", File(0, b"".join(lines)))

    def _store(self, kind: bytes, file: File) -> str:
        """Write a loose object, and return its id."""
        digest, packer, draft = hashlib.sha1(), zlib.compressobj(0), f"{self._folder}/objects/draft"
        with file.open() as content, open(draft, "wb") as stored:  # noqa: PTH123
            for block in chain([b"%s %d\0" % (kind, file.size)], iter(partial(content.read, _BLOCK), b"")):
                digest.update(block)
                stored.write(packer.compress(block))
            stored.write(packer.flush())
        id_ = digest.hexdigest()
        with suppress(FileExistsError):
            os.mkdir(f"{self._folder}/objects/{id_[:2]}")  # noqa: PTH102
        os.rename(draft, path := f"{self._folder}/objects/{id_[:2]}/{id_[2:]}")  # noqa: PTH104
        self._stored.add(path)
        return id_


def _change(added: bytes, removed: bytes, path: bytes) -> Change:
    name = path.decode(errors="backslashreplace")
    lines = 0 if added == b"-" else int(added) + int(removed)
    return Change(name, lines, None if name.encode() == path else path)
