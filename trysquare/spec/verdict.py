"""Checks the `[verdict]` table against the metrics that the validators declare."""

from trysquare.errors import suggestion
from trysquare.spec.config import DefaultsTable
from trysquare.spec.model import Validator, Verdict
from trysquare.spec.reader import Reader
from trysquare.spec.schema import VerdictTable

_MEASURES = ("in", "out", "turns", "duration", "cost")


def load_verdict(
    table: VerdictTable,
    reference: str,
    validators: tuple[Validator, ...],
    defaults: DefaultsTable,
    reader: Reader,
) -> Verdict:
    modes = {metric: validator.mode for validator in validators for metric in validator.metrics}
    named = {"criterion": (table.criterion,), "validity": table.validity, "also": table.also}
    for key, metrics in named.items():
        for metric in metrics:
            where = f"[verdict] {key}"
            if metric not in modes:
                raise reader.refuse(
                    where, f"names {metric!r}, which no validator declares. {suggestion(metric, modes)}"
                )
            unfit = ("touched", "lines_changed") if key == "validity" else ("touched",)
            if modes[metric] == "checks" and metric in unfit:
                kind = "true or false" if key == "validity" else "true or false, or a number"
                raise reader.refuse(where, f"names {metric!r}. It takes a metric that is {kind}.")
            if key != "validity" and metric in _MEASURES:
                raise reader.refuse(
                    where, f"names {metric!r}, which is a column of every report. Rename the metric."
                )
    draws = table.draws or defaults.draws
    seed = defaults.seed if table.seed is None else table.seed
    also = tuple(metric for metric in dict.fromkeys(table.also) if metric != table.criterion)
    return Verdict(table.criterion, reference, table.validity, draws, seed, table.better, also, table.margin)
