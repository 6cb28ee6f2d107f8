"""Whether a cell's runs and the reference's were made under the same conditions.

Providers drift, so a gap between runs of different days or versions may be the provider's doing.
A dry run asks this too, so it must not load numpy or pandas.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC
from typing import NamedTuple

from trysquare.archive.records import Row

DAY = 24 * 3600


class Drift(NamedTuple):
    """Why a cell cannot be compared with the reference, as a clause in which "it" is the cell."""

    clause: str

    def __str__(self) -> str:
        return self.clause


def drift(cell_rows: Sequence[Row], reference_rows: Sequence[Row]) -> Drift | None:
    """Return what sets the two sides apart, or None if nothing that they recorded does."""
    for difference in (_dates, _cli_versions, _model_versions):
        if clause := difference(cell_rows, reference_rows):
            return Drift(clause)
    return None


def _dates(cell: Sequence[Row], reference: Sequence[Row]) -> str | None:
    own, theirs = (sorted(map(_seconds, side)) for side in _shared(cell, reference, lambda row: row.started))
    for early, late, word in ((theirs, own, "before"), (own, theirs, "after")):
        # How far one side ever got ahead of the other, by runs that were then over a day old.
        # Interleaved sides advance together, however long the pauses between their runs.
        ahead = [bisect_left(early, at - DAY) / len(early) - done / len(late) for done, at in enumerate(late)]
        if _is_a_real_share(share := max(ahead, default=0), runs := min(len(own), len(theirs))):
            waits = sorted(at - early[done * len(early) // len(late)] for done, at in enumerate(late))
            days = round(waits[-round(share * runs) // 2] / DAY)
            which = "the reference" if share > 0.99 else f"{share:.0%} of the reference"
            return f"{which} ran {f'{days} days' if days > 1 else 'more than a day'} {word} it"
    return None


def _cli_versions(cell: Sequence[Row], reference: Sequence[Row]) -> str | None:
    for cli in sorted({row.cli for row in cell if row.cli}):
        own, theirs = ([row for row in side if row.cli == cli] for side in (cell, reference))
        if versions := _other_versions(own, theirs, lambda row: row.cli_version):
            return f"the reference ran with {cli} {versions[1]} and it with {versions[0]}"
    return None


def _model_versions(cell: Sequence[Row], reference: Sequence[Row]) -> str | None:
    for model in sorted({row.model for row in cell if row.model}):
        own, theirs = ([row for row in side if row.model == model] for side in (cell, reference))
        if names := _other_versions(own, theirs, lambda row: row.model_answered):
            # Two CLIs may name one model with and without its provider or its date.
            respelled = own[0].cli != theirs[0].cli and (names[0] in names[1] or names[1] in names[0])
            if not respelled:
                return f"the reference was answered by {names[1]} and it by {names[0]}"
    return None


def _other_versions(
    cell: Sequence[Row], reference: Sequence[Row], version: Callable[[Row], str | None]
) -> tuple[str, str] | None:
    """Return the version that the cell had most in excess and the reference's, if the mixes differ."""
    own, theirs = (Counter(str(version(row)) for row in side) for side in _shared(cell, reference, version))
    excess = {name: own[name] / own.total() - theirs[name] / theirs.total() for name in sorted(own | theirs)}
    if _is_a_real_share(sum(map(abs, excess.values())) / 2, min(own.total(), theirs.total())):
        return max(excess, key=excess.__getitem__), min(excess, key=excess.__getitem__)
    return None


def _shared(cell: Sequence[Row], reference: Sequence[Row], fact: Callable[[Row], object]) -> list[list[Row]]:
    """Return each side's runs of the tasks and repetitions for which both sides recorded this fact."""
    known = [[row for row in side if fact(row)] for side in (cell, reference)]
    both = set.intersection(*({(row.task or "", row.repetition) for row in side} for side in known))
    return [[row for row in side if (row.task or "", row.repetition) in both] for side in known]


def _is_a_real_share(share: float, runs: int) -> bool:
    """Say whether more runs are out of step than a pause in mid-round or a few retries would explain."""
    return round(share * runs, 6) > max(1, min(3, runs / 3), runs / 10)


def _seconds(row: Row) -> float:
    assert row.started
    return row.started.replace(tzinfo=row.started.tzinfo or UTC).timestamp()
