"""Records who wrote a task's prompt, in a file beside it, so that a person's words are never written over."""

import os
from collections import Counter
from pathlib import Path

from trysquare.archive.files import read_record, write_record
from trysquare.archive.records import Record, Usage
from trysquare.spec.model import Contents, Digest, Experiment, digest
from trysquare.spec.reader import Explicit, Reader
from trysquare.spec.schema import ScenarioFile
from trysquare.spec.strict import convert, read_text, read_toml
from trysquare.spec.tasks import task_entries


class PromptOrigin(Record, omit_defaults=True):
    written: Digest
    """This is the digest of the text that trysquare last put in the prompt's file."""
    model: str | None = None
    """This model wrote that text. Without one, it is the draft of `tasks mine` or `tasks import`."""
    scratch: str | None = None
    """Until a call of `tasks describe` is recorded, this names its folder in the workdir."""
    ticket: str | None = None
    """This answer is paid for, and not in the prompt's file yet."""
    ticket_by: str | None = None
    failure: str | None = None
    """This says why a call that may have cost something gave no ticket."""
    usage: Usage | None = None

    @classmethod
    def of(cls, prompt: Path) -> "PromptOrigin | None":
        return read_record(_file(prompt), cls)

    def save(self, prompt: Path) -> None:
        write_record(_file(prompt), self, durable=True)

    def is_edited(self, prompt: Path) -> bool:
        return text_digest(read_text(prompt, "prompt")) != self.written


def text_digest(text: str) -> Digest:
    """Return a digest that the line ends of a checkout or an editor do not change."""
    return digest(text.removeprefix("\ufeff").strip().splitlines())


def _file(prompt: Path) -> Path:
    return prompt.with_name(f"{prompt.stem}.origin.json")


def prompt_files(experiment: Experiment) -> dict[str, Path]:
    """Return the file of each task's prompt, for the tasks that have one to themselves."""
    path = experiment.file
    entries = task_entries(convert(read_toml(path, "scenario"), ScenarioFile, path), Reader(path, Contents()))
    names = ((e.id, e.prompt.file if isinstance(e.prompt, Explicit) else e.prompt, r) for e, r in entries)
    files = {task: reader.path(name.strip()) for task, name, reader in names if name}
    uses = Counter(files.values())
    # Path.is_file would raise on a long prompt that is given as text.
    return {task: file for task, file in files.items() if uses[file] == 1 and os.path.isfile(file)}  # noqa: PTH113
