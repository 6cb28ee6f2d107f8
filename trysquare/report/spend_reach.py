"""Says what a gap in spend, and its interval, are about. `stats/claims.py` has the reason."""

from trysquare.report.analysis import Analysis
from trysquare.wording import counted


def spend_reach(analysis: Analysis) -> str:
    count = len(analysis.sample.tasks)
    tasks = f"these {counted(count, 'task')}" if count > 1 else "this task"
    return (
        f"The spend is compared on {tasks} alone. A rare run that costs more than any here could change it."
    )
