"""Gathers a comparison's tasks: those that the folder has and that fit, and newly mined ones for the rest."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from trysquare.ab.agent_choice import Table
from trysquare.ab.folder import Folder, Memory
from trysquare.agents import agent
from trysquare.agents.files.agent_tree import role_of
from trysquare.errors import Refusal
from trysquare.launch.events import Events
from trysquare.loading import load
from trysquare.plan.cell_differences import CellDifferences
from trysquare.plan.preconditions import local_commits
from trysquare.spec.model import Experiment, Limits, digest
from trysquare.spec.strict import read_toml
from trysquare.suites.check import check_tasks
from trysquare.suites.mine import TIMEOUT, MiningOptions
from trysquare.suites.mining import mine_into
from trysquare.suites.task_folder import TaskFolder
from trysquare.suites.test_setup import TestSetup
from trysquare.wording import counted
from trysquare.workspace.repository import Repository

_FEWEST = 3
_MINED = re.compile(r"[0-9a-f]{10}")
_CHANGED_PATH = re.compile(r"(?m)^diff --git a/(.+) b/\1$")


class Search(NamedTuple):
    repository: Repository
    package: str
    fork: str
    """Only this commit and its ancestors may be tasks."""
    wanted: int
    test_command: str | None
    setup: str | None
    retry: bool
    concurrency: int


class Suite:
    def __init__(self, folder: Folder, memory: Memory, search: Search, events: Events) -> None:
        self._folder, self._memory, self._search, self._events = folder, memory, search, events
        commits = search.repository.ask("rev-list", search.fork).decode().split()
        self._history = {commit[:10] for commit in commits}

    def gather(self, scenario_with: Callable[[list[Table]], Table]) -> list[Table]:
        """Return the entries of sound tasks that are fair to both cells of the scenario."""
        wanted, unfit, may_have_more = self._search.wanted, set[str](), True
        self._folder.draft(scenario_with([]))
        while True:
            known = self._known()
            chosen = [entry for entry in known if entry["id"] not in unfit][:wanted]
            if len(chosen) < wanted and may_have_more:
                limit = sum(entry["id"] in self._history for entry in known) + wanted - len(chosen)
                may_have_more = self._mine(limit) >= limit
                continue
            self._require_enough(len(chosen))
            self._folder.draft(scenario_with(chosen))
            experiment = load(self._folder.scenario, concurrency=self._search.concurrency)
            if not (found := self._unfit(experiment) or self._unsound(experiment)):
                return chosen
            unfit |= found

    def _known(self) -> list[Table]:
        """Return the folder's tasks, but for mined ones that do not lie before this fork."""
        folder = TaskFolder(self._folder.path, None)
        entries = read_toml(folder.file, "tasks")["tasks"] if folder.ids() else []
        return [
            entry for entry in entries if entry["id"] in self._history or not _MINED.fullmatch(entry["id"])
        ]

    def _mine(self, limit: int) -> int:
        search, folder = self._search, TaskFolder(self._folder.path, None)
        options = MiningOptions(repo=search.repository.name, tip=search.fork, limit=limit, retry=search.retry)
        test_setup = TestSetup(folder, search.test_command, search.setup, (), None)
        limits = Limits(search.concurrency, TIMEOUT)
        kept = mine_into(folder, search.repository, search.package, test_setup, options, limits, self._events)
        self._events.say("")
        return kept

    def _require_enough(self, found: int) -> None:
        if found < min(self._search.wanted, _FEWEST):
            anyway = f" To go on with what there is, add --tasks {found}." * bool(found)
            raise Refusal(
                f"The history up to {self._search.fork[:10]} gives {counted(found, 'task')}, which is too "
                "few. A task is a commit that changes both source and tests. If its tests could not run, "
                f"give --test-command or --setup. To write tasks yourself, use `trysquare init`.{anyway}"
            )

    def _unfit(self, experiment: Experiment) -> set[str]:
        found = dict([*_giving_away(experiment), *_refused(experiment)])
        for task, why in found.items():
            self._events.say(f"--  {task} is left out: {why}")
        return set(found)

    def _unsound(self, experiment: Experiment) -> set[str]:
        """Check the tasks that have not been checked as they now are."""
        inputs = experiment.cells[experiment.verdict.reference].inputs
        keys = {
            name: digest([task, inputs[name].prompt, inputs[name].install, inputs[name].setup])
            for name, task in experiment.tasks.items()
        }
        if not (new := [name for name, key in keys.items() if key not in self._memory.sound]):
            return set()
        self._events.say(f"Checking {counted(len(new), 'task')} with the base's agent files.")
        # Mining has repeated each test already.
        bad = check_tasks(experiment, new, 1, self._events)
        self._events.say("")
        self._memory.sound |= {keys[name] for name in new if name not in bad}
        return bad


def _giving_away(experiment: Experiment) -> Iterator[tuple[str, str]]:
    """Yield each task whose answer the agent files may hold, since they are newer than it, and why."""
    differences = CellDifferences(experiment, local_commits(experiment, experiment.tasks.values(), {}))
    for name, told in differences.giveaways.items():
        yield name, f"one side's agent files name {', '.join(told)}, which its solution introduces"
    for name, task in experiment.tasks.items():
        patch = experiment.contents[task.solution].decode(errors="replace") if task.solution else ""
        for inputs in (cell.inputs[name] for cell in experiment.cells.values()):
            given = inputs.agent_files.files if inputs.agent_files else {}
            for path in _CHANGED_PATH.findall(patch):
                if path in given or role_of(agent(inputs.cli).layout, path):
                    yield name, f"its solution changes {path}, which is among the agent files"


def _refused(experiment: Experiment) -> Iterator[tuple[str, str]]:
    """Yield each task whose prompt an agent would alter, and why."""
    for cell in experiment.cells.values():
        for name, inputs in cell.inputs.items():
            try:
                agent(inputs.cli).check(inputs, experiment.contents)
            except Refusal as refusal:
                yield name, str(refusal)
