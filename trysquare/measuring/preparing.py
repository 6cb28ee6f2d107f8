"""Making a template: the checkout, then the scenario's `setup`, within a Rust project's cache."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from trysquare.errors import Interrupted, Refusal, SetupFailed
from trysquare.sandbox.base import Job, Place
from trysquare.sandbox.processes import output_tail
from trysquare.sandbox.programs import locate
from trysquare.spec.config import address
from trysquare.spec.model import Inputs, Program
from trysquare.workspace import cargo
from trysquare.workspace.template import Template

if TYPE_CHECKING:
    from trysquare.measuring.site import Site


def make_template(site: "Site", inputs: Inputs, commit: str, folder: Path) -> Template:
    source, build = site.source(inputs.repo, inputs.etalon, commit), site.machine.build
    is_rust = cargo.is_rust(source)
    if is_rust and build.sccache:
        version = site.said(["sccache", "--version"], site.container(inputs))
        if problem := cargo.sccache_problem(version):
            raise Refusal(problem)

    def prepare(tree: Path) -> None:
        with ExitStack() as stack:
            if is_rust:
                store = cargo.store(build, address(site.machine, inputs.repo)) if inputs.setup else None
                stack.enter_context(cargo.warming(tree, store, folder.name))
            if inputs.setup:
                stack.enter_context(site.equip(tree, inputs, source))
                _set_up(site, inputs.setup, tree)

    return Template(folder, source, inputs.history, prepare if inputs.setup or is_rust else None)


def _set_up(site: "Site", setup: Program, tree: Path) -> None:
    with site.spare() as spare:
        argv, reads = locate(setup, site.contents, spare)
        outcome = site.run(
            Job(argv, Place(tree, spare / "home"), site.named_variables, reads, trusted=True), spare
        )
        if outcome.how == "interrupted":
            raise Interrupted
        if not outcome.ok:
            raise SetupFailed(f"setup {outcome}\n{output_tail(spare)}".strip())
