"""Keeping credentials and this machine's paths out of the archive."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace

from trysquare.archive.records import Transcript
from trysquare.workspace.files import File, Files

LONGEST_LOG = 64_000_000
_PASSWORD_IN_A_URL = re.compile(r"\w+://[^/@:\s]*:([^/\s]+)@")
_CREDENTIAL = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH(?!OR_)", re.IGNORECASE)


def credentials(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the values whose names say that they are credentials, and the passwords within addresses."""
    within = ((name, _PASSWORD_IN_A_URL.search(value)) for name, value in variables.items())
    passwords = {f"{name} password": found[1] for name, found in within if found}
    return passwords | {name: value for name, value in variables.items() if _CREDENTIAL.search(name)}


def _is_a_word(value: str) -> bool:
    """Return whether the value is a word such as "postgres", which an agent may well write by itself."""
    return value.isalpha() and len(value) < 16


def is_telling(value: str) -> bool:
    """Return whether the value cannot be in a file by chance."""
    return len(value) >= 8 and not _is_a_word(value)


class Redaction:
    def __init__(self, values: Mapping[str, str], paths: Mapping[str, str]) -> None:
        """`values` are secrets by name; `paths` gives what to write for each of this machine's paths."""
        self._values, self._paths = (values := credentials(values) | dict(values)), paths
        self.has_masked_a_file = False
        # Masking a value such as "1" or "test" would wreck a log and hide nothing.
        named = {v: n for n, v in values.items() if len(v) >= (6 if _CREDENTIAL.search(n) else 8)}
        plain = {value: label(name) for value, name in named.items()} | dict(paths)
        both = plain | {json.dumps(old)[1:-1]: new for old, new in plain.items()}
        self._pairs = [(_bytes(old), _bytes(both[old])) for old in sorted(both, key=len, reverse=True)]

    def also(self, values: Mapping[str, str]) -> "Redaction":
        return Redaction({**self._values, **values}, self._paths) if values else self

    def data(self, data: bytes) -> bytes:
        for old, new in self._pairs:
            data = data.replace(old, new)
        return data

    def text(self, text: str) -> str:
        return self.data(_bytes(text)).decode(errors="replace")

    def within(self, value: Any) -> Any:
        """Redact every string of a JSON value but its keys, which may be the names of metrics."""
        if isinstance(value, dict):
            return {key: self.within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.within(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def transcript(self, transcript: Transcript) -> Transcript:
        """Redact a transcript. Validators read it, so a plain word stays unless it is a credential."""
        telling = {name: value for name, value in self._values.items() if not _is_a_word(value)}
        redaction = Redaction(telling | credentials(self._values), self._paths)
        fields = ("text", "arguments", "writes")
        events = [
            replace(e, **{f: redaction.within(getattr(e, f)) for f in fields}) for e in transcript.events
        ]
        texts = {field: redaction.text(getattr(transcript, field)) for field in ("response", "feedback")}
        return replace(transcript, events=events, **texts)

    def copy(self, source: Path, destination: Path) -> None:
        """Copy a log, redacted. Of one that is longer than LONGEST_LOG, the two ends are kept."""
        size, half = source.stat().st_size, LONGEST_LOG // 2
        with source.open("rb") as log, destination.open("wb") as copy:
            copy.writelines(self._blocks(log, size if size <= LONGEST_LOG else half))
            if size > LONGEST_LOG:
                copy.write(b"\n[%d bytes left out]\n" % (size - LONGEST_LOG))
                log.seek(size - half)
                copy.writelines(self._blocks(log, half))

    def _blocks(self, log: IO[bytes], size: int) -> Iterator[bytes]:
        # The end of each block waits for the next, in case a secret lies across the two.
        overlap, held = max((len(old) for old, _ in self._pairs), default=1), b""
        while block := log.read(min(size, 1 << 20)):
            size -= len(block)
            masked = self.data(held + block)
            yield masked[:-overlap]
            held = masked[-overlap:]
        yield held

    def files(self, before: Files, after: Files, committed: Collection[str]) -> tuple[Files, Files]:
        """Mask credentials in the files that a patch is made of, in their names too.

        The patch is what is scored, so this masks only what cannot be there by chance, and nothing that was
        in one of the `committed` files already.
        """
        own = {name: before[name] for name in committed}
        pairs = [
            (_bytes(value), _bytes(label(name)))
            for name, value in sorted(credentials(self._values).items(), key=lambda item: -len(item[1]))
            if is_telling(value)
            if not any(file and (value in path or file.holds(_bytes(value))) for path, file in own.items())
        ]
        masked = replaced(before, pairs), replaced(after, pairs)
        self.has_masked_a_file |= masked != (before, after)
        return masked


def label(name: str) -> str:
    return f"[masked {name}]"


def replaced(files: Files, pairs: Iterable[tuple[bytes, bytes]]) -> Files:
    """Return the files with the first of each pair replaced by the second, in names and contents."""
    for old, new in pairs:
        files = {
            os.fsdecode(os.fsencode(name).replace(old, new)): _with(file, old, new)
            for name, file in files.items()
        }
    return files


def _with(file: File | None, old: bytes, new: bytes) -> File | None:
    if not (file and file.holds(old)):
        return file
    with file.open() as stream:
        return File(file.mode, stream.read().replace(old, new))


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
