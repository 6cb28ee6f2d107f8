"""How the runs were made and how to read the tables."""

from collections.abc import Iterable

from trysquare.report import numbers, stops
from trysquare.report.analysis import Analysis
from trysquare.report.text import counted, listed, quoted


def extent(analysis: Analysis) -> str:
    sample = analysis.sample
    parts = [counted(len(sample.cells), "cell"), counted(len(sample.rows), "run")]
    if sample.tasks:
        parts.insert(1, counted(len(sample.tasks), "task"))
    return " · ".join([*parts, f"reference {quoted(analysis.verdict.reference)}"])


def setup(analysis: Analysis) -> dict[str, str]:
    """What was really used, from the runs' own records."""
    experiment, measures, verdict = analysis.experiment, analysis.measures, analysis.verdict
    used = set(measures.conditions.values())

    def each(values: Iterable[str]) -> str:
        return listed(sorted(set(values))) or "not recorded"

    facts = {
        "criterion": verdict.criterion + (f" ({verdict.better} is better)" if verdict.better else ""),
        "validity": ", ".join(verdict.validity) or "every valid run counts",
        "agent": each(f"{c.agent} {c.version}".strip() for c in used),
        "model": each(f"{i.provider}/{i.model}" for i in (e.configuration.inputs for e in analysis.paid)),
        "commit": each(c.commit[:12] for c in used),
        "isolation": each(c.isolation for c in used),
        "concurrency": each(str(c.concurrency) for c in used),
        "timeout": each(f"{c.timeout:g} s" for c in used),
        "draws": str(verdict.draws),
        "seed": str(verdict.seed),
    }
    if experiment.looks:
        facts["looks"] = ", ".join(map(str, experiment.looks))
    if experiment.overrides:
        facts["overrides"] = ", ".join(f"{name} = {value}" for name, value in experiment.overrides.items())
    if measures.judge_usage:
        facts["judge spend"] = f"{numbers.spend(measures.judge_usage)}; not part of any cell's cost"
    return facts


def legends(analysis: Analysis) -> dict[str, str]:
    suite = bool(analysis.sample.tasks)
    nothing = "zero (1 for a ratio)" if suite else "zero"
    marks = (
        f"A gap marked * is established: its 95% interval excludes {nothing} and a permutation test agrees. "
    )
    marks += "One marked o is inconclusive."
    if analysis.experiment.looks:
        marks += " Marks, intervals and p allow for the planned looks."
    paired = "Each gap is the mean of the tasks' own gaps; a cost is a ratio where no task's is zero. "
    flat = any(gap.low == gap.high for gap in analysis.gaps)
    narrow = " An interval with no width means that the runs were alike, not that the gap is exact." * flat
    baselines = listed(f"{axis} {quoted(values[0])}" for axis, values in analysis.experiment.axes.items())
    return {
        "scores": f"Over valid runs that could be judged{', all tasks together' if suite else ''}, "
        "before the validity filter. A number is a median.",
        "costs": f"Median{' of per-task medians' if suite else ''} and 95% interval, over valid runs that "
        "pass the validity filter. Tokens in include cached ones; duration is in seconds.",
        "gaps": f"{paired if suite else ''}{marks}",
        "p": f"p allows for the {len(analysis.gaps)} gaps in the table (Holm) and changes no mark. "
        f"A star with p above 0.05 wants more {'tasks' if suite else 'repetitions'}.{narrow}",
        "limits": f"What each inconclusive gap on {analysis.verdict.criterion} rules out, at 95%. These "
        "bounds hold even when every run gave the same value, unlike the resampled interval.",
        "looks": stops.legend(analysis),
        "factors": f"Each value against its axis's first ({baselines}), averaged over the other axes.",
        "task_gaps": "Each task as an experiment of its own: a star here says nothing about other tasks.",
        "tasks": " ".join(
            [
                f"The criterion, {analysis.verdict.criterion}, on each task, after the validity filter.",
                *_alike(analysis),
            ]
        ),
    }


def _alike(analysis: Analysis) -> Iterable[str]:
    """The tasks that tell no cell from another."""
    rates: dict[str, list[float]] = {}
    for score in analysis.task_scores:
        if score.passed is not None:
            rates.setdefault(score.task or "", []).append(score.value)
    passing = 0.0 if analysis.verdict.better == "lower" else 1.0
    for verb, rate in (("passes", passing), ("fails", 1 - passing)):
        if tasks := [task for task, seen in rates.items() if seen == [rate] * len(analysis.sample.cells)]:
            yield f"Every cell always {verb} {counted(len(tasks), 'task')}: {listed(tasks, 8)}."
