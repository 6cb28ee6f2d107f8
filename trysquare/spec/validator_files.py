"""The files that a validator's answer may depend on."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from trysquare.spec.model import Digest, digest

_WORD = re.compile(r"[\w.-]+")
_CODE = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".pm", ".R", ""}
# A folder that holds one of these is a repository, an environment or an archive, not the validator's own.
_FOREIGN = {".git", "HEAD", "pyvenv.cfg", "measures.json", ".lock"}


def closure(named: list[Path], command: str, folder: Path) -> set[Path]:
    """These files, and each file or folder that the command or their code names, and so on.

    Names are looked for beside the script and in `folder`, where it runs. Naming is wider than
    importing, on purpose: it holds for any language and for data, and a needless rescoring is free.
    """
    roots = {folder, *(path.parent for path in named), *(path.resolve().parent for path in named)}
    near = [path for root in roots for path in root.iterdir()]
    found: set[Path] = set()
    queue = [*named, *_mentioned(command, near)]
    while queue:
        path = queue.pop()
        if path not in found and os.access(path, os.R_OK):
            found.add(path)
            if path in named or path.suffix in _CODE:
                with path.open(errors="replace") as file:
                    queue += _mentioned(file.read(1_000_000), near)
    return found


def fingerprint(files: set[Path]) -> Digest:
    def content(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return digest(sorted((path.name, content(path)) for path in files))


def _mentioned(text: str, near: list[Path]) -> Iterator[Path]:
    words = set(_WORD.findall(text))
    words |= {part for word in words for part in word.split(".")}
    for path in near:
        by_name = path.name in words if _WORD.fullmatch(path.name) else path.name in text
        if by_name and path.is_dir():
            yield from _files(path)
        elif (by_name or (path.suffix in _CODE and path.stem in words)) and path.is_file():
            yield path


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        if _FOREIGN & {*folders, *files}:
            folders.clear()
            continue
        folders[:] = [
            name for name in folders if name not in ("__pycache__", "node_modules") and name[0] != "."
        ]
        yield from (path for name in files if (path := Path(parent, name)).is_file())
