"""Reports on what the cells' agents were given: where two were alike, and what was used of what differed."""

from collections import defaultdict
from collections.abc import Iterator

from trysquare.agents import agent
from trysquare.agents.actions import Actions
from trysquare.archive.files import read_record
from trysquare.archive.records import Given, Transcript
from trysquare.archive.run_folder import RunFolder
from trysquare.report.analysis import Analysis
from trysquare.report.tables import TextTable
from trysquare.report.text import listed, quoted
from trysquare.wording import counted

Part = tuple[str, str]
"""A part is a kind, such as skill, and a name."""

LEGEND = "Each figure counts the runs that used it, among those that had it."


class AgentSetup:
    """Works from the runs' own records. Those of the first release say nothing of this."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._runs: list[tuple[RunFolder, Given]] = [
            (entry, entry.configuration.given) for entry in analysis.paid if entry.configuration.given
        ]
        self._by_task: dict[str, dict[str, Given]] = defaultdict(dict)
        for entry, given in sorted(self._runs, key=lambda run: run[0].run.id):
            self._by_task[entry.run.task][entry.run.cell] = given
        self._uses = self._count_uses()

    def table(self) -> TextTable:
        cells = list(self._analysis.sample.cells)
        rows = [
            [f"{kind} {name}", *(f"{sum(uses[c])}/{len(uses[c])}" if c in uses else "-" for c in cells)]
            for (kind, name), uses in sorted(self._uses.items())
        ]
        return TextTable(["", *cells], rows)

    def caveats(self) -> Iterator[str]:
        analysis, reference = self._analysis, self._analysis.verdict.reference
        controls = {name for name, cell in analysis.experiment.cells.items() if cell.control}
        for cell in analysis.others:
            pairs = {task: (given.get(cell), given.get(reference)) for task, given in self._by_task.items()}
            both = {
                task: own.fingerprint == other.fingerprint
                for task, (own, other) in pairs.items()
                if own and other
            }
            if (equal := sorted(filter(both.get, both))) and not controls & {cell, reference}:
                some = f" on {len(equal)} of {counted(len(both), 'task')}: {listed(map(quoted, equal), 12)}"
                yield (
                    f"{quoted(cell)} and {quoted(reference)} gave the agent the same{some * any(equal)}. "
                    "Any gap there is noise."
                )
            idle = [
                " ".join(part) for part, uses in sorted(self._uses.items()) if not any(uses.get(cell, [True]))
            ]
            if idle:
                yield f"No run of {quoted(cell)} used the {listed(idle, 5)}, so only the offer was tested."

    def _differing(self) -> set[Part]:
        found: set[Part] = set()
        for cells in self._by_task.values():
            offers = [set(given.offers) for given in cells.values()]
            found |= {(offer.kind, offer.name) for offer in set.union(*offers) - set.intersection(*offers)}
        return found

    def _count_uses(self) -> dict[Part, dict[str, list[bool]]]:
        """Return, for each part that differs between cells, whether each run that had it used it, by cell."""
        differing = self._differing()
        uses: dict[Part, dict[str, list[bool]]] = defaultdict(dict)
        for entry, given in self._runs:
            parts = differing & {(offer.kind, offer.name) for offer in given.offers}
            tools = agent(entry.configuration.inputs.cli).tools
            if (
                parts
                and tools.shell
                and (transcript := read_record(entry.session / "transcript.json", Transcript))
            ):
                actions = Actions(transcript, tools, given)
                for part in parts:
                    uses[part].setdefault(entry.run.cell, []).append(actions.used(*part))
        return uses
