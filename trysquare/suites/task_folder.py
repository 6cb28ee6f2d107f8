"""Writes mined and imported tasks to a folder. What is there already is the user's."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import tomli_w
from msgspec import Struct

from trysquare.archive.files import write
from trysquare.errors import Refusal
from trysquare.spec.config import FILE_NAME, load_config
from trysquare.spec.model import Contents, Words, digest
from trysquare.spec.reader import Reader
from trysquare.spec.schema import ScenarioFile, TasksFile
from trysquare.spec.strict import convert, read_text, read_toml
from trysquare.spec.tasks import ListedTests
from trysquare.suites.prompt_origin import PromptOrigin, text_digest
from trysquare.suites.prompts import title_of
from trysquare.suites.scenario_edits import link_suite
from trysquare.suites.source_text import SourceText
from trysquare.suites.spread import Place
from trysquare.wording import shown
from trysquare.workspace.files import File, remove


class TaskDraft(Struct, frozen=True, kw_only=True):
    """A draft is a task that is in no file yet."""

    id: str
    repo: str
    etalon: str
    prompt: str
    hidden: dict[str, File]
    command: Words
    solution: bytes
    keys: dict[str, Any] = {}
    """Its entry gets these further keys."""
    protected: tuple[str, ...] | None = None
    report: str | bool | None = None
    listed: ListedTests | None = None
    place: Place = Place()
    test_changes: Sequence[SourceText] = ()

    @property
    def title(self) -> str:
        return title_of(self.prompt)

    def write(self, base: Path, folder: str) -> dict[str, Any]:
        """Write its files in `folder`, and return the entry that names them from `base`."""
        root = base / folder
        remove(root / "hidden")
        (root / "hidden").mkdir(parents=True)
        for name, file in self.hidden.items():
            file.put(root / "hidden", name)
        if not (root / "prompt.md").exists():
            # A file with a NUL would not load, and would take the whole suite with it.
            prompt = self.prompt.replace("\0", "")
            PromptOrigin(written=text_digest(prompt)).save(root / "prompt.md")
            write(root / "prompt.md", prompt.encode())
        entry = {"id": self.id, **({"title": self.title} if self.title else {})}
        entry |= {"repo": self.repo, "etalon": self.etalon, "prompt": f"{folder}/prompt.md"}
        if self.solution.strip():
            write(root / "solution.patch", self.solution)
            entry["solution"] = f"{folder}/solution.patch"
        hidden: dict[str, Any] = {"command": shlex.join(self.command)}
        if self.protected:
            hidden["protected"] = self.protected
        if self.report:
            hidden["report"] = self.report
        if self.listed:
            write(root / "listed.json", msgspec.json.format(msgspec.json.encode(self.listed)))
            hidden["listed"] = f"{folder}/listed.json"
        hidden["files"] = {name: f"{folder}/hidden/{name}" for name in self.hidden}
        return {**entry, **self.keys, "hidden": hidden}


class TaskFolder:
    """Holds `tasks.toml` and `tasks/<id>/`, with the scenario and the config that apply to them."""

    def __init__(self, folder: Path, config: Path | None) -> None:
        self.folder = folder.resolve()
        self.file = self.folder / "tasks.toml"
        self.config = load_config(self.folder, config)
        path = self.folder / "scenario.toml"
        self.scenario = convert(read_toml(path, "scenario"), ScenarioFile, path) if path.exists() else None

    def reader(self) -> Reader:
        return Reader(self.file, Contents())

    def ids(self) -> set[str]:
        listed = read_toml(self.file, "tasks") if self.file.exists() else {}
        return {entry.id for entry in convert({"tasks": [], **listed}, TasksFile, self.file).tasks}

    def add(self, draft: TaskDraft) -> None:
        """Append the task to tasks.toml, which keeps the user's edits and comments."""
        name = re.sub(r"[^\w.-]|^\.", "-", draft.id)[:100]
        name += "" if name == draft.id else f"-{digest(draft.id)[:8]}"
        before = read_text(self.file, "tasks") if self.file.exists() else ""
        if re.search(r"(?m)^tasks\s*=\s*\[", before):
            raise Refusal(f"{self.file} lists its tasks as `tasks = [...]`. Write each as a [[tasks]] table.")
        entry = tomli_w.dumps({"tasks": [draft.write(self.folder, f"tasks/{name}")]})
        write(self.file, f"{before.rstrip()}\n\n{entry}".lstrip().encode())

    def link(self, say: Callable[[str], None]) -> list[str]:
        """Point the scenario at the tasks, if there is one. Return the steps that this leaves to the user."""
        edits, made = (
            link_suite(self.folder / "scenario.toml", self.file.name) if self.scenario else ([], False)
        )
        lines = "".join(f"\n       {edit}" for edit in edits)
        if made:
            say(f"Set in scenario.toml:{lines}")
        return [f"In scenario.toml, set:{lines}"] if edits and not made else []

    def next_steps(self, repo: str, unknown: dict[str, str], *advice: str) -> Iterator[str]:
        """Yield the steps from here to a running suite. The config lacks the `unknown` repositories."""
        scenario, config = self.scenario, self.config.machine.file
        if self.folder != Path.cwd():
            yield f"cd {shlex.quote(shown(self.folder))}"
        if not scenario:
            yield f"trysquare init --repo {shlex.quote(repo)}    (then set its agent, model and cells)"
            yield "Run this command again, which then only points the new scenario at the tasks."
        if unknown and (config or scenario):
            yield f"Add to [repos] in {config or FILE_NAME}:  {tomli_w.dumps(unknown).strip()}"
        yield from advice
        yield "trysquare tasks check"
        yield "trysquare run --dry-run    (then without --dry-run, which spends tokens)"
