"""Finds the folders that the programs on PATH need in order to run.

It asks `os.path`, since `Path` raises for what lies in a folder that the user may not enter.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from trysquare.sandbox.base import rustup_home

SYSTEM = tuple(
    Path("/", name)
    for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "etc", "opt", "nix", "snap", "sys")
)
_PROGRAM_FOLDERS = {"bin", "sbin", "shims", "condabin"}
# What lies beside `bin` in a prefix, a virtual environment or a version manager. An allow-list,
# because the same parent also holds credentials: ~/.cargo/credentials.toml, ~/.local/share.
_BESIDE = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg", "versions", "version", "pyenv.d")
_BESIDE_IN_A_PREFIX = ("share", "conf", "ssl", "pkg", "src", "plugins", "installs", "tools", "Cellar", "opt")
SOURCES = {*_BESIDE, *_BESIDE_IN_A_PREFIX} - {"bin"}
_PREFIX_MARKS = ("lib", "libexec", "shims", "VERSION")


def toolchains() -> set[Path]:
    """Return what the programs on PATH need outside the system's own folders."""
    on_path = [Path(entry) for entry in os.get_exec_path() if entry.startswith("/")]
    found = {rustup_home()}
    for folder in on_path:
        if os.access(folder, os.R_OK | os.X_OK) and folder.is_dir() and not _is_system(folder.resolve()):
            found |= {folder, *_beside(folder)}
            found |= needs(path for path in folder.iterdir() if path.is_symlink())
    # /usr/local/bin often links to a tool that is installed under a home.
    local = Path("/usr/local/bin")
    found |= needs(path for path in (local.iterdir() if local in on_path and local.is_dir() else ()))
    return {path for path in found | needs([Path(sys.executable)]) if os.path.exists(path)}  # noqa: PTH110


def needs(programs: Iterable[Path]) -> set[Path]:
    """Return each program, and the installation around every link on the way to it."""
    found = {step for program in programs for step in links(program) if not _is_system(step)}
    around = {path for folder in {step.parent for step in found} for path in _beside(folder)}
    return {path for path in found | around if os.path.exists(path)}  # noqa: PTH110


def links(path: Path) -> Iterator[Path]:
    """Yield the path, and each that its links lead through."""
    for _ in range(16):
        yield path
        if not os.path.islink(path):  # noqa: PTH114
            return
        path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))


def _beside(folder: Path) -> list[Path]:
    if "node_modules" in folder.parts:
        return [Path(*folder.parts[: folder.parts.index("node_modules") + 1])]
    prefix, home = folder.parent, Path.home()
    if folder.name not in _PROGRAM_FOLDERS or prefix == home:
        return []
    names: tuple[str, ...] = _BESIDE
    if prefix != home / ".local" and any(os.path.exists(prefix / mark) for mark in _PREFIX_MARKS):  # noqa: PTH110
        names += _BESIDE_IN_A_PREFIX
    return [prefix / name for name in names]


def _is_system(path: Path) -> bool:
    return Path(*path.parts[:2]) in SYSTEM
