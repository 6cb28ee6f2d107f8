"""Having a cluster's workers perform attempts, and bringing back what a local one would leave."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from trysquare.cluster import transfer
from trysquare.cluster.member import Member
from trysquare.cluster.pool import Pool, Stopped
from trysquare.cluster.session import Lost
from trysquare.errors import Interrupted, Refusal
from trysquare.measuring.attempt import SENT, Order, Product, files_of, keep
from trysquare.measuring.readiness import Needs
from trysquare.measuring.site import Site
from trysquare.measuring.worker import Delivery, Origin, Worker
from trysquare.spec.config import address
from trysquare.spec.model import Digest, Inputs, digest
from trysquare.workspace.cargo import owner_and_repo
from trysquare.workspace.source import pin


class Remote:
    def __init__(self, site: Site, say: Callable[[str], None]) -> None:
        assert site.machine.cluster
        self._site = site
        self._say = say
        self._address = site.machine.cluster.address
        self._needs: Needs | None = None
        self._known: dict[Member, set[Digest]] = defaultdict(set)
        self._safe: dict[Member, list[str]] = defaultdict(list)
        self._lock = threading.Lock()
        self.image: str | None = None
        """The digest that every worker must have for the scenario's image."""
        self.pool = Pool(site.machine.cluster, (Worker, site.load))

    def close(self) -> None:
        for member in () if self.pool.stopping else self.pool.members:
            with suppress(Lost, Refusal):
                if safe := self._take_safe(member):
                    member.call(Worker.forget, safe)
        self.pool.close()

    def problems(self, needs: Needs) -> list[str]:
        """Of each worker that is there now. One that joins later is held to the same needs."""
        self._needs = needs
        if not (members := self.pool.members):
            return [f"The scheduler at {self._address} has no worker. Start one: dask worker {self._address}"]
        return [problem for member in members for problem in self._problems(member)]

    @contextmanager
    def ready(self, inputs: Inputs, commit: str, *, agent: bool = False) -> Iterator[Member]:
        """A slot on a worker that has the source. Nothing is spent yet, so a lost one is just replaced."""
        while True:
            try:
                with self.pool.slot() as member:
                    if self._prepare(member, inputs, commit, agent):
                        try:
                            yield member
                        except Lost:
                            member.gone = not self.pool.stopping
                            raise
                        return
            except Stopped:
                raise Interrupted from None

    def unknown(self, member: Member, keys: Iterable[Digest]) -> list[bytes]:
        """The contents that no finished call has taken there yet."""
        return [self._site.contents[key] for key in set(keys) - self._known[member]]

    def perform(self, order: Order, folder: Path, halted: Callable[[], bool]) -> Product:
        files_of(folder).mkdir(parents=True)
        with suppress(Interrupted):
            try:
                with self.ready(order.inputs, order.commit, agent=True) as member:
                    if not halted():
                        return self._perform(member, order, folder)
            except Lost:
                if not self.pool.stopping:
                    return Product(order, "", "crashed", "its worker was lost, and with it what it had spent")
        return Product(order, "", "interrupted")

    def recover(self, folder: Path) -> Product | None:
        """What a worker finished, or stopped, for a launch that died."""
        if not (members := self.pool.members):
            raise Refusal(f"The scheduler at {self._address} has no worker to ask for it.")
        for member in members:
            with suppress(Lost):
                if delivery := member.call(Worker.collect, folder.name):
                    return self._land(member, delivery, folder)
        return None

    def _perform(self, member: Member, order: Order, folder: Path) -> Product:
        (folder / SENT).touch()
        contents = self.unknown(member, order.inputs.digests())
        delivery = member.call(Worker.perform, order, folder.name, contents, self._take_safe(member))
        self._known[member] |= set(order.inputs.digests())
        return self._land(member, delivery, folder)

    def _land(self, member: Member, delivery: Delivery, folder: Path) -> Product:
        product, files = delivery
        transfer.unpack(files, files_of(folder))
        keep(product, folder)
        with self._lock:
            self._safe[member].append(folder.name)
        return product

    def _take_safe(self, member: Member) -> list[str]:
        with self._lock:
            return self._safe.pop(member, [])

    def _problems(self, member: Member) -> list[str]:
        def ask(needs: Needs) -> list[str]:
            try:
                if (found := member.call(Worker.problems, needs)) or not needs.image:
                    return found
                own = member.call(Worker.image, needs.image)
            except Refusal as refusal:
                return [str(refusal)]
            except Lost:
                return ["It went away. Start it again."]
            self.image = self._site.once("workers' image", lambda: own)
            differs = (
                f"Its image {needs.image} is {own}, and another worker's {self.image}. Give all the same."
            )
            return [] if own == self.image else [differs]

        needs = self._needs
        found = self._site.once((member, digest(needs)), partial(ask, needs)) if needs else []
        return [f"worker {member.address}: {problem}" for problem in found]

    def _prepare(self, member: Member, inputs: Inputs, commit: str, agent: bool) -> bool:
        site = self._site
        if problems := self._problems(member):
            self.pool.bar(member)
            site.once((member, "barred"), lambda: self._say("\n".join(f"! left out: {p}" for p in problems)))
            return False
        pins: list[tuple[str, str, str, str | None]] = [("repos", inputs.repo, inputs.etalon, commit)]
        pins += [("harness", b.repo, b.tag, None) for b in inputs.bricks if agent and b.repo and b.tag]
        try:
            for pinned in pins:
                site.once((member, *pinned), partial(self._send, member, *pinned))
        except Lost:
            member.gone = not self.pool.stopping
            return False
        return True

    def _send(self, member: Member, table: str, name: str, etalon: str, commit: str | None) -> None:
        machine = self._site.machine
        where = address(machine, name, table)
        source = pin(machine.workdir, name, where, etalon, commit)
        origin = Origin(table, name, etalon, source.commit, f"{digest(where)[:16]}/{owner_and_repo(where)}")
        theirs = member.call(Worker.commits, origin)
        member.call(
            Worker.adopt, origin, None if source.commit in theirs else transfer.history(source, theirs)
        )
