"""The files that a validator's answer may depend on."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from trysquare.spec.model import Digest, digest

_WORD = re.compile(rb"[\w.\-\x80-\xff]+")
_CODE = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".pm", ".R", ""}
# A folder that holds one of these is a repository, an environment or an archive, not the validator's own.
_FOREIGN = {".git", "HEAD", "pyvenv.cfg", "measures.json", ".lock"}


def closure(named: list[Path]) -> set[Path]:
    """These files, each file or folder beside them that their code names, and so on.

    Naming is wider than importing, on purpose: it holds for any language and for data files,
    and a needless rescoring costs nothing.
    """
    found: set[Path] = set()
    queue = [(path, path.parent) for path in named]
    while queue:
        path, root = queue.pop()
        if path not in found and os.access(path, os.R_OK):
            found.add(path)
            if path in named or path.suffix in _CODE:
                queue += [(other, root) for other in _mentioned(path, root)]
    return found


def fingerprint(files: set[Path]) -> Digest:
    def content(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return digest(sorted((path.name, content(path)) for path in files))


def _mentioned(path: Path, root: Path) -> Iterator[Path]:
    with path.open("rb") as file:
        words = {os.fsdecode(word) for word in _WORD.findall(file.read(1_000_000))}
    words |= {part for word in words for part in word.split(".")}
    for other in root.iterdir():
        if other.is_dir() and other.name in words:
            yield from _files(other)
        elif other.is_file() and (other.name in words or (other.suffix in _CODE and other.stem in words)):
            yield other


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        if _FOREIGN & {*folders, *files}:
            folders.clear()
            continue
        folders[:] = [
            name for name in folders if name not in ("__pycache__", "node_modules") and name[0] != "."
        ]
        yield from (path for name in files if (path := Path(parent, name)).is_file())
