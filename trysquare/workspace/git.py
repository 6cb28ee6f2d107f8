"""Runs git, with or without the user's own settings."""

import os
import subprocess
from pathlib import Path
from typing import IO

from trysquare.errors import Refusal
from trysquare.sandbox.base import user_environment
from trysquare.workspace.files import remove

_SETTINGS = {
    "core.fsync": "none",
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.protectNTFS": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "checkout.workers": "0",
    # One pack copies faster than many loose objects.
    "fetch.unpackLimit": "1",
}
_OPTIONS = [word for key, value in _SETTINGS.items() for word in ("-c", f"{key}={value}")]
# The identity is fixed, so that a commit made here has the same id on every machine.
_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "trysquare"), ("EMAIL", "trysquare@localhost"), ("DATE", "946684800 +0000"))
}
_SEALED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", **_IDENTITY}


class GitError(Refusal):
    pass


def _environment(folder: Path, as_user: bool) -> dict[str, str]:
    base = user_environment() if as_user else {"PATH": os.environ.get("PATH", os.defpath), **_SEALED}
    # A folder that is no repository must not pass for the repository around it.
    return base | {"LC_ALL": "C", "GIT_CEILING_DIRECTORIES": str(folder.resolve().parent)}


def git(
    folder: Path,
    *arguments: str | Path,
    stdin: bytes | IO[bytes] = b"",
    stdout: IO[bytes] | int = subprocess.PIPE,
    as_user: bool = False,
    accept: tuple[int, ...] = (0,),
) -> bytes:
    """Run git in `folder`, with none of the operator's settings.

    `as_user` keeps them, and the terminal, for reaching the user's repositories with their credentials.
    """
    try:
        done = subprocess.run(
            ["git", *_OPTIONS, "-C", folder, *arguments],
            env=_environment(folder, as_user),
            input=stdin if isinstance(stdin, bytes) else None,
            stdin=None if isinstance(stdin, bytes) else stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            # Ctrl-C must not cut short the recording of a run that is already paid for.
            start_new_session=not as_user,
        )
    except FileNotFoundError:
        raise Refusal("git is not on PATH. Install it.") from None
    if done.returncode not in accept:
        raise GitError(done.stderr.decode(errors="replace").strip() or f"git exited {done.returncode}")
    return done.stdout or b""


def start_git(repository: Path, *arguments: str) -> "subprocess.Popen[bytes]":
    """Start git on a bare repository, with unbuffered pipes. It ends when its input does."""
    return subprocess.Popen(
        ["git", *_OPTIONS, "--bare", f"--git-dir={repository}", *arguments],
        bufsize=0,
        cwd="/",
        env=_environment(repository, as_user=False),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )


def paths(output: bytes) -> list[str]:
    """Return the names in the output of a `-z` command."""
    return os.fsdecode(output).split("\0")[:-1]


def init(folder: Path, like: str, *options: str) -> None:
    """Replace `folder` with an empty repository whose ids are of the same hash function as the id `like`."""
    remove(folder)
    folder.mkdir(parents=True)
    hashing = f"--object-format={'sha256' if len(like) == 64 else 'sha1'}"
    git(folder, "init", "--quiet", "--template=", hashing, *options)


def neutral_repository(folder: Path) -> Path:
    """Make an empty git directory, under which no .gitattributes converts or hides anything."""
    parts = ("HEAD", "objects", "refs", "info/attributes")
    if not all(os.path.lexists(f"{folder}/{name}") for name in parts):
        for name in ("objects", "refs", "info"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / "info/attributes").write_text("* -text -filter -ident !eol !working-tree-encoding !diff\n")
        (folder / "HEAD").write_text("ref: refs/heads/main\n")
    return folder
