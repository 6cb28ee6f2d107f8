"""What a cluster's worker does for a launch, with its own config, sandbox and credentials."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct

from trysquare.cluster import transfer
from trysquare.measuring import attempt
from trysquare.measuring.attempt import Order, Product, files_of
from trysquare.measuring.readiness import Needs, unmet
from trysquare.measuring.site import Site
from trysquare.spec.config import load_config
from trysquare.spec.model import Contents, Limits
from trysquare.workspace.files import remove
from trysquare.workspace.git import git
from trysquare.workspace.repository import is_commit
from trysquare.workspace.source import exclusive, pin

Delivery = tuple[Product, transfer.Parcel]


class Origin(Struct, frozen=True):
    """A source that the coordinator has pinned."""

    table: str
    name: str
    etalon: str
    commit: str
    folder: str
    """Names the repository on a worker, which is never told its address: that may hold a token."""


class Worker:
    def __init__(self, load: Limits) -> None:
        machine = load_config(Path.cwd()).machine
        self._folder = machine.workdir / "cluster"
        scratch = self._folder / "launches" / secrets.token_hex(8)
        self.site = Site(machine, Contents(), load, scratch, [Path.cwd()])
        self._exits = ExitStack()
        self._exits.callback(remove, scratch)
        self._exits.enter_context(self.site)

    def stop(self) -> None:
        self.site.processes.stop()

    def close(self) -> None:
        self._exits.close()

    def problems(self, needs: Needs) -> list[str]:
        return list(unmet(needs, self.site.machine, self.site.sandbox))

    def image(self, name: str) -> str | None:
        """What the name stands for here, from now to the end of the launch."""
        return self.site.image(name)

    def commits(self, origin: Origin) -> list[str]:
        return transfer.commits_in(self._folder / "sources" / origin.folder)

    def adopt(self, origin: Origin, history: transfer.History | None) -> None:
        """Make the name stand for what was sent, whatever this worker's own config says."""
        machine, repository = self.site.machine, self._folder / "sources" / origin.folder
        if history:
            transfer.receive(repository, history)
        getattr(machine, origin.table)[origin.name] = str(repository)
        if origin.table == "harness" and not is_commit(origin.etalon):
            # An extension is asked for by its tag, which an earlier launch may have pinned elsewhere.
            git(repository, "update-ref", f"refs/tags/{origin.etalon}", origin.commit)
            source = pin(machine.workdir, origin.name, str(repository), origin.etalon)
            if source.commit != origin.commit:
                remove(source.folder)

    def learn(self, contents: Sequence[bytes]) -> None:
        for data in contents:
            self.site.contents.add(data)

    def perform(self, order: Order, key: str, contents: Sequence[bytes], safe: Sequence[str]) -> Delivery:
        """The attempt's folder stays until a later call names it as `safe` with the coordinator."""
        self.forget(safe)
        self.learn(contents)
        folder = self._folder / "attempts" / key
        folder.mkdir(parents=True)
        with exclusive(folder):
            return attempt.perform(self.site, order, folder), transfer.pack(files_of(folder))

    def collect(self, key: str) -> Delivery | None:
        """An attempt of a launch that died. It may still be ending."""
        if not (folder := self._folder / "attempts" / key).exists():
            return None
        with exclusive(folder):
            product = attempt.concluded(folder)
            return (product, transfer.pack(files_of(folder))) if product else None

    def forget(self, keys: Sequence[str]) -> None:
        for key in keys:
            remove(self._folder / "attempts" / key)
