"""Runs a job in bubblewrap, with a private file system, process tree and network."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from trysquare.processes.runner import Command
from trysquare.sandbox.base import INSIDE, Job, OnTheHost, Place, host_environment, outermost
from trysquare.sandbox.toolchains import SOURCES, SYSTEM, links, toolchains

_NAMESPACES = ("--unshare-pid", "--unshare-ipc", "--die-with-parent")
# Root inside the sandbox still owns these.
_SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")
_APPARMOR = """\
On Ubuntu 24.04 and later, the cause is AppArmor. To give bwrap a profile that allows it:
  echo 'abi <abi/4.0>, profile trysquare-bwrap PROGRAM flags=(unconfined) { userns, }' \\
    | sudo tee /etc/apparmor.d/trysquare-bwrap && sudo apparmor_parser -r /etc/apparmor.d/trysquare-bwrap
On a throwaway machine, such as a CI runner: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"""


class Bubblewrap(OnTheHost):
    def __init__(self, shown: Sequence[Path], hidden: Sequence[Path]) -> None:
        """`hidden` paths stay out of sight even when they lie inside the system or a toolchain."""
        self._shown = shown
        self._hidden = {path.resolve() for path in (*hidden, Path.home(), *map(Path, _SYSTEM_SECRETS))}
        self._program = shutil.which("bwrap")

    def problem(self, *, sealed: bool = False) -> str | None:
        if not self._program:
            return "the bwrap program is not installed (Linux only; the package is called bubblewrap)"
        argv = [*self._confined, *["--unshare-net"] * sealed, "true"]
        if not (probe := subprocess.run(argv, capture_output=True, text=True)).returncode:
            return None
        denied = "uid map: Permission denied" in probe.stderr or "Failed RTM_NEWADDR" in probe.stderr
        fix = _APPARMOR.replace("PROGRAM", os.path.realpath(self._program)) if denied else ""
        return f"bwrap cannot start here ({probe.stderr.strip()}). {fix}".rstrip()

    def inside(self, place: Place) -> Place:
        return INSIDE

    def wrap(self, job: Job) -> Command:
        argv = [*(self._open if job.trusted else self._confined)]
        if job.sealed:
            argv = [*(job.door.opener if job.door else ()), *argv, "--unshare-net"]
        for path in () if job.trusted else outermost(job.reads):
            if not _is_visible(path, self._mounts):
                argv += ["--ro-bind", str(path), str(path)]
        argv += [*_mount(job.place.tree, job.under), str(INSIDE.tree), "--chdir", str(INSIDE.tree)]
        if not job.trusted:
            argv += ["--bind", str(job.place.home), str(INSIDE.home)]
        # Variables travel in bwrap's environment: as arguments, any user could read them with ps.
        env = host_environment(job, INSIDE.home)
        return Command([*argv, "--", *job.argv], Path("/"), env, unstarted=1, unstarted_prefix="bwrap: ")

    @cached_property
    def _mounts(self) -> dict[Path, bool]:
        """Return whether each path is shown or hidden, outer ones first, less those that change nothing."""
        # A project's own `bin` on PATH makes no toolchain of the sources beside it.
        projects = {path for path in self._hidden - {Path.home()} if os.path.exists(path / ".git")}  # noqa: PTH110
        tools = (path for path in toolchains() if path.parent not in projects or path.name not in SOURCES)
        wanted = dict.fromkeys((*SYSTEM, *links(Path("/etc/resolv.conf")), *tools), True)
        wanted |= dict.fromkeys(self._hidden - {Path("/")}, False) | dict.fromkeys(self._shown, True)
        mounts: dict[Path, bool] = {}
        for path in sorted(wanted):
            if os.path.exists(path) and wanted[path] != _is_visible(path, mounts):  # noqa: PTH110
                mounts[path] = wanted[path]
        return mounts

    @cached_property
    def _confined(self) -> list[str]:
        argv = [str(self._program), *_NAMESPACES, "--unshare-user", "--cap-drop", "ALL"]
        argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"]
        for path, shown in self._mounts.items():
            if path in SYSTEM and path.is_symlink():
                argv += ["--symlink", str(path.readlink()), str(path)]
            elif shown:
                argv += ["--ro-bind", str(path), str(path)]
            else:
                argv += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]
        return argv

    @cached_property
    def _open(self) -> list[str]:
        """Return the command that shows the machine folder by folder, leaving room to mount the tree."""
        argv = [str(self._program), *_NAMESPACES, "--proc", "/proc"]
        for path in sorted(set(Path("/").iterdir()) - {Path("/proc"), INSIDE.tree}):
            if path.is_symlink():
                argv += ["--symlink", str(path.readlink()), str(path)]
            elif path.is_dir():
                argv += ["--dev-bind", str(path), str(path)]
        return argv


def showing_overlay(tree: Path, under: Path) -> list[str]:
    """Return the words before a command that sees the machine as it is, but for an overlay on `tree`."""
    return [str(shutil.which("bwrap")), "--dev-bind", "/", "/", *_mount(tree, under), str(tree), "--"]


def _mount(tree: Path, under: Path | None) -> list[str]:
    if not under:
        return ["--bind", str(tree)]
    (spare := tree.with_suffix(".overlay")).mkdir(exist_ok=True)
    return ["--overlay-src", str(under), "--overlay", str(tree), str(spare)]


def _is_visible(path: Path, mounts: dict[Path, bool]) -> bool:
    return next((mounts[outer] for outer in (path, *path.parents) if outer in mounts), False)
