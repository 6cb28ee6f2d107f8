"""Where commands run: a scratch folder, a sandbox, and the trees made from each template."""

import fcntl
import os
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from trysquare import sandbox
from trysquare.agents import agent
from trysquare.measuring.images import image_digest
from trysquare.measuring.masks import Masks, credentials
from trysquare.measuring.once import Once
from trysquare.measuring.preparing import make_template
from trysquare.sandbox.base import INSIDE, Container, Job, Place
from trysquare.sandbox.processes import Command, Outcome, Processes, tail
from trysquare.spec.config import address, is_url
from trysquare.spec.model import Contents, Experiment, Inputs, Limits, Machine, digest
from trysquare.workspace import cargo
from trysquare.workspace.files import remove
from trysquare.workspace.patch import Files, place
from trysquare.workspace.placed import placed_files
from trysquare.workspace.pool import Trees
from trysquare.workspace.source import Source, own_workdir, pin
from trysquare.workspace.template import Template, check_out
from trysquare.workspace.trees import Tree


class Site:
    """Use as a context manager. Thread-safe inside; one process at a time has the scratch folder."""

    endpoint: str | None = None
    """In a rehearsal, the scripted model that agents call instead of their provider."""

    def __init__(
        self, machine: Machine, contents: Contents, load: Limits, scratch: Path, hidden: Sequence[Path] = ()
    ) -> None:
        self.machine = machine
        self.contents = contents
        self.load = load
        self.scratch = scratch
        local = [Path(where) for where in machine.repos.values() if not is_url(where)]
        local += filter(None, [machine.build.cargo_target_dir])
        self.sandbox = sandbox.choose(machine.isolation, [*hidden, *local, machine.workdir])
        self.once = Once()
        self.named_variables = {
            name: os.environ[name] for name in machine.isolation.env if name in os.environ
        }
        paths = dict.fromkeys(hidden, "[experiment]") | {machine.workdir: "[workdir]"}
        self.private_paths = {str(path): label for path, label in paths.items() if len(path.parts) > 2}
        """What the archive says instead of each."""
        self.masks = Masks(credentials(os.environ) | self.named_variables, self.private_paths)
        """For what `setup` and validators print, since they run with all of the user's variables."""
        # As long a name as "templates": see Tree.original.
        self._trees = Trees(scratch / "worktrees", most=2 * load.concurrency + 2)
        self._equipped: dict[Path, tuple[Inputs, Source]] = {}
        self._exits = ExitStack()

    @classmethod
    def of(cls, experiment: Experiment, owner: Path) -> Self:
        """`owner` is the archive, or whatever else the scratch folder should be kept for."""
        machine = experiment.machine
        scratch = machine.workdir / "matrices" / digest(bytes(owner.resolve()))[:16]
        folder, origins = experiment.file.parent, experiment.contents.origins
        answers = (origins[key] for task in experiment.tasks.values() for key in task.answers)
        elsewhere = {path for path in answers if not path.is_relative_to(folder)}
        return cls(machine, experiment.contents, experiment.load, scratch, [folder, owner, *elsewhere])

    def __enter__(self) -> Self:
        own_workdir(self.machine.workdir)
        self.scratch.mkdir(parents=True, exist_ok=True)
        lock = self._exits.enter_context((self.scratch / "lock").open("a"))
        # Supervisors hold it too, so this waits until the last agent of a killed launch is gone.
        fcntl.flock(lock, fcntl.LOCK_EX)
        self._exits.callback(remove, self.scratch / "spare")
        self._exits.callback(self._trees.close)
        self.processes = self._exits.enter_context(Processes(held=[lock.fileno()]))
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def sweep(self, *, templates: bool = False) -> None:
        """Drop what an earlier launch left. Call it once nothing there is still to be recorded."""
        for name in ("attempts", "worktrees", "spare", *(("templates", "judgements") if templates else ())):
            remove(self.scratch / name)

    @contextmanager
    def spare(self) -> Iterator[Path]:
        folder = self.scratch / "spare" / secrets.token_hex(8)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            remove(folder)

    @property
    def desk(self) -> Path:
        """A spare folder that stays this thread's: making and removing folders is much of a run's cost."""
        folder = self.scratch / "spare" / f"desk-{threading.get_ident()}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def run(
        self, job: Job, logs: Path, *, stdin: Path | None = None, timeout: float | None = None
    ) -> Outcome:
        job.place.home.mkdir(parents=True, exist_ok=True)
        command = self.wrap(job)
        return self.processes.run(
            command, logs, timeout or self.load.timeout, stdin=stdin, limit=self.load.stream_limit
        )

    def wrap(self, job: Job, like: Path | None = None) -> Command:
        """A job in a tree of ours, or in a copy of the tree `like`, gets its image and build variables."""
        if (tree := like or job.place.tree) in self._equipped:
            inputs, source = self._equipped[tree]
            seen = self.sandbox.inside(job.place).tree
            if env := self.build_variables(source, seen):
                env |= cargo.crates_home(seen)
            if "RUSTC_WRAPPER" in env:
                env |= cargo.own_server(tree)
            job = replace(job, container=self.container(inputs), env=job.env | env)
        return self.sandbox.wrap(job)

    def image(self, name: str | None) -> str | None:
        """Its digest, asked once: an image that is rebuilt during a launch does not get in."""
        return self.once(("image", name), lambda: image_digest(self.machine, self.sandbox, name))

    def container(self, inputs: Inputs) -> Container | None:
        found = self.image(inputs.image)
        return Container(found, inputs.cpus, inputs.memory) if found else None

    def build_variables(self, source: Source, tree: Path = INSIDE.tree) -> dict[str, str]:
        return cargo.variables(self.machine.build, tree) if cargo.is_rust(source) else {}

    def source(self, repo: str, etalon: str, commit: str | None) -> Source:
        where = address(self.machine, repo)
        found = self.once(
            (repo, etalon, commit), lambda: pin(self.machine.workdir, repo, where, etalon, commit)
        )
        return self.once((repo, etalon, found.commit), lambda: found)

    def checkout(self, inputs: Inputs, commit: str) -> Path:
        """The etalon as it is, for validators to read. No template, since they could spoil it."""

        def make() -> Path:
            tree = self.scratch / "spare" / commit
            check_out(self.source(inputs.repo, inputs.etalon, commit), tree, history=inputs.history)
            return tree

        return self.once(("checkout", commit), make)

    def template(self, inputs: Inputs, commit: str) -> Template:
        machine, container = self.machine, self.container(inputs)
        where = (container and container.image, machine.isolation.backend, machine.build.sccache)
        key = digest([commit, inputs.history, inputs.setup, *where])[:16]
        return self.once(key, lambda: make_template(self, inputs, commit, self.scratch / "templates" / key))

    def placed(self, inputs: Inputs, template: Template) -> Files:
        return placed_files(inputs, self.contents, template, agent(inputs.cli).rules_files)

    @contextmanager
    def workspace(self, inputs: Inputs, commit: str) -> Iterator[tuple[Tree, Files]]:
        """A private tree as the agent finds it, and what the cell put in it."""
        template = self.template(inputs, commit)
        placed = self.placed(inputs, template)
        with self._trees.lend(template) as tree, self.equip(tree.path, inputs, template.source):
            place(tree.path, placed)
            yield tree, placed

    def said(self, argv: Sequence[str], container: Container | None) -> str:
        """What a quick command prints, or nothing if it fails."""
        with self.spare() as spare:
            job = Job(argv, Place(spare, spare / "home"), container=container)
            outcome = self.run(job, spare / "logs", timeout=60)
            return tail(spare / "logs/stdout") + tail(spare / "logs/stderr") if outcome.ok else ""

    @contextmanager
    def equip(self, tree: Path, inputs: Inputs, source: Source) -> Iterator[None]:
        """While it lasts, jobs in `tree` get the image and the build variables of these inputs."""
        self._equipped[tree] = inputs, source
        try:
            yield
        finally:
            del self._equipped[tree]
