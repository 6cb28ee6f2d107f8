"""Finds the files that a validator's answer may depend on."""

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


class ValidatorFiles(set[Path]):
    """These files belong to one validator. `roots` are the folders they were found in, the script's first."""

    roots: list[Path]


def closure(named: list[Path], command: str, folder: Path) -> ValidatorFiles:
    """Return these files, and each file or folder that the command or their code names, and so on.

    Names are looked for beside the script and in `folder`, where it runs. Naming is wider than
    importing, on purpose: it holds for any language and for data, and a needless rescoring is free.
    """
    found = ValidatorFiles()
    found.roots = [*(above for path in named for above in (path.parent, path.resolve().parent)), folder]
    near = [path for root in set(found.roots) for path in root.iterdir()]
    queue = [*named, *_mentioned(command, near)]
    while queue:
        path = queue.pop()
        if path not in found and os.access(path, os.R_OK):
            found.add(path)
            if path in named or path.suffix in _CODE:
                with path.open(errors="replace") as file:
                    queue += _mentioned(file.read(1_000_000), near)
    return found


def fingerprint(files: ValidatorFiles) -> Digest:
    """Hash each file with its place among the roots, which stays the same when the experiment is moved."""
    roots = list(dict.fromkeys(files.roots))

    def entry(path: Path) -> tuple[str, str]:
        number, root = next((n, root) for n, root in enumerate(roots) if path.is_relative_to(root))
        with path.open("rb") as file:
            return "/" * number + str(path.relative_to(root)), hashlib.file_digest(file, "sha256").hexdigest()

    return digest(sorted(map(entry, files)))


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
