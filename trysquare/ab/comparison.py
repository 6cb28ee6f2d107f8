"""Turns what the user asks into an ordinary scenario, which is named after all that it measures."""

import shlex
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from trysquare.ab.agent_choice import KEYS, Choice, Table, choose_agent, choose_cli, choose_head
from trysquare.ab.folder import Folder, Memory
from trysquare.ab.revisions import Revision, find_revisions, shared_folder
from trysquare.ab.suite import Search, Suite
from trysquare.agents.files.cell_tree import files_of
from trysquare.agents.files.sources import Sources
from trysquare.errors import Refusal
from trysquare.init.project import read_project, require_programs, task_table
from trysquare.launch.events import Events
from trysquare.spec.cell_changes import FilesSource
from trysquare.spec.config import load_config
from trysquare.spec.looks import USUAL_MARGIN, usual_looks, usual_repetitions
from trysquare.spec.model import Contents, digest
from trysquare.spec.reader import Reader
from trysquare.wording import counted, shown
from trysquare.workspace.files import EXECUTABLE, File
from trysquare.workspace.repository import Repository

BASE, HEAD = "base", "head"


class Question(Struct, frozen=True, kw_only=True):
    """This holds the command line. `agent` and `head_agent` have only the keys that were typed."""

    base: str | None
    head: str | None
    agent: Table
    head_agent: Table
    also: tuple[str, ...]
    tasks: int
    repetitions: int | None
    margin: float | None
    test_command: str | None
    setup: str | None
    retry: bool
    into: Path | None


class Side(NamedTuple):
    files: dict[str, File]
    words: str


def folder_of(into: Path | None, here: Path) -> Path:
    project = read_project(here)
    return Folder(into, project, shared_folder(Repository(project.top, project.name))).path


class Comparison:
    """It reads both sides' files once, so that a later edit of the working tree changes nothing."""

    def __init__(self, question: Question, here: Path) -> None:
        self._question, self._project = question, read_project(here)
        self._repository = Repository(self._project.top, self._project.name)
        self.folder = Folder(question.into, self._project, shared_folder(self._repository))
        self._revisions = find_revisions(
            self._repository, question.base, question.head, same_files=bool(question.head_agent)
        )
        self._last_agent = self.folder.last_agent()
        self._cli = choose_cli(question.agent, self._last_agent)
        self._base, self._head = self._read_sides()
        if self._base.files == self._head.files and self._revisions.pushed:
            self._revisions = self._revisions.pushed
            self._base, self._head = self._read_sides()

    def sameness(self) -> str | None:
        """Return the words for a question that has nothing to measure."""
        if self._base.files != self._head.files:
            return None
        if self._question.head_agent:
            base, head = self._agents()
            same = f"Both sides have the same files and the same agent: {head}. Nothing was spent."
            return same if base.keys == head.keys else None
        advice = "" if self._question.base else " To ask whether they are worth having, add --base none."
        return (
            f"There is nothing to compare for {self._cli}: the base has {self._base.words}, and the head has "
            f"the same in {self._revisions.head.words}. Nothing was spent.\n"
            f"A file that git ignores counts only with --also.{advice * bool(self._head.files)}"
        )

    def write(self, concurrency: int, events: Events) -> Path:
        """Return the scenario, which is the earlier one if runs were launched for this question."""
        question, folder, (base, head) = self._question, self.folder, self._agents()
        choices = [
            f"{BASE}    {self._base.words}",
            f"        {base}",
            f"{HEAD}    {self._head.words}",
            *[f"        {head}"] * (head.keys != base.keys),
        ]
        events.say("\n".join([*choices, f"folder  {shown(folder.path)}", ""]))
        task = folder.last.get("task") or task_table(self._project) | {"repo": folder.repository.name}
        with folder.opened(task["repo"]) as memory:
            design = self._design(task, base, head, memory)
            asked = digest([design, question.tasks, question.repetitions])
            # Its tasks stay, though the history may by now have others.
            if (name := memory.comparisons.get(asked)) and folder.is_begun(name):
                return folder.make_latest(name)
            if not (folder.last or question.setup or question.test_command):
                require_programs(self._project)
            search = Search(
                Repository(folder.repository, task["repo"]),
                self._project.package,
                self._revisions.fork,
                question.tasks,
                question.test_command,
                question.setup,
                question.retry,
                concurrency,
            )
            tasks = Suite(folder, memory, search, events).gather(lambda some: self._scenario(design, some))
            if len(tasks) < question.tasks:
                events.say(f"! The history gives {counted(len(tasks), 'task')}, not {question.tasks}.\n")
            table = self._scenario(design, tasks)
            folder.keep(table, [*choices, f"tasks   mined from {search.fork[:10]} and before"])
            memory.comparisons[asked] = table["scenario"]["name"]
            return folder.make_latest(table["scenario"]["name"])

    def _agents(self) -> tuple[Choice, Choice]:
        base = choose_agent(self._cli, self._question.agent, self._last_agent)
        return base, choose_head(base, self._question.head_agent)

    def _read_sides(self) -> tuple[Side, Side]:
        repository, contents = self._repository, Contents()
        machine = replace(load_config(self.folder.path).machine, repos={"own": str(repository.folder)})

        def read(revision: Revision | None, cli: str) -> Side:
            if not revision:
                return Side({}, "no agent files")
            source = FilesSource(revision.commit, None if revision.commit else repository.folder, also)
            if (found := sources.read(source, "own", cli)).problem:
                raise Refusal(found.problem)
            words = f"{counted(len(found.files), 'agent file')} from {revision.words}"
            return Side(files_of(found, contents), words)

        with Sources(machine, contents) as sources:
            also, head_cli = self._question.also, self._question.head_agent.get("cli", self._cli)
            sides = read(self._revisions.base, self._cli), read(self._revisions.head, head_cli)
            if idle := sources.idle_globs():
                raise Refusal(f"--also {idle[0]!r} matches no file. Give a path from {repository.folder}.")
        return sides

    def _design(self, task: Table, base: Choice, head: Choice, memory: Memory) -> Table:
        """Return the scenario's tables that do not depend on its tasks."""
        question = self._question
        own = {key: value for key, value in head.keys.items() if value != base.keys.get(key)}
        reference, other = (_cell_name(*side, own) for side in ((BASE, base), (HEAD, head)))
        cells = {reference: self._cell(self._base), other: self._cell(self._head) | own}
        verdict: Table = {"criterion": "hidden_tests", "better": "higher", "reference": reference}
        if margin := question.margin or (head.keys != base.keys and USUAL_MARGIN):
            verdict["margin"] = margin
        typed = base.keys.get("command")
        command = {"command": self._frozen_command(typed, memory)} if typed else {}
        return {
            "task": task,
            "agent": base.keys | command,
            "variants": cells,
            "validation": [{"mode": "checks", "metrics": ["hidden_tests", "lines_changed"]}],
            "verdict": verdict | {"claim": "these_tasks"},
        }

    def _cell(self, side: Side) -> Table:
        also = {"also": sorted(set(self._question.also))} if self._question.also else {}
        cell: Table = {"agent_files": bool(side.files) and {"path": self.folder.freeze(side.files), **also}}
        # With no base, the files under test could be read in an old commit.
        return cell if self._revisions.base else cell | {"history": False}

    def _frozen_command(self, command: str, memory: Memory) -> str:
        """Return the command with a copy of its script, if it starts with one, in the script's place."""
        reader = Reader(Path("trysquare ab"), Contents())
        first, *arguments = reader.words(command, "--command")
        if script := reader.script(first, "--command"):
            copy = self.folder.freeze({script.name: File(EXECUTABLE, script.read_bytes())})
            first = f"./{copy}/{script.name}"
            memory.scripts[first] = str(script.absolute())
        return shlex.join([first, *arguments])

    def _scenario(self, design: Table, tasks: list[Table]) -> Table:
        repetitions = self._question.repetitions or usual_repetitions(len(tasks) or 1)
        table: Table = design | {"protocol": {"repetitions": repetitions, "looks": usual_looks(repetitions)}}
        table["tasks"] = tasks
        margin = design["verdict"].get("margin")
        title = f"Is the head {'no worse' if margin else 'better'} than the base?"
        # Names of branches are no part of what is measured, so they come after the digest.
        scenario = {"name": f"ab-{digest(table)[:10]}", "title": f"{self.folder.repository.name}: {title}"}
        sides = dict(zip(table["variants"], (self._base, self._head), strict=True))
        cells = {name: {"description": sides[name].words} | cell for name, cell in table["variants"].items()}
        return {"scenario": scenario} | table | {"variants": cells}


def _cell_name(side: str, choice: Choice, differing: Table) -> str:
    """Name a side after what sets its agent apart, so that every table says which model is which."""
    words = " ".join(choice.keys[key] for key in KEYS if key in differing)
    return f"{side} ({words})" if words else side
