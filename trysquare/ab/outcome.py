"""Words what a comparison is likely to cost, and what came of it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from textwrap import wrap

from trysquare.ab.folder import Folder
from trysquare.archive.folder import Archive
from trysquare.errors import Refusal
from trysquare.plan.plan import Plan
from trysquare.report.planning import ASSUMED_RATE
from trysquare.report.text import plain
from trysquare.stats.baseline import Baseline, Design
from trysquare.stats.detectable_effect import is_hopeless


def estimate(plan: Plan, has_budget: bool) -> str:
    """Tell the spend from the folder's other comparisons, where this one has no run to tell it from."""
    if plan.kept or not plan.pending:
        return ""
    prices: dict[str, list[float]] = {}
    for folder in plan.archive.folder.parent.glob("*"):
        with suppress(Refusal):  # Another archive's damage must not stop this launch.
            for row in Archive(folder).read_rows():
                if row.model and row.usage and row.usage.cost:
                    prices.setdefault(row.model, []).append(row.usage.cost)
    models = [f"{own.provider}/{own.model}" for own in map(plan.experiment.inputs, plan.pending)]
    if not prices.keys() >= set(models):
        advice = "unknown so far. --max-cost 5 buys the first runs, and the next plan has their price"
        return "" if has_budget else advice
    total = sum(fmean(prices[model]) for model in models)
    return f"about ${total:,.2f} if no look stops it, at the mean price of earlier comparisons"


def afresh_lines(plan: Plan, folder: Folder) -> Iterator[str]:
    """Say why the runs of the same question at another size are not carried over."""
    for tasks, repetitions in folder.other_sizes(plan.experiment.name) if plan.pending else ():
        yield (
            f"! AFRESH: the runs that were paid for with --tasks {tasks} --repetitions {repetitions} are not "
            "used here. A verdict holds only for a size and looks that were fixed before its runs were seen. "
            "To go on with those runs, give those options."
        )


def can_establish_nothing(plan: Plan) -> bool:
    """Say whether a comparison that has not begun is too small for any claim."""
    design = Design.of(plan.experiment)
    return not (plan.kept or design.margin) and is_hopeless(design, Baseline(ASSUMED_RATE))


def write_summary(path: Path, heading: str, text: str) -> None:
    """Write Markdown that is fit to publish. The text is set as code, so it can link and mention nothing."""
    lines = "".join(f"    {line}\n" for part in text.splitlines() for line in wrap(plain(part), 100))
    path.write_text(f"### trysquare: {heading}\n\n{lines}", "utf-8")
