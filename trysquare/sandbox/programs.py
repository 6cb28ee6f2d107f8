"""Turns a scenario's command back into something to execute."""

import os
import re
import sys
from pathlib import Path

from trysquare.sandbox.toolchains import needs
from trysquare.spec.model import Contents, Program


def locate(program: Program, contents: Contents, spare: Path) -> tuple[list[str], list[Path]]:
    """Return the program's argv, and the paths that a sandbox must show.

    The user's file runs where it lies, unless it has changed or gone since it was hashed:
    then a copy of the hashed content, written in `spare`, runs instead.
    """
    if program.file is None:
        return list(program.words), []
    data = contents[program.file]
    path = contents.origins.get(program.file)
    if not (path and path.is_file() and path.read_bytes() == data):
        spare.mkdir(parents=True, exist_ok=True)
        path = spare / program.words[0]
        path.write_bytes(data)
        path.chmod(0o755)
    # A Python file that cannot run by itself gets our own interpreter.
    runs_itself = os.access(path, os.X_OK) and re.match(rb"#![^\r\n]+\n", data)
    interpreter = [sys.executable] if path.suffix == ".py" and not runs_itself else []
    return [*interpreter, str(path), *program.words[1:]], sorted({path, *needs([path])})
