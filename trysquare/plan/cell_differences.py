"""Compares the cells by what their agents would really get, task by task, before anything is spent."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from trysquare.agents.files.cell_setup import CellSetup
from trysquare.agents.files.startup import obstacles
from trysquare.errors import Refusal
from trysquare.plan.etalons import etalons, listings
from trysquare.plan.giveaways import giveaways
from trysquare.spec.model import Digest, Experiment, Inputs
from trysquare.workspace.files import File
from trysquare.workspace.listing import Listing, content

_BYTES_PER_TOKEN = 4
_KEY_NAMES = {"no_context": "context", "bricks": "harness", "cell_setup": "setup", "with_imports": "context"}


class FileChange(NamedTuple):
    label: str
    how: str
    added: int
    removed: int
    tokens: int
    text: str = ""
    """These are the lines that were added to a Markdown file. Other files may hold credentials."""


class Difference(NamedTuple):
    """Says how a cell differs from the reference on one task."""

    files: tuple[FileChange, ...]
    keys: tuple[str, ...]
    """These other keys of the scenario differ."""


class CellDifferences:
    """Looks at every task whose etalon is on this machine."""

    def __init__(self, experiment: Experiment, commits: Mapping[tuple[str, str], str]) -> None:
        self.experiment = experiment
        self.from_reference: dict[str, dict[Difference, list[str]]] = defaultdict(lambda: defaultdict(list))
        """Each cell has these differences from the reference, each on these tasks."""
        self.twins: dict[tuple[str, str], list[str]] = defaultdict(list)
        """These pairs of cells are equal on these tasks, and neither is a control."""
        self.giveaways: dict[str, dict[str, list[str]]] = {}
        """By task, these names of its solution are told to these cells alone."""
        self.obstacles: dict[tuple[str, str], bool] = {}
        """Each key is a cell and what cannot start in it. The value says whether that is refused."""
        self.offers: set[tuple[str, str]] = set()
        """Some cell has a skill, a subagent or an MCP server of this kind and name."""
        self.seen = etalons(experiment, commits)
        for task, listing in listings(self.seen):
            self._look_at(task, listing)

    def check(self, launched: Collection[str]) -> None:
        """Refuse what would waste the runs of the cells that are about to be launched."""
        experiment = self.experiment
        for (cell, text), refused in self.obstacles.items():
            if refused and cell in launched:
                raise Refusal(f"{experiment.file.name}: the cell {cell!r}: {text}.")
        for (first, second), tasks in self.twins.items():
            if len(tasks) == len(experiment.tasks) and (first in launched or second in launched):
                has_setup = any(inputs.setup for inputs in experiment.cells[second].inputs.values())
                raise Refusal(
                    f"{experiment.file.name}: the cells {first!r} and {second!r} would give the agent "
                    "the same files and settings, so the runs could only measure noise. If the etalon is "
                    'older than the files to compare, take them from a branch: agent_files = { ref = "main" }'
                    ". A ref has only what is committed, and a path leaves out what git ignores. For an A/A "
                    f"check{', or if `setup` writes the files' * has_setup}, set control = true on one."
                )

    def _look_at(self, task: str, listing: Listing) -> None:
        experiment = self.experiment
        inputs = {name: cell.inputs[task] for name, cell in experiment.cells.items()}
        setups = {
            name: CellSetup(own, experiment.contents, listing)
            for name, own in inputs.items()
            if not (own.agent_files and own.agent_files.problem)
        }
        first_with: dict[Digest, str] = {}
        reference = setups.get(experiment.verdict.reference)
        for name, setup in setups.items():
            self.offers |= {(o.kind, called) for o in setup.given.offers for called in (o.name, o.alias)}
            self._note_obstacles(name, setup)
            if reference and setup is not reference:
                self.from_reference[name][_difference(setup, reference)].append(task)
            twin = (
                name
                if experiment.cells[name].control
                else first_with.setdefault(setup.given.fingerprint, name)
            )
            if twin != name:
                self.twins[twin, name].append(task)
        solution = experiment.tasks[task].solution
        if solution and (found := giveaways(experiment.contents[solution], self.seen[task], setups)):
            self.giveaways[task] = found

    def _note_obstacles(self, cell: str, setup: CellSetup) -> None:
        here = not (setup.inputs.image or self.experiment.machine.cluster)
        for obstacle in obstacles(setup.tree, on_this_machine=here):
            # The etalon's own settings are part of the task, and `setup` may yet make what is missing.
            refused = obstacle.certain and obstacle.file in setup.brought and not setup.inputs.setup
            self.obstacles[cell, obstacle.text] = refused or self.obstacles.get((cell, obstacle.text), False)


def commonest(kinds: Mapping[Difference, list[str]]) -> tuple[Difference, list[str]]:
    """Return the difference that most tasks share, which stands for all: etalons may have other files."""
    return max(kinds.items(), key=lambda kind: (any(kind[0]), len(kind[1])))


def differing_keys(first: Inputs, second: Inputs) -> set[str]:
    """Return the keys of the scenario that these inputs differ in."""
    fields = () if first == second else Inputs.__struct_fields__
    return {_KEY_NAMES.get(key, key) for key in fields if getattr(first, key) != getattr(second, key)}


def _difference(cell: CellSetup, reference: CellSetup) -> Difference:
    keys = tuple(sorted(differing_keys(cell.other_inputs, reference.other_inputs)))
    if "cli" in keys:
        return Difference((), keys)  # Two agents load different files, which says nothing of the cell.
    labels = sorted({*cell.files, *reference.files})
    pairs = ((label, reference.file(label), cell.file(label)) for label in labels)
    return Difference(tuple(_change(label, old, new) for label, old, new in pairs if old != new), keys)


def _change(label: str, old: File | None, new: File | None) -> FileChange:
    before, after = (content(file) if file and not file.holds(b"\0") else b"" for file in (old, new))
    lines_before, lines_after = Counter(before.splitlines()), Counter(after.splitlines())
    how = "edited" if old and new else "added" if new else "removed"
    added, removed = lines_after - lines_before, lines_before - lines_after
    text = b" ".join(added).decode(errors="replace") if label.endswith(".md") else ""
    tokens = round((len(after) - len(before)) / _BYTES_PER_TOKEN)
    return FileChange(label, how, added.total(), removed.total(), tokens, text)
