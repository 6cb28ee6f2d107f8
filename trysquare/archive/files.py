"""Reading and writing one record."""

import hashlib
import os
import shutil
import threading
from pathlib import Path
from typing import TypeVar

import msgspec

from trysquare.archive.records import FORMAT, Record
from trysquare.errors import Refusal

R = TypeVar("R", bound=Record)


def write(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Write the file whole or not at all. A `durable` one also survives a power cut."""
    draft = path.with_name(f".{path.name}.{threading.get_native_id()}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def copy_files(source: Path, destination: Path, *, link: bool = False) -> None:
    """Copy a folder's files, and make its patches durable. With `link`, the source is about to be removed."""
    destination.mkdir(parents=True, exist_ok=True)
    for entry in list(os.scandir(source)):
        if entry.is_dir():
            copy_files(Path(entry), destination / entry.name, link=link)
            continue
        target = f"{destination}/{entry.name}"
        try:
            (os.link if link else shutil.copyfile)(entry, target)
        except OSError:
            # The two lie on different file systems, or a launch that died has put the file there.
            Path(target).unlink(missing_ok=True)
            shutil.copyfile(entry, target)
        if entry.name.endswith(".patch"):
            with open(target, "rb", buffering=0) as copy:  # noqa: PTH123
                os.fsync(copy.fileno())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_record(path: Path, record: Record, *, durable: bool = False) -> None:
    write(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n", durable=durable)


def read_record(path: Path | str, kind: type[R]) -> R | None:
    """Return None only when there is no such file: a damaged record must not pass for an unpaid run."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs more than this read
            data = file.readall()
    except FileNotFoundError:
        return None
    try:
        version = msgspec.json.decode(data, type=Record).format
        if version > FORMAT:
            raise Refusal(
                f"{path} has format {version}, and this trysquare reads up to {FORMAT}. Upgrade trysquare."
            )
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise Refusal(
            f"{path} is damaged ({error}). Restore it from a copy, or move it out of the archive "
            "to have that step done again."
        ) from None
