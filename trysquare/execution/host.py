"""This machine: a scratch folder, a sandbox, and the workspaces made from each task's template."""

import fcntl
import os
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from trysquare import sandbox
from trysquare.errors import Interrupted
from trysquare.execution.once import Once
from trysquare.execution.redaction import Redaction, credentials
from trysquare.execution.requirements import image_digest
from trysquare.processes.runner import Processes, output_tail
from trysquare.sandbox.base import INSIDE, Container
from trysquare.spec.config import address, is_url
from trysquare.spec.model import Experiment, Inputs, Limits, Machine, Network, digest
from trysquare.spec.network import local_services
from trysquare.workspace import cargo
from trysquare.workspace.differ import Differ
from trysquare.workspace.files import REGULAR, File, remove
from trysquare.workspace.install import Install, install_variables
from trysquare.workspace.pool import Trees
from trysquare.workspace.source import Source, own_workdir, pin
from trysquare.workspace.trash import Trash
from trysquare.workspace.workspace import Workspace


def network_folder(folder: Path) -> Path:
    """Return where the proxy keeps its door and its visits, within a workspace's private folder."""
    return folder / "network"


class Host:
    """Any thread may use it. It writes nothing in its scratch folder until `lock` is called."""

    def __init__(self, machine: Machine, limits: Limits, scratch: Path, hidden: Sequence[Path] = ()) -> None:
        """`hidden` are the paths that no agent may see and no record may name."""
        self.machine = machine
        self.limits = limits
        self.scratch = scratch
        self.hidden = hidden
        local = [Path(where) for where in machine.repos.values() if not is_url(where)]
        local += filter(None, [machine.build.cargo_target_dir])
        self.sandbox = sandbox.choose(machine.isolation, [*hidden, *local, machine.workdir])
        self.named_variables = {
            name: os.environ[name] for name in machine.isolation.env if name in os.environ
        }
        paths = dict.fromkeys(hidden, "[experiment]") | {machine.workdir: "[workdir]"}
        self.private_paths = {str(path): label for path, label in paths.items() if len(path.parts) > 2}
        """What the archive says instead of each."""
        self.redaction = Redaction(credentials(os.environ) | self.named_variables, self.private_paths)
        """For what `setup` and validators print, since they run with all of the user's variables."""
        self.once = Once()
        self.exits = ExitStack()
        self.exits.callback(self.sandbox.close)
        self.processes = self.exits.enter_context(Processes())
        self.differ = Differ(scratch / "temp/objects")
        self.trash = Trash(scratch / "trash")
        self.trees = Trees(scratch / "worktrees", self.trash, most=2 * limits.concurrency + 2)
        self.exits.callback(self.differ.close)

    @classmethod
    def of(cls, experiment: Experiment, owner: Path) -> "Host":
        """Return the host of an experiment. Its scratch folder is kept for `owner`, usually the archive."""
        scratch = experiment.machine.workdir / "matrices" / digest(bytes(owner.resolve()))[:16]
        folder, origins = experiment.file.parent, experiment.contents.origins
        answers = (origins[key] for task in experiment.tasks.values() for key in task.answers)
        elsewhere = {path for path in answers if not path.is_relative_to(folder)}
        return cls(experiment.machine, experiment.load, scratch, [folder, owner, *elsewhere])

    def lock(self) -> None:
        """Take the scratch folder. Supervisors hold its lock too, so a dead launch's agents end first."""
        own_workdir(self.machine.workdir)
        self.scratch.mkdir(parents=True, exist_ok=True)
        lock = self.exits.enter_context((self.scratch / "lock").open("a"))
        fcntl.flock(lock, fcntl.LOCK_EX)
        self.processes.hold(lock.fileno(), at_once=2 * self.limits.concurrency)
        for name in ("temp", "trash"):
            remove(self.scratch / name)
        self.exits.callback(self._clear_scratch)

    def _clear_scratch(self) -> None:
        self.trees.close()
        self.trash.put(self.scratch / "temp")
        self.trash.close()

    def close(self) -> None:
        self.exits.close()

    @contextmanager
    def temp_dir(self) -> Iterator[Path]:
        folder = self.scratch / "temp" / secrets.token_hex(8)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            self.trash.put(folder)

    @property
    def thread_dir(self) -> Path:
        """A temporary folder that stays this thread's, since making folders is much of a run's cost."""
        folder = self.scratch / "temp" / f"thread-{threading.get_ident()}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def output_of(self, argv: Sequence[str], image: str | None) -> str:
        """Return what a quick command prints in the sandbox, or nothing if it fails."""
        with TemporaryDirectory() as name:
            folder, digest_ = Path(name).resolve(), self.image(image)
            container = Container(digest_) if digest_ else None
            workspace = Workspace(folder, folder, self.sandbox, self.processes, Limits(timeout=60), container)
            return output_tail(workspace.logs) if workspace.run(argv).ok else ""

    def image(self, name: str | None) -> str | None:
        """Return an image's digest. It is asked once, so an image rebuilt during a launch does not get in."""
        return self.once(("image", name), lambda: image_digest(self.machine, self.sandbox, name))

    def source(self, repo: str, etalon: str, commit: str | None) -> Source:
        """Return the pinned clone. Given a `commit`, that one is meant, wherever the tag points now."""
        clone = partial(pin, self.machine.workdir, repo, address(self.machine, repo), etalon, commit)
        found = self.once((repo, etalon, commit), clone)
        return self.once((repo, etalon, found.commit), lambda: found)

    def workspace(
        self,
        tree: Path,
        folder: Path,
        inputs: Inputs,
        source: Source | None = None,
        install: Install | None = None,
    ) -> Workspace:
        """Return the workspace of `tree`, with the image of `inputs` and the build variables of `source`."""

        def variables(seen: Path) -> dict[str, str]:
            if env := self.build_variables(source, seen):
                env |= cargo.crates_home(seen) | (cargo.own_server(tree) if "RUSTC_WRAPPER" in env else {})
            if source and inputs.install:
                env |= install_variables(seen, self._search_path(inputs.image), source.files)
            return env

        image = self.image(inputs.image)
        container = Container(image, inputs.cpus, inputs.memory) if image else None
        plain = Workspace(tree, folder, self.sandbox, self.processes, self.limits, container, variables)
        if not install:
            return plain
        under = install.tree if self.has_overlays() else None
        return replace(plain, under=under, interpreters=() if image else install.interpreters)

    def _search_path(self, image: str | None) -> str:
        if not image:
            return os.environ.get("PATH", os.defpath)
        return self.once(("PATH", image), lambda: self.output_of(["sh", "-c", 'echo "$PATH"'], image))

    def has_overlays(self) -> bool:
        """Say whether installed files can lie under a tree here, as the kernel and the file system decide."""

        def probe() -> bool:
            with self.temp_dir() as folder:
                for name in ("under/a/file", "under/b/file", "tree/file"):
                    File(REGULAR, b"").put(folder, name)
                workspace = Workspace(
                    folder / "tree", folder, self.sandbox, self.processes, Limits(timeout=60)
                )
                script = "rm -r a b && mkdir a && test ! -e a/file"
                outcome = replace(workspace, under=folder / "under").run(["sh", "-c", script])
                if outcome.how == "interrupted":
                    raise Interrupted
                return outcome.ok

        return self.machine.isolation.backend == "bwrap" and self.once("overlays", probe)

    @contextmanager
    def networked(
        self,
        workspace: Workspace,
        network: Network,
        hosts: Sequence[str] | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Iterator[Workspace]:
        """Give the workspace the scenario's network. An agent adds the `hosts` and `variables` of its own."""
        if network == "host" or not self.sandbox.can_seal:
            yield workspace
        elif hosts is None and not network:
            yield replace(workspace, sealed=True)
        else:
            from trysquare.network.proxy import proxy  # It loads asyncio.

            allowed, named = [*(hosts or ()), *network], os.environ | dict(variables or {})
            folder = network_folder(workspace.folder)
            with self.sandbox.lending(folder, self.scratch), proxy(folder, allowed, named) as door:
                yield replace(workspace, sealed=True, door=door)

    def turn(self, network: Network) -> Path | None:
        """Return the lock at which test commands take turns, if they could meet on a port or in a service."""
        shared = network == "host" or not self.sandbox.can_seal or local_services(network)
        return self.machine.workdir / "turn" if shared and not self.machine.isolation.parallel_tests else None

    def build_variables(self, source: Source | None, tree: Path = INSIDE.tree) -> dict[str, str]:
        return cargo.variables(self.machine.build, tree) if source and cargo.is_rust(source) else {}
