"""What a cluster's worker does for a launch, with its own config, sandbox and credentials."""

import os
import secrets
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from trysquare.cluster import transfer
from trysquare.execution.executor import AttemptResult, AttemptSpec, files_of
from trysquare.execution.host import Host
from trysquare.execution.local import LocalExecutor
from trysquare.spec.config import load_config
from trysquare.spec.model import Limits, Validator
from trysquare.validators.base import Answer, ScoringInput
from trysquare.workspace.files import remove
from trysquare.workspace.git import git
from trysquare.workspace.repository import is_commit
from trysquare.workspace.source import exclusive, pin

Delivery = tuple[AttemptResult, transfer.PackedFiles]


class Origin(Struct, frozen=True):
    """A source that the coordinator has pinned."""

    table: str
    name: str
    etalon: str
    commit: str
    folder: str
    """Names the repository on a worker, which is never told its address: that may hold a token."""


class Worker(LocalExecutor):
    """The local executor of a worker, with the means to receive sources and to send files back."""

    def __init__(self, limits: Limits) -> None:
        machine = load_config(Path.cwd()).machine
        self._folder = machine.workdir / "cluster"
        super().__init__(
            Host(machine, limits, self._folder / "launches" / secrets.token_hex(8), [Path.cwd()])
        )
        self.lock()

    def close(self) -> None:
        super().close()
        remove(self.scratch)

    def commits(self, origin: Origin) -> list[str]:
        return transfer.commits_in(self._folder / "sources" / origin.folder, origin.commit)

    def adopt(self, origin: Origin, history: transfer.History | None) -> None:
        """Make the name stand for what was sent, whatever this worker's own config says."""
        machine, repository = self.host.machine, self._folder / "sources" / origin.folder
        if history:
            transfer.receive(repository, history)
        getattr(machine, origin.table)[origin.name] = str(repository)
        if origin.table == "harness" and not is_commit(origin.etalon):
            # An extension is asked for by its tag, which an earlier launch may have pinned elsewhere.
            git(repository, "update-ref", f"refs/tags/{origin.etalon}", origin.commit)
            source = pin(machine.workdir, origin.name, str(repository), origin.etalon)
            if source.commit != origin.commit:
                remove(source.folder)

    def attempt_and_pack(self, spec: AttemptSpec, key: str, delivered: Sequence[str]) -> Delivery:
        """Perform an attempt. Its folder stays until a later call names it as `delivered`."""
        self.forget(delivered)
        folder = self._folder / "attempts" / key
        folder.mkdir(parents=True)
        with exclusive(folder):
            return self.attempt(spec, folder), transfer.pack(files_of(folder))

    def recover_and_pack(self, key: str) -> Delivery | None:
        """Finish an attempt of a dead launch, once it has ended. Return None if it is not on this disk."""
        if not (folder := self._folder / "attempts" / key).exists():
            return None
        with exclusive(folder):
            result = self.recover(folder) or AttemptResult("interrupted")
            return result, transfer.pack(files_of(folder))

    def forget(self, keys: Sequence[str]) -> None:
        for key in keys:
            remove(self._folder / "attempts" / key)

    def install(self, validator: Validator, files: transfer.PackedFiles, interpreter: str) -> Validator:
        """Keep a validator's files, and return it as it runs here. `interpreter` is the coordinator's."""
        # This folder stands for the coordinator's root, so that relative paths between the files hold.
        transfer.unpack(files, root := self.scratch / "validators" / validator.name)
        (folder := root / validator.folder.relative_to("/")).mkdir(parents=True, exist_ok=True)

        def here(word: str) -> str:
            sent = word.startswith("/") and os.path.isfile(copy := os.path.normpath(f"{root}/{word}"))  # noqa: PTH113
            return sys.executable if word == interpreter else copy if sent else word

        own = tuple(root / name for name in files)
        return replace(validator, command=tuple(map(here, validator.command)), folder=folder, files=own)

    def unpack_and_score(
        self, validator: Validator, run: ScoringInput, files: transfer.PackedFiles
    ) -> Answer:
        with self.host.temp_dir() as folder:
            transfer.unpack(files, folder)
            return self.score(validator, replace(run, folder=folder))
