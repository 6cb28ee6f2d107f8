from collections import Counter
from pathlib import Path

import click

from trysquare.cli import options

_COLUMNS = ("valid", "running", "unscored", "validator_failed", "empty", "missing")


@click.command()
@click.argument("where", metavar="[SCENARIO | ARCHIVE]", type=options.PATH, default="scenario.toml")
@options.out
@options.repetitions
@options.config
def command(where: Path, out: Path | None, repetitions: int | None, config: Path | None) -> None:
    """Show how far a matrix is and what it has cost, even while it runs.

    \b
    Example:
      trysquare status scenario.toml -o out
    """
    from trysquare.archive.folder import Archive
    from trysquare.archive.records import total
    from trysquare.measuring import wording
    from trysquare.measuring.screen import Screen
    from trysquare.scoring.collect import collect, recorded_rows

    if archive := Archive.at(where) if where.is_dir() else None:
        rows = recorded_rows(archive)
    else:
        experiment, archive = options.open_matrix(where, out, config, repetitions=repetitions)
        if not archive.exists and not archive.measures_only:
            raise archive.nothing_measured()
        rows = collect(experiment, archive).rows
    running, entries = archive.is_locked(), archive.entries
    in_flight = {key for key, e in entries.items() if running and not e.result and e.failures[-1].scratch}
    counts: Counter[tuple[str, str]] = Counter(
        (row.cell, "running" if row.id in in_flight else row.state) for row in rows
    )
    columns = [state for state in _COLUMNS if state == "valid" or any(s == state for _, s in counts)]
    cells, valid = list(dict.fromkeys(row.cell for row in rows)), sum(row.state == "valid" for row in rows)
    width = max(map(len, ["cell", *cells]))
    phase = "running" if running else "complete" if valid == len(rows) else "incomplete"
    lines = [
        f"{wording.shown(archive.folder)}: {phase}, {valid} of {wording.count(len(rows), 'run')} valid",
        "",
    ]
    lines += ["  ".join(["cell".ljust(width), *columns])]
    lines += ["  ".join([c.ljust(width), *(str(counts[c, s]).rjust(len(s)) for s in columns)]) for c in cells]
    failures = [
        attempt
        for key, e in entries.items()
        for attempt in e.failures
        if key not in in_flight or not attempt.scratch
    ]
    paid = [row.usage for row in rows if row.state not in ("empty", "missing")]
    if spent := total([*paid, *(attempt.usage for attempt in failures)]):
        cost = f", ${spent.cost:,.2f}" if spent.cost else ""
        lines += ["", f"Agents have used {spent.tokens:,} tokens{cost}, failed attempts included."]
    if endings := Counter(attempt.ending for attempt in failures):
        lines += [
            "Failed attempts: " + ", ".join(f"{number} {ending}" for ending, number in endings.most_common())
        ]
    Screen().say("\n".join(lines))
