"""Explains how the runs were made and how to read the tables."""

from collections.abc import Iterable

from trysquare.report import numbers, sections, stops
from trysquare.report.analysis import Analysis
from trysquare.report.spend_reach import spend_reach
from trysquare.report.text import listed, quoted
from trysquare.wording import counted


def extent(analysis: Analysis) -> str:
    sample = analysis.sample
    parts = [counted(len(sample.cells), "cell"), counted(len(sample.rows), "run")]
    if sample.tasks:
        parts.insert(1, counted(len(sample.tasks), "task"))
    parts += filter(None, [numbers.dates(sample.rows)])
    return " · ".join([*parts, f"reference {quoted(analysis.verdict.reference)}"])


def setup(analysis: Analysis) -> dict[str, str]:
    """Return what was really used, from the runs' own records."""
    experiment, measures, verdict = analysis.experiment, analysis.measures, analysis.verdict
    used = set(measures.conditions.values())

    def each(values: Iterable[str]) -> str:
        return listed(sorted(set(values))) or "not recorded"

    facts = {
        "criterion": verdict.criterion + (f" ({verdict.better} is better)" if verdict.better else ""),
        "validity": ", ".join(verdict.validity) or "every valid run counts",
        "dates": numbers.dates(analysis.sample.rows) or "not recorded",
        "agent": each(f"{c.agent} {c.version}".strip() for c in used),
        "model": each(f"{i.provider}/{i.model}" for i in (e.configuration.inputs for e in analysis.paid)),
        "commit": each(c.commit[:12] for c in used),
        "isolation": each(c.isolation for c in used),
        "concurrency": each(str(c.concurrency) for c in used),
        "timeout": each(f"{c.timeout:g} s" for c in used),
        "draws": str(verdict.draws),
        "seed": str(verdict.seed),
    }
    if analysis.sample.tasks:
        facts["claim"] = verdict.claim
    if experiment.looks:
        facts["looks"] = ", ".join(map(str, experiment.looks))
    if experiment.overrides:
        facts["overrides"] = ", ".join(f"{name} = {value}" for name, value in experiment.overrides.items())
    if measures.judge_usage:
        facts["judge spend"] = f"{numbers.spend(measures.judge_usage)}; not part of any cell's cost"
    return facts


def legends(analysis: Analysis) -> dict[str, str]:
    suite, verdict = bool(analysis.sample.tasks), analysis.verdict
    allowed = [f"the {len(analysis.others)} cells compared"] * (len(analysis.others) > 1)
    allowed += ["the planned looks"] * bool(analysis.experiment.looks)
    typical = (
        "Differences of medians and of rates, over the runs that are kept. A gap marked * stands out when "
        "taken alone, and is only a lead unless the finding claims it. One marked o is inconclusive."
    )
    paired = "Each task weighs the same, and a cost is a ratio of means. A gap marked * is claimed; o is not."
    good = "false or 0" if verdict.better == "lower" else "true or 1"
    baselines = listed(f"{axis} {quoted(values[0])}" for axis, values in analysis.experiment.axes.items())
    return {
        "scores": f"Over valid runs that could be judged{', all tasks together' if suite else ''}, "
        "before the validity filter. A number is a mean.",
        "costs": f"The typical run: the median{' of per-task medians' if suite else ''} and 95% "
        "interval, over valid runs that pass the validity filter. Tokens in "
        "include cached ones; duration is in seconds.",
        "means": "Each gap in the mean has a 95% interval, and is claimed only if the whole interval is on "
        f"one side of no change.{f' The intervals allow for {listed(allowed)}.' * bool(allowed)} "
        f"A lead stands out when taken alone, but not enough to be claimed. {spend_reach(analysis)}",
        "spend": "What was paid, with failed attempts and the runs that were left out. A task is solved "
        f"when a run that is kept has {verdict.criterion} {good}."
        + f" The last column compares the means, with the 95% interval. {spend_reach(analysis)}"
        * (not verdict.sections),
        "gaps": paired if suite else typical,
        "p": "p allows for the cells and the measures that the finding looks at."
        if suite
        else "These intervals resample the typical run, so they have no width where the runs were alike. "
        f"p allows for the {len(analysis.gaps)} gaps in the table (Holm) and changes no mark.",
        "sections": sections.legend(analysis),
        "looks": stops.legend(analysis),
        "factors": f"Each value against its axis's first ({baselines}), averaged over the other axes. "
        "Each is taken alone, so a star is a lead." + f" {spend_reach(analysis)}" * suite,
        "task_gaps": "Each task as an experiment of its own: a star here is a lead about that task alone.",
        "tasks": f"The criterion, {verdict.criterion}, on each task, after the validity filter."
        + "".join(f" {sentence}" for sentence in _alike(analysis)),
    }


def _alike(analysis: Analysis) -> Iterable[str]:
    """Name the tasks that tell no cell from another."""
    rates: dict[str, list[float]] = {}
    for score in analysis.task_scores:
        if score.passed is not None:
            rates.setdefault(analysis.title(score.task or ""), []).append(score.value)
    passing = 0.0 if analysis.verdict.better == "lower" else 1.0
    for verb, rate in (("passes", passing), ("fails", 1 - passing)):
        if tasks := [task for task, seen in rates.items() if seen == [rate] * len(analysis.sample.cells)]:
            yield f"Every cell always {verb} {counted(len(tasks), 'task')}: {listed(tasks, 8)}."
