"""Shows two archives side by side: their scores, and every difference in how they were made."""

import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from trysquare.archive.folder import Archive
from trysquare.archive.records import Configuration, Row
from trysquare.errors import Refusal
from trysquare.report import numbers, stamp
from trysquare.report.tables import TextTable
from trysquare.report.text import listed, plain, quoted
from trysquare.spec.model import Verdict
from trysquare.stats import levels
from trysquare.stats.sample import Sample
from trysquare.wording import counted

_DIGEST = re.compile(r"\b([0-9a-f]{12})[0-9a-f]{52}\b")


class Side:
    def __init__(self, archive: Archive) -> None:
        self.folder, self.rows = archive.folder, archive.read_rows()
        self.state = archive.read_state()
        self.scoring = written.scoring if (written := stamp.read(archive, None)) else {}
        self.cells = dict.fromkeys(row.cell for row in self.rows)
        self.tasks = dict.fromkeys(row.task or "" for row in self.rows)
        self.commits: dict[str, set[str]] = defaultdict(set)
        self.settings: dict[tuple[str, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        """This holds every value that each setting had, by cell and task."""
        for entry in archive.runs.values():
            if entry.result:
                self.commits[entry.run.task].add(entry.configuration.conditions.commit)
                for name, value in _settings(entry.configuration):
                    self.settings[entry.run.cell, entry.run.task][name].add(value)


def compare(first: Archive, second: Archive) -> list[str]:
    a, b = Side(first), Side(second)
    tasks = [task for task in a.tasks if task in b.tasks]
    _require_one_etalon(a, b, tasks)
    scores = _scores(*([row for row in side.rows if (row.task or "") in tasks] for side in (a, b)))
    differences = [*_extent(a, b), *_differences(a, b), *_scoring(a, b)]
    lines = [f"A: {a.folder}", f"B: {b.folder}", "", *scores.lines(), ""]
    lines += ["Differences in set-up:", *(f"  {line}" for line in differences)] if differences else []
    for name, side in zip("AB", (a, b), strict=True):
        if not side.settings:
            lines.append(f"! {name} does not record its set-up, so neither that nor its etalon is checked.")
        elif not side.scoring:
            lines.append(f"! {name} has no report, so its validators are not compared. Render it first.")
    if not differences and a.settings and b.settings:
        lines.append("No difference in the recorded set-up.")
    lines.append("Runs made at different times are not interleaved, so no gap is tested.")
    return list(map(plain, lines))


def _require_one_etalon(a: Side, b: Side, tasks: list[str]) -> None:
    if not tasks:
        raise Refusal(f"{a.folder} and {b.folder} have no task in common, so their scores do not compare.")
    for task in tasks:
        if task in a.commits and task in b.commits and a.commits[task] != b.commits[task]:
            first, second = (listed(commit[:12] for commit in sorted(side.commits[task])) for side in (a, b))
            raise Refusal(
                f"The etalons differ{f' for task {task!r}' if task else ''}: {a.folder} measured {first} and "
                f"{b.folder} measured {second}. Measure both on one etalon."
            )


def _scores(*sides: list[Row]) -> TextTable:
    found = [
        {(score.cell, score.metric): score for score in levels.scores(Sample(rows, Verdict("", "")))}
        for rows in sides
    ]
    cells = list(dict.fromkeys(cell for side in found for cell, _ in side))
    rows = []
    for key in sorted(found[0] | found[1], key=lambda key: cells.index(key[0])):
        pair = [side.get(key) for side in found]
        places = numbers.decimals(score.mean for score in pair if score)
        rows.append([*key, *(numbers.score_text(score, places) for score in pair)])
    return TextTable(["cell", "metric", "A", "B"], rows, 2)


def _extent(a: Side, b: Side) -> Iterator[str]:
    for name, side, other in (("A", a, b), ("B", b, a)):
        if cells := [quoted(cell) for cell in side.cells if cell not in other.cells]:
            yield f"cells only in {name}: {listed(cells, len(cells))}"
        if tasks := [task for task in side.tasks if task not in other.tasks]:
            yield f"tasks only in {name}, left out of the scores: {listed(tasks, len(tasks))}"
        # measures.json has no line for a run that was never launched.
        declared = len(side.state.runs) if side.state else len(side.rows)
        if lacking := declared - sum(row.state == "valid" for row in side.rows):
            yield f"{name} has {counted(lacking, 'run')} with no score"
    pairs: dict[str, list[float]] = {"repetitions": [len({row.repetition for row in s.rows}) for s in (a, b)]}
    if a.state and b.state:
        pairs["attempts"] = [a.state.load.attempts, b.state.load.attempts]
        pairs["stream_limit"] = [a.state.load.stream_limit, b.state.load.stream_limit]
    for name, (first, second) in pairs.items():
        if first != second:
            yield f"{name}: {first} in A, {second} in B"


def _differences(a: Side, b: Side) -> Iterator[str]:
    shared = sorted(a.settings.keys() & b.settings.keys())
    places: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for place in shared:
        for name in a.settings[place] | b.settings[place]:
            first, second = (side.settings[place].get(name, {"none"}) for side in (a, b))
            if first != second:
                places[f"{name}: {listed(sorted(first))} in A, {listed(sorted(second))} in B"].append(place)
    for difference, found in places.items():
        names = [quoted(cell) + (f" on {task}" if task else "") for cell, task in found]
        yield f"{difference} ({'every shared cell' if found == shared else listed(names, 12)})"


def _scoring(a: Side, b: Side) -> Iterator[str]:
    for name in a.scoring | b.scoring if a.scoring and b.scoring else ():
        if name not in a.scoring or name not in b.scoring:
            yield f"{name}: only in {'A' if name in a.scoring else 'B'}"
        elif a.scoring[name] != b.scoring[name]:
            yield f"{name}: not the same in A and B"


def _settings(configuration: Configuration) -> Iterator[tuple[str, str]]:
    """Yield each setting as text. A file's content shows as the start of its name under inputs/."""
    fields = msgspec.structs.asdict(configuration.inputs) | msgspec.structs.asdict(configuration.conditions)
    fields |= {"model answered": configuration.model_answered}
    fields |= {"thinking answered": configuration.thinking_answered}
    for name, value in fields.items():
        if value is not None and value != ():
            text = value if isinstance(value, str) else msgspec.json.encode(value, order="sorted").decode()
            yield name, _DIGEST.sub(r"inputs/\1…", text)
