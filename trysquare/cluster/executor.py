"""The executor that has a cluster's workers do the work. `Executor` says what each method does."""

import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from trysquare.cluster import transfer
from trysquare.cluster.member import Member
from trysquare.cluster.pool import Pool
from trysquare.cluster.session import Lost
from trysquare.cluster.worker import Delivery, Origin, Worker
from trysquare.errors import Interrupted, Refusal
from trysquare.execution.executor import SENT, AttemptResult, AttemptSpec, files_of
from trysquare.execution.host import Host
from trysquare.execution.local import LocalExecutor
from trysquare.execution.requirements import Requirements
from trysquare.spec.config import address
from trysquare.spec.model import Inputs, Validator, digest
from trysquare.validators.base import Answer, ScoringInput
from trysquare.workspace.cargo import owner_and_repo
from trysquare.workspace.ignored import NOTE
from trysquare.workspace.source import pin

_TRIES = 3


class ClusterExecutor(LocalExecutor):
    """What it inherits stays on this machine: the clones, which may need credentials, and rebuilt trees."""

    def __init__(self, host: Host, warn: Callable[[str], None]) -> None:
        super().__init__(host)
        assert host.machine.cluster
        self._cluster = host.machine.cluster
        self._warn = warn
        self._requirements: Requirements | None = None
        self._pool: Pool | None = None
        self._stopping = False
        self._delivered: dict[Member, list[str]] = defaultdict(list)
        """The attempts that are safe here, which their worker has yet to be told to remove."""
        self._lock = threading.Lock()

    @property
    def pool(self) -> Pool:
        """The workers. The first use connects to their scheduler."""
        self._pool = self.host.once(
            "pool", lambda: Pool(self._cluster, (Worker, self.host.limits), lambda: self._stopping)
        )
        return self._pool

    def missing(self, requirements: Requirements) -> list[str]:
        self._requirements = requirements  # A worker that joins later is held to them too.
        return [problem for member in self._members() for problem in self._problems(member)]

    def image(self, name: str) -> str | None:
        return self.host.once(("workers' image", name), lambda: self._members()[0].call(Worker.image, name))

    def version(self, inputs: Inputs) -> str:
        return self._members()[0].call(Worker.version, inputs)

    def attempt(self, spec: AttemptSpec, folder: Path) -> AttemptResult:
        files_of(folder).mkdir(parents=True)
        try:
            with self._slot(spec.inputs, spec.commit, extensions=True) as member:
                (folder / SENT).write_text(member.address)
                delivery = member.call(
                    Worker.attempt_and_pack, spec, folder.name, self._take_delivered(member)
                )
                return self._receive(member, delivery, folder)
        except (Lost, Interrupted):
            lost = AttemptResult("crashed", "its worker was lost, and with it what it had spent")
            return AttemptResult("interrupted") if self._stopping else lost

    def recover(self, folder: Path) -> AttemptResult | None:
        if (folder / "result.json").exists() or not (folder / SENT).exists():
            return super().recover(folder)
        # A worker that was started again has the same disk, but may have another address.
        asked, worker = [], (folder / SENT).read_text()
        for member in self.pool.members:
            with suppress(Lost):
                if delivery := member.call(Worker.recover_and_pack, folder.name):
                    return self._receive(member, delivery, folder)
                asked.append(member.address)
        if worker not in asked:
            raise Refusal(f"It is on the worker {worker}, which is not connected. Start that worker again.")
        return None

    def score(self, validator: Validator, run: ScoringInput) -> Answer:
        if not validator.runs_code:
            return super().score(validator, run)
        wanted = ("*.patch", NOTE, "session/**/*")
        files = transfer.pack(run.folder, [path for glob in wanted for path in run.folder.glob(glob)])
        # Scoring is free, so it is simply done again when its worker is lost.
        for _ in range(_TRIES):
            with suppress(Lost), self._slot(run.inputs, run.commit) as member:
                return member.call(Worker.unpack_and_score, self._installed(member, validator), run, files)
        raise Refusal(f"{_TRIES} workers were lost while {validator.name!r} scored one run. See their logs.")

    def discard(self, inputs: Inputs, commit: str) -> None:
        for member in self.pool.members:
            with suppress(Lost):
                member.call(Worker.discard, inputs, commit)

    def stop(self) -> None:
        self._stopping = True
        super().stop()

    def close(self) -> None:
        if self._pool:
            for member in () if self._stopping else self._pool.members:
                with suppress(Lost, Refusal):
                    member.call(Worker.forget, self._take_delivered(member))
            self._pool.close()
        super().close()

    def _members(self) -> list[Member]:
        if not (members := self.pool.members):
            raise Refusal(
                f"The scheduler at {self._cluster.address} has no worker. "
                f"Start one: dask worker {self._cluster.address}"
            )
        return members

    @contextmanager
    def _slot(self, inputs: Inputs, commit: str, *, extensions: bool = False) -> Iterator[Member]:
        """Hold a slot on a worker that has the sources. One that is lost before then is just replaced."""
        pins = [("repos", inputs.repo, inputs.etalon, commit)] if commit else []
        pins += [("harness", b.repo, b.tag, "") for b in inputs.bricks if extensions and b.repo and b.tag]
        while True:
            with self.pool.slot() as member:
                if problems := self._problems(member):
                    self.pool.bar(member)
                    self.host.once(
                        (member, "barred"), partial(self._warn, f"! Left out: {' '.join(problems)}")
                    )
                    continue
                ready = False
                try:
                    for pinned in pins:
                        self.host.once((member, *pinned), partial(self._send_source, member, *pinned))
                    ready = True
                    yield member
                    return
                except Lost:
                    member.gone = not self._stopping
                    if ready:
                        raise

    def _problems(self, member: Member) -> list[str]:
        def ask(wanted: Requirements) -> list[str]:
            try:
                validators = tuple(self._installed(member, validator) for validator in wanted.validators)
                if (
                    found := member.call(Worker.missing, replace(wanted, validators=validators))
                ) or not wanted.image:
                    return found
                own, others = member.call(Worker.image, wanted.image), self.image(wanted.image)
            except Refusal as refusal:
                return [str(refusal)]
            except Lost:
                return ["It went away. Start it again."]
            differs = f"Its image {wanted.image} is {own}, and another worker's {others}. Give all the same."
            return [] if own == others else [differs]

        wanted = self._requirements
        found = self.host.once((member, "problems"), partial(ask, wanted)) if wanted else []
        return [f"worker {member.address}: {problem}" for problem in found]

    def _installed(self, member: Member, validator: Validator) -> Validator:
        """Send a validator's files to the worker once, and return the validator as it runs there."""

        def send() -> Validator:
            return member.call(
                Worker.install, validator, transfer.pack(Path("/"), validator.files), sys.executable
            )

        return self.host.once((member, "validator", validator.name), send) if validator.command else validator

    def _send_source(self, member: Member, table: str, name: str, etalon: str, commit: str) -> None:
        where = address(self.host.machine, name, table)
        source = pin(self.host.machine.workdir, name, where, etalon, commit or None)
        origin = Origin(table, name, etalon, source.commit, f"{digest(where)[:16]}/{owner_and_repo(where)}")
        theirs = member.call(Worker.commits, origin)
        member.call(
            Worker.adopt, origin, None if source.commit in theirs else transfer.history(source, theirs)
        )

    def _receive(self, member: Member, delivery: Delivery, folder: Path) -> AttemptResult:
        result, files = delivery
        transfer.unpack(files, files_of(folder))
        result.save(folder)
        with self._lock:
            self._delivered[member].append(folder.name)
        return result

    def _take_delivered(self, member: Member) -> list[str]:
        with self._lock:
            return self._delivered.pop(member, [])
