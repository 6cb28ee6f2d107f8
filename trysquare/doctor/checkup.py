"""Checks that this machine can measure, with one finding for each thing that a launch relies on."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from trysquare import agents
from trysquare.doctor import editing
from trysquare.errors import Refusal
from trysquare.execution.host import Host
from trysquare.execution.local import LocalExecutor
from trysquare.execution.requirements import Requirements
from trysquare.spec import user_config
from trysquare.spec.config import FILE_NAME, is_url, load_config
from trysquare.spec.model import Limits, Machine
from trysquare.workspace import cargo
from trysquare.workspace.git import git
from trysquare.workspace.source import own_workdir

OLDEST_GIT = (2, 32)
"""This git is the first to honour GIT_CONFIG_GLOBAL, which keeps the operator's settings out of a patch."""
LITTLE_SPACE = 2 * 10**9


class Diagnosis(Struct, frozen=True):
    status: Literal["Ok", "Warn", "Fail"]
    detail: str
    mend: Callable[[], object] | None = None
    mending: str = ""


def examine(folder: Path, config: Path | None, image: str | None) -> Iterator[tuple[str, Diagnosis]]:
    """Yield each row's name and diagnosis. `image` is where to look for programs in a container."""
    yield "git", _git()
    yield "user_config", _user_config()
    try:
        machine = load_config(folder, config).machine
    except Refusal as refusal:
        # The other rows would describe settings that are not the user's.
        yield FILE_NAME, Diagnosis("Fail", str(refusal))
        return
    yield FILE_NAME, Diagnosis("Ok", str(machine.file or "none here or above; the defaults apply"))
    yield "workdir", _workdir(machine.workdir)
    # The host is never locked, so it makes no workdir: only --fix may.
    with closing(LocalExecutor(Host(machine, Limits(), machine.workdir))) as executor:
        yield from _programs(executor, image)
    yield "cluster", _cluster(machine, image)


def _git() -> Diagnosis:
    try:
        said = git(Path("/"), "--version").decode().strip()
    except Refusal as refusal:
        return Diagnosis("Fail", str(refusal))
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_GIT:
        return Diagnosis("Fail", f"{said} is too old. Install {'.'.join(map(str, OLDEST_GIT))} or later.")
    return Diagnosis("Ok", said)


def _user_config() -> Diagnosis:
    path, warnings = user_config.file(), user_config.read()[1]
    try:
        missing = editing.missing_sections()
    except Refusal:
        missing = []
    mend, mending = (editing.seed, f"add {', '.join(missing)} to {path}") if missing else (None, "")
    if warnings:
        return Diagnosis("Warn", "\n".join(warnings), mend, mending)
    there = os.path.exists(path)  # noqa: PTH110 - Path.exists raises for a home that cannot be read
    return Diagnosis("Ok", str(path) if there else f"no {path}; the defaults apply", mend, mending)


def _folder(path: Path, key: str) -> Diagnosis:
    nearest = next(above for above in (path, *path.parents) if os.path.lexists(above))
    try:
        # Permissions do not tell: think of root, or of a read-only mount.
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        return Diagnosis(
            "Fail", f"{path} cannot be written ({error.strerror}). Mend that, or set {key} to another."
        )
    free = shutil.disk_usage(nearest).free
    space = f"{free / 10**9:.1f} GB free"
    if nearest != path:
        make = partial(path.mkdir, mode=0o700, parents=True, exist_ok=True)
        return Diagnosis(
            "Warn", f"{path} is not made yet ({space}). Run: trysquare doctor --fix", make, f"create {path}"
        )
    if free < LITTLE_SPACE:
        return Diagnosis("Warn", f"{path} has only {space}. Make room, or set {key} to another.")
    return Diagnosis("Ok", f"{path} ({space})")


def _workdir(path: Path) -> Diagnosis:
    found = _folder(path, "workdir")
    try:
        if found.status != "Fail" and path.exists():
            own_workdir(path)
    except Refusal as refusal:
        return Diagnosis("Fail", str(refusal))
    return found


def _programs(executor: LocalExecutor, image: str | None) -> Iterator[tuple[str, Diagnosis]]:
    host, machine = executor.host, executor.host.machine
    problem = "\n".join(executor.missing(Requirements(image, sealed=True)))
    yield "sandbox", _sandbox(executor, image, problem)
    unable = "the sandbox does not work" if problem else ""
    if host.sandbox.takes_image and not image:
        unable = "programs are in an image. Name it: trysquare doctor --image NAME"
    programs = [*filter(None, (agents.agent(name).program for name in agents.NAMES)), "cargo", "sccache"]
    with ThreadPoolExecutor() as threads:
        answers = threads.map(
            lambda name: "" if unable else host.output_of([name, "--version"], image), programs
        )
        said = dict(zip(programs, answers, strict=True))
    for name in programs[:-2]:
        yield name, _agent(host, name, image, said[name], unable)
    sccache = cargo.sccache_problem(said["sccache"]) if machine.build.sccache and not unable else None
    rust = _rust(machine, said["cargo"], sccache)
    if rust.status == "Warn" and not _may_build_rust(machine):
        rust = Diagnosis("Ok", "not needed; no repository on this machine has a Cargo.toml")
    yield "rust_build_env", rust


def _may_build_rust(machine: Machine) -> bool:
    """Say whether Rust may be measured. Before any config is written, the present folder tells."""
    folders = [Path(where) for where in machine.repos.values() if not is_url(where)] or [Path()]
    return any(os.path.exists(folder / "Cargo.toml") for folder in folders)  # noqa: PTH110


def _sandbox(executor: LocalExecutor, image: str | None, problem: str) -> Diagnosis:
    machine = executor.host.machine
    if problem:
        # With a cluster the workers' sandboxes count, and this one only for `rehearse` and `replay`.
        return Diagnosis("Warn" if machine.cluster else "Fail", problem)
    if (backend := machine.isolation.backend) == "none":
        return Diagnosis("Warn", "none: agents can read and write all that you can. Set [isolation] backend.")
    within = f", with {image} ({str(executor.image(image))[:19]})" if image else ""
    return Diagnosis("Ok", backend + within)


def _agent(host: Host, name: str, image: str | None, version: str, unable: str) -> Diagnosis:
    if version:
        return Diagnosis("Ok", version.splitlines()[0])
    if unable:
        return Diagnosis("Warn", f"not checked: {unable}")
    if host.sandbox.has_program(name, image):
        return Diagnosis("Warn", "installed, but `--version` fails in the sandbox. See [isolation] bind.")
    return Diagnosis("Warn", f"not {'in the image' if image else 'on PATH'}. Install it to measure it.")


def _rust(machine: Machine, version: str, problem: str | None) -> Diagnosis:
    build, key = machine.build, "build.cargo_target_dir"
    stores = [f"{name}: {cargo.store(build, where)}" for name, where in machine.repos.items()]
    found = _folder(build.cargo_target_dir or Path.home() / cargo.CACHES, key)
    toolchain = version.strip() or "no cargo found"
    lines = [
        f"cargo_target_dir {found.detail}",
        *(() if build.cargo_target_dir else stores),
        f"build_jobs {build.jobs}, sccache {str(build.sccache).lower()}; {toolchain}",
        *filter(None, [problem]),
    ]
    return replace(found, status="Fail" if problem else found.status, detail="\n".join(lines))


def _cluster(machine: Machine, image: str | None) -> Diagnosis:
    if not (cluster := machine.cluster):
        return Diagnosis("Ok", "none; runs execute on this machine")
    from trysquare.cluster.executor import ClusterExecutor

    try:
        with closing(ClusterExecutor(Host(machine, Limits(), machine.workdir), lambda _: None)) as executor:
            problems, members = executor.missing(Requirements(image, sealed=True)), executor.pool.members
    except Refusal as refusal:
        return Diagnosis("Fail", str(refusal))
    if problems:
        return Diagnosis("Fail", "\n".join(problems))
    size = f"{cluster.address}: {len(members)} worker(s), {sum(member.slots for member in members)} slot(s)"
    if not (cluster.tls or re.search(r"(^|/)(localhost|127[\d.]+|\[::1\]):", cluster.address)):
        return Diagnosis("Warn", f"{size}. Whoever reaches it can run code on the workers. Use tls://.")
    return Diagnosis("Ok", size)
