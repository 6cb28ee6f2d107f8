"""Makes each task's template on this machine, and lends trees of it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from trysquare.agents.files.placing import placement
from trysquare.errors import DamagedTree, Refusal
from trysquare.execution import installs
from trysquare.execution.host import Host
from trysquare.execution.setup_secrets import setup_secrets
from trysquare.spec.config import address
from trysquare.spec.model import Contents, Inputs, digest
from trysquare.workspace import cargo
from trysquare.workspace.files import Files
from trysquare.workspace.install import Install
from trysquare.workspace.patch import place
from trysquare.workspace.template import Prepared, Template
from trysquare.workspace.tree import Tree


@contextmanager
def lend(host: Host, inputs: Inputs, commit: str, contents: Contents) -> Iterator[tuple[Tree, Files]]:
    """Lend a private tree as the agent finds it, with the files that the cell put in it."""
    with watched(host, inputs, commit, contents) as found:
        placed = placement(inputs, contents, found).files
        with tree_of(host, found, found.install) as tree:
            place(tree.path, placed)
            yield tree, placed


@contextmanager
def watched(host: Host, inputs: Inputs, commit: str, contents: Contents) -> Iterator[Template]:
    """Yield the template. After any damage, the next caller checks it and builds it again if need be."""
    try:
        yield template(host, inputs, commit, contents)
    except DamagedTree:
        host.once.forget(_folder(host, inputs, commit))
        raise


@contextmanager
def tree_of(host: Host, template: Template, install: Install | None) -> Iterator[Tree]:
    """Lend a tree of the template, with the files of this install under it or in it."""
    if install:
        install.check()
    with host.trees.lend(template, None if not install or host.has_overlays() else install) as tree:
        yield tree
        if install:
            install.check()


def template(host: Host, inputs: Inputs, commit: str, contents: Contents) -> Template:
    """Return the checkout with `setup` done in it, which is made once."""
    folder = _folder(host, inputs, commit)
    make = partial(_make, host, folder, inputs, commit, contents)
    # A build that a cleaner struck may have begun long before this call.
    with suppress(DamagedTree):
        return host.once(folder, make)
    return host.once(folder, make)


def secrets_in(host: Host, template: Template) -> dict[str, str]:
    """Return the user's credentials that `install` and `setup` wrote."""

    def find() -> dict[str, str]:
        installed = setup_secrets(template.install) if template.install else {}
        return installed | (setup_secrets(template, template.written) if template.written else {})

    return host.once((template, "secrets"), find)


def discard(host: Host, inputs: Inputs, commit: str) -> None:
    host.once.forget(folder := _folder(host, inputs, commit))
    host.trash.put(folder, large=True)


def checkout(host: Host, inputs: Inputs, commit: str) -> Template:
    """Return the untouched etalon for validators to read. It is apart, since they could spoil it."""
    folder, source = host.scratch / "temp" / commit, host.source(inputs.repo, inputs.etalon, commit)
    untouched = host.once(folder, lambda: Template(folder, source, inputs.history, None))
    try:
        untouched.check()
    except DamagedTree:
        host.once.forget(folder)
        raise
    return untouched


def _folder(host: Host, inputs: Inputs, commit: str) -> Path:
    where = (host.image(inputs.image), host.machine.isolation.backend, host.machine.build.sccache)
    setups = (inputs.setup, *filter(None, [inputs.cell_setup]))
    installed = (inputs.install, inputs.install_files, host.has_overlays()) if inputs.install else ()
    return host.scratch / "templates" / digest([commit, inputs.history, *setups, *where, *installed])[:16]


def _make(host: Host, folder: Path, inputs: Inputs, commit: str, contents: Contents) -> Template:
    source, build = host.source(inputs.repo, inputs.etalon, commit), host.machine.build
    is_rust = cargo.is_rust(source)
    if is_rust and build.sccache:
        version = host.output_of(["sccache", "--version"], inputs.image)
        if problem := cargo.sccache_problem(version):
            raise Refusal(problem)
    install = installs.for_etalon(host, inputs, contents, source)
    # What `install` built is kept already, and a cache built over it is of no use without it.
    keeps_builds = is_rust and inputs.setup and not install
    store = cargo.store(build, address(host.machine, inputs.repo)) if keeps_builds else None

    def set_up(tree: Path) -> None:
        with host.temp_dir() as temp, cargo.warming(tree, store, folder.name) if is_rust else nullcontext():
            workspace = host.workspace(tree, temp, inputs, source, install)
            for setup in filter(None, (inputs.setup, inputs.cell_setup)):
                installs.run_program(host, "setup", setup, contents, workspace)

    def prepare(template: Template) -> Prepared | None:
        in_a_copy = install and not host.has_overlays()
        if in_a_copy:
            return host.trees.set_up(template, set_up)
        set_up(template.tree)
        return None

    return Template(folder, source, inputs.history, prepare if inputs.setup or is_rust else None, install)
