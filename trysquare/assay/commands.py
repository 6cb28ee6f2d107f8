"""Running the agent's code from a validator: in the sandbox, and without credentials."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from trysquare.assay.globs import matches
from trysquare.assay.suite import Ran

TREE = "/{tree}"
"""Stands for the tree in the context's `sandbox`, the command line that confines a command."""
_LONGEST_OUTPUT = 16_000_000


def execute(sandbox: Mapping[str, Any], argv: Sequence[str], tree: Path, timeout: float) -> Ran:
    start, cleanup = (
        [w.replace(TREE, str(tree)) for w in sandbox.get(key, ())] for key in ("argv", "cleanup")
    )
    env = {name: value.replace(TREE, str(tree)) for name, value in sandbox["env"].items()}
    words = [*start, *map(str, argv)]
    # Files and not pipes: a child left in the background would hold a pipe open.
    with tempfile.TemporaryFile("a+b") as stdout, tempfile.TemporaryFile("a+b") as stderr:
        try:
            process = subprocess.Popen(
                words,
                cwd=tree,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            return Ran(f"could not run ({error.strerror})", "", "")
        try:
            failure = f"exited {code}" if (code := process.wait(timeout)) else ""
        except subprocess.TimeoutExpired:
            failure = f"timed out after {timeout} s"
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        if process.wait() == sandbox.get("unstarted"):
            failure = "could not run (in its container)"
        if cleanup:
            subprocess.run(cleanup, env=env, capture_output=True, check=False)
        return Ran(failure, _end_of(stdout), _end_of(stderr))


def _end_of(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_OUTPUT))
    return file.read().decode(errors="replace")


def scratch_copy(
    tree: Path, copy: Path, drop: Iterable[str], write: Mapping[str, str], append: Mapping[str, str]
) -> None:
    def dropped(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if matches(str(Path(folder, name).relative_to(tree)), drop)]

    shutil.copytree(tree, copy, symlinks=True, ignore=dropped)
    for mode, files in (("w", write), ("a", append)):
        for name, text in files.items():
            # The agent may have left a link there, to any file of ours.
            if not (path := (copy / name).resolve()).is_relative_to(copy.resolve()):
                raise ValueError(f"{name} leads out of the tree")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open(mode, encoding="utf-8") as file:
                file.write(text)
