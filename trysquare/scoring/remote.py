"""Scoring on a cluster's worker, which is sent the run's files and the validator's."""

import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from trysquare.archive.run_folder import RunFolder
from trysquare.cluster import transfer
from trysquare.cluster.session import Lost
from trysquare.errors import Refusal
from trysquare.measuring.launch import Launch
from trysquare.measuring.worker import Worker
from trysquare.scoring.answer import Answer
from trysquare.scoring.free import answer
from trysquare.scoring.subject import Subject
from trysquare.spec.model import Run, Validator

_TRIES = 3
_ROOT = Path("/")


def answer_remotely(launch: Launch, subject: Subject, entry: RunFolder, validator: Validator) -> Answer:
    remote, once, folder = launch.remote(), launch.site.once, launch.experiment.file.parent
    hidden = subject.judging.hidden
    needed = [*subject.inputs.digests(), *(hidden.files.values() if hidden else ())]
    session = entry.session.rglob("*") if validator.mode == "script" else ()
    files = transfer.pack(entry.folder, [entry.patch, entry.base_patch, *session])
    own = once(("parcel", validator.name), lambda: transfer.pack(_ROOT, validator.files))
    # Scoring is free, so it is simply done again when its worker is lost.
    for _ in range(_TRIES):
        with suppress(Lost), remote.ready(subject.inputs, subject.commit) as member:
            if own:
                once((member, "validator", validator.name), partial(member.call, _install, validator, own))
            contents = remote.unknown(member, needed)
            return member.call(
                _answer, subject, entry.run, validator, folder, sys.executable, files, contents
            )
    raise Refusal(f"{_TRIES} workers were lost while {validator.name!r} scored one run. See their logs.")


def _mirror(worker: Worker, validator: Validator) -> Path:
    """Stands for the coordinator's root folder, so that relative paths between the files hold."""
    return worker.site.scratch / "validators" / validator.name


def _install(worker: Worker, validator: Validator, files: transfer.Parcel) -> None:
    transfer.unpack(files, _mirror(worker, validator))


def _answer(
    worker: Worker,
    subject: Subject,
    run: Run,
    validator: Validator,
    folder: Path,
    interpreter: str,
    files: transfer.Parcel,
    contents: list[bytes],
) -> Answer:
    """On the worker. `folder` and `interpreter` are the coordinator's."""
    worker.learn(contents)
    mirror = _mirror(worker, validator)

    def here(word: str) -> str:
        sent = word.startswith("/") and os.path.isfile(copy := os.path.normpath(f"{mirror}/{word}"))  # noqa: PTH113
        return sys.executable if word == interpreter else copy if sent else word

    (cwd := mirror / folder.relative_to(_ROOT)).mkdir(parents=True, exist_ok=True)
    with worker.site.spare() as spare:
        transfer.unpack(files, spare)
        entry = RunFolder(str(spare), run)
        subject = replace(subject, patch=entry.patch, base_patch=subject.base_patch and entry.base_patch)
        command = tuple(map(here, validator.command))
        return answer(worker.site, subject, entry, replace(validator, command=command), cwd)
