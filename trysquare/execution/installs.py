"""Runs `install` once for each set of manifests: an etalon's, or those that a run has edited."""

import os
import shutil
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from trysquare.assay.suite import Ran
from trysquare.errors import DamagedTree, Interrupted, SetupFailed
from trysquare.execution.host import Host
from trysquare.execution.setup_secrets import setup_secrets
from trysquare.processes.runner import output_tail
from trysquare.sandbox.programs import locate
from trysquare.spec.model import Contents, Inputs, Program, digest
from trysquare.validators.base import ScoringInput
from trysquare.workspace import cargo, patch
from trysquare.workspace.files import File, Files
from trysquare.workspace.git import GitError
from trysquare.workspace.install import PROGRAM_FOLDERS, Install
from trysquare.workspace.listing import Listing, content
from trysquare.workspace.manifests import manifests_among, version_commands
from trysquare.workspace.repository import Repository
from trysquare.workspace.source import Source
from trysquare.workspace.template import Template
from trysquare.workspace.workspace import Workspace

Manifests = Mapping[str, File]
_NO_RETRIES = dict.fromkeys(
    ("npm_config_fetch_retries", "YARN_HTTP_RETRY", "UV_HTTP_RETRIES", "PIP_RETRIES", "CARGO_NET_RETRY"), "0"
)


def for_etalon(host: Host, inputs: Inputs, contents: Contents, source: Source) -> Install | None:
    if not inputs.install:
        return None
    return _install(host, inputs, contents, source, _manifests(host, inputs, source), trusted=True)


def for_patch(host: Host, run: ScoringInput, template: Template, work: Files) -> tuple[Install | None, str]:
    """Return the install to score a run on, and why that is not the one of its own manifests, if so.

    An agent's manifest can run code, so it is installed in the sandbox, on the task's network. Where that
    fails, as it does for a new package with no network, the solution's install serves, or else the etalon's.
    """
    if not (template.install and manifests_among(work, run.inputs.install_files)):
        return template.install, ""
    install = partial(_install, host, run.inputs, run.contents, template.source)
    original = _manifests(host, run.inputs, template.source)
    own, solved = _edited(original, work, run.inputs), _of_solution(host, run, template, original)
    try:
        return install(own, trusted=own in (original, solved)), ""
    except SetupFailed as failure:
        with suppress(SetupFailed):
            return install(solved, trusted=True), str(failure)
        return template.install, str(failure)


def own_program(host: Host, install: Install | None, name: str, image: str | None) -> str:
    """Return how to start the agent, so that an installed program of its name is not taken for it."""
    if not (
        install and any(os.path.lexists(f"{install.tree}/{folder}/{name}") for folder in PROGRAM_FOLDERS)
    ):
        return name
    ask = ["sh", "-c", 'command -v "$0"', name]
    return host.once(("path", name, image), lambda: host.output_of(ask, image)) or name


def run_program(
    host: Host, key: str, program: Program, contents: Contents, workspace: Workspace, *, trusted: bool = True
) -> None:
    """Run a command of `install` or `setup`, or raise SetupFailed."""
    argv, reads = locate(program, contents, workspace.folder)
    env = host.named_variables if trusted else _NO_RETRIES if workspace.sealed and not workspace.door else {}
    outcome = workspace.run(argv, env=env, reads=reads, trusted=trusted)
    if outcome.how == "interrupted":
        raise Interrupted
    if not trusted and Ran.read(outcome, workspace.logs).result == "disturbed":
        raise DamagedTree(f"The machine disturbed the install of the run's manifests, which {outcome}.")
    if not outcome.ok:
        raise SetupFailed(host.redaction.text(f"{key} {outcome}\n{output_tail(workspace.logs)}".strip()))


def _manifests(host: Host, inputs: Inputs, source: Source) -> Manifests:
    def read() -> Manifests:
        listing = Listing.of_commit(Repository(source.folder, inputs.repo, ours=True), source.whole()[0])
        real = {name: listing.resolve(name) for name in manifests_among(listing.modes, inputs.install_files)}
        files = listing.files({name for name in real.values() if name and name in listing.modes})
        return {name: files[target] for name, target in real.items() if target in files}

    return host.once((source, inputs.install_files), read)


def _edited(manifests: Manifests, files: Files, inputs: Inputs) -> Manifests:
    edited = dict(manifests)
    for name in manifests_among(files, inputs.install_files):
        if file := files[name]:
            edited[name] = file.in_memory()
        else:
            edited.pop(name, None)
    return edited


def _of_solution(host: Host, run: ScoringInput, template: Template, manifests: Manifests) -> Manifests:
    """Return the manifests as the task's solution leaves them. They are the user's own, as the etalon is."""
    with host.temp_dir() as folder, suppress(GitError):
        (solution := folder / "solution.patch").write_bytes(
            run.contents[run.solution] if run.solution else b""
        )
        base = {
            name: template.file(name) for name in map(patch.real_name, patch.changes_in(solution, folder))
        }
        return _edited(manifests, patch.apply(base, [solution], folder), run.inputs)
    return manifests


def _install(
    host: Host, inputs: Inputs, contents: Contents, source: Source, manifests: Manifests, *, trusted: bool
) -> Install:
    files = sorted((os.fsencode(name), file.mode, content(file)) for name, file in manifests.items())
    confinement = None if trusted else inputs.network
    key = digest([files, inputs.install, _toolchain(host, inputs, manifests), confinement])[:16]

    def make(tree: Path) -> Path:
        with host.temp_dir() as temp:
            workspace = host.workspace(tree, temp, inputs, source)
            with (
                cargo.warming(tree, None, key) if trusted and cargo.is_rust(source) else nullcontext(),
                host.networked(workspace, "host" if trusted else inputs.network) as workspace,
            ):
                for program in inputs.install:
                    run_program(host, "install", program, contents, workspace, trusted=trusted)
            return host.sandbox.inside(workspace.place).tree

    def open_install() -> Install:
        label = f"{inputs.repo} at {source.commit[:10]}{'' if trusted else ', as a run edited it'}"
        install = Install(host.machine.installs / key, label, manifests, make)
        host.exits.callback(install.close)
        setup_secrets(install)
        if not trusted:
            # An agent's link must not decide which of this machine's files the sandbox shows.
            original = for_etalon(host, inputs, contents, source)
            install.interpreters = original.interpreters if original else []
        return install

    try:
        (install := host.once(("install", key), open_install)).check()
    except DamagedTree:
        host.once.forget(("install", key))
        install = host.once(("install", key), open_install)
    return install


def _toolchain(host: Host, inputs: Inputs, manifests: Manifests) -> list[object]:
    """Return what tells this machine's languages and package managers from others, or from an upgrade."""
    where: list[object] = [os.uname().machine, host.machine.isolation.backend, host.image(inputs.image)]
    if inputs.image:
        return where
    programs = filter(
        None, (shutil.which(program.words[0]) for program in inputs.install if not program.file)
    )
    files = [(str(path), path.stat().st_mtime_ns) for path in (Path(name).resolve() for name in programs)]
    versions = [host.once(argv, partial(host.output_of, argv, None)) for argv in version_commands(manifests)]
    return [*where, files, versions]
