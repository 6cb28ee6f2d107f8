"""The folder that holds a repository's tasks, its comparisons and their archives."""

import fcntl
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import tomli_w
from msgspec import Struct

from trysquare.ab.agent_choice import KEYS, Table
from trysquare.agents.logins import user_folder
from trysquare.archive.files import write
from trysquare.errors import Refusal
from trysquare.init.project import Project
from trysquare.spec.config import FILE_NAME, load_config
from trysquare.spec.model import Contents, digest
from trysquare.spec.reader import Reader
from trysquare.spec.schema import ScenarioFile
from trysquare.spec.strict import convert, read_text, read_toml
from trysquare.workspace.files import File
from trysquare.workspace.listing import content

_MARK = "# `trysquare ab` wrote this."
_LATEST = f"{_MARK} It is the latest comparison, and the next one keeps its [task] and [agent].\n"
_CONFIG = "# This machine's paths, load and isolation. `trysquare ab` wrote it once, and now it is yours.\n\n"


class Memory(Struct):
    """Losing this costs time and no money, since a comparison is named after what it measures."""

    comparisons: dict[str, str] = {}
    """This has the name of the scenario that answers each question, by the question's digest."""
    sound: set[str] = set()
    """The tasks with these digests have passed their check."""
    scripts: dict[str, str] = {}
    """This has the path of the user's own script, by that of its frozen copy."""


class Folder:
    def __init__(self, given: Path | None, project: Project, repository: Path) -> None:
        """`repository` is the folder that the project's worktrees share. Nothing is written yet."""
        name = re.sub(r"[^\w.-]", "-", Path(repository, project.package).name)
        usual = f"trysquare/{name}-{digest(bytes(repository / project.package))[:8]}"
        self._project, self._is_given = project, bool(given)
        self.path = (given or user_folder("XDG_DATA_HOME", ".local/share") / usual).expanduser().resolve()
        if self.path.is_relative_to(project.top):
            raise Refusal(
                f"{self.path} lies inside the repository, where it would put hidden tests and solutions. "
                "Give --into a folder outside it."
            )
        self.repository, self.scenario = repository, self.path / "scenario.toml"
        self._memory = self.path / "ab.json"
        self.last: Table = {}
        if self.scenario.exists():
            if not read_text(self.scenario, "scenario").startswith(_MARK):
                raise Refusal(f"{self.scenario} is yours, and `ab` would write over it. Give another --into.")
            self.last = read_toml(self.scenario, "scenario")
            convert(self.last, ScenarioFile, self.scenario)

    def last_agent(self) -> Table:
        """Return the last `[agent]`, with a command that works from anywhere. A new folder asks the usual."""
        if self._is_given and not self.last:
            with suppress(Refusal):
                usual = Folder(None, self._project, self.repository).last_agent()
                return {key: usual[key] for key in (*KEYS, "command") if key in usual}
        if "command" not in (keys := dict(self.last.get("agent", {}))):
            return keys
        first, *arguments = Reader(self.scenario, Contents()).words(keys["command"], "[agent] command")
        # The user's own script comes before its copy, so that an edit of it is measured.
        paths = (self.path / name for name in (self._recall().scripts.get(first, first), first))
        script = next((str(path) for path in paths if path.is_file()), first)
        return keys | {"command": shlex.join([script, *arguments])}

    def _recall(self) -> Memory:
        try:
            return msgspec.json.decode(self._memory.read_bytes(), type=Memory)
        except (FileNotFoundError, msgspec.DecodeError):
            return Memory()

    @contextmanager
    def opened(self, repo: str) -> Iterator[Memory]:
        """Create the folder if need be, and be the only one to prepare a comparison in it."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Refusal(f"Another `trysquare ab` is preparing {self.path}. Wait for it.") from None
            self._configure(repo)
            memory = self._recall()
            try:
                yield memory
            finally:
                write(self._memory, msgspec.json.encode(memory, order="sorted"))

    def _configure(self, repo: str) -> None:
        config, repos = self.path / FILE_NAME, {repo: str(self.repository)}
        if not config.exists():
            write(config, (_CONFIG + tomli_w.dumps({"repos": repos})).encode())
        known = load_config(self.path).machine.repos.get(repo)
        if not known or Path(known).resolve() != self.repository:
            raise Refusal(
                f"{self.path} is for another repository. Give another --into; or if this one has moved, "
                f"set under [repos] in {config}:  {tomli_w.dumps(repos).strip()}"
            )

    def freeze(self, files: Mapping[str, File]) -> str:
        """Keep a copy of these files, and return its path from the folder. Their content decides it."""
        key = digest({name: (file.mode, digest(content(file))) for name, file in files.items()})
        if not (copy := self.path / "frozen" / key[:12]).exists():
            copy.parent.mkdir(exist_ok=True)
            with TemporaryDirectory(dir=copy.parent) as scratch:
                (draft := Path(scratch, "files")).mkdir()
                for name, file in files.items():
                    file.put(draft, name)
                draft.rename(copy)
        return f"frozen/{copy.name}"

    def file_of(self, name: str) -> Path:
        return self.path / f"{name}.toml"

    def is_begun(self, name: str) -> bool:
        """Say whether a run of this comparison was launched, after which its scenario must stay as it is."""
        return self.file_of(name).exists() and any(self.path.glob(f"out/{name}_*/runs/*"))

    def other_sizes(self, name: str) -> Iterator[tuple[int, int]]:
        """Yield the tasks and repetitions of each begun comparison that asks the same as this one."""
        own = _question(read_toml(self.file_of(name), "scenario"))
        for file in sorted(self.path.glob("ab-*.toml")):
            if file.stem != name and self.is_begun(file.stem):
                with suppress(Refusal, KeyError):  # Another comparison's damage must not stop this one.
                    if _question(table := read_toml(file, "scenario")) == own:
                        yield len(table["tasks"]), table["protocol"]["repetitions"]

    def draft(self, table: Table) -> None:
        write(self.scenario, (_LATEST + tomli_w.dumps(table)).encode())

    def keep(self, table: Table, choices: list[str]) -> None:
        """Write a comparison's own scenario, with a note of each choice."""
        notes = "".join(f"# {''.join(filter(str.isprintable, line))}\n" for line in choices)
        if not self.is_begun(name := table["scenario"]["name"]):
            write(self.file_of(name), f"{notes}\n{tomli_w.dumps(table)}".encode())

    def make_latest(self, name: str) -> Path:
        write(self.scenario, _LATEST.encode() + self.file_of(name).read_bytes())
        return self.file_of(name)


def _question(table: Table) -> list[Table]:
    """Return what a scenario compares, whatever its size and the names of its branches."""
    cells = {name: cell | {"description": ""} for name, cell in table["variants"].items()}
    return [table["task"], table["agent"], table["verdict"], cells]
