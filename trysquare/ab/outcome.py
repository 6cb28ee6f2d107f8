"""Words what a comparison is likely to cost, and what came of it."""

from contextlib import suppress
from pathlib import Path
from statistics import fmean
from textwrap import wrap

from trysquare.archive.folder import Archive
from trysquare.errors import Refusal
from trysquare.plan.plan import Plan
from trysquare.report.text import plain


def price_line(plan: Plan) -> str | None:
    """Tell the spend from the folder's other comparisons, where this one has no run to tell it from."""
    if plan.kept or not plan.pending:
        return None
    prices: dict[str, list[float]] = {}
    for folder in plan.archive.folder.parent.glob("*"):
        with suppress(Refusal):  # Another archive's damage must not stop this launch.
            for row in Archive(folder).read_rows():
                if row.model and row.usage and row.usage.cost:
                    prices.setdefault(row.model, []).append(row.usage.cost)
    models = [f"{own.provider}/{own.model}" for own in map(plan.experiment.inputs, plan.pending)]
    if not prices.keys() >= set(models):
        return "  estimate   none yet. --max-cost 5 buys the first runs, and the next plan has their price"
    total = sum(fmean(prices[model]) for model in models)
    return f"  estimate   about ${total:,.2f} if no look stops it, at the mean price of earlier comparisons"


def write_summary(path: Path, heading: str, text: str) -> None:
    """Write Markdown that is fit to publish. The text is set as code, so it can link and mention nothing."""
    lines = "".join(f"    {line}\n" for part in text.splitlines() for line in wrap(plain(part), 100))
    path.write_text(f"### trysquare: {heading}\n\n{lines}", "utf-8")
