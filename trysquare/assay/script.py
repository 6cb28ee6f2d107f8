"""The contract between a validator and trysquare: a context's path in, one JSON object out."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from trysquare.assay.answers import CannotJudge, Metric, payload
from trysquare.assay.run import Assay


class validator:
    """Decorates `evaluate(run) -> dict`. End the script with `raise SystemExit(evaluate.cli())`."""

    def __init__(self, evaluate: Callable[[Assay], Mapping[str, object]]) -> None:
        self._evaluate = evaluate

    def __call__(self, run: Assay) -> Mapping[str, object]:
        return self._evaluate(run)

    def cli(self, argv: Sequence[str] | None = None) -> int:
        arguments = sys.argv[1:] if argv is None else argv
        if not arguments:
            print(f"usage: {sys.argv[0]} context.json", file=sys.stderr)
            return 2
        run = Assay(json.loads(Path(arguments[-1]).read_bytes()))
        try:
            answers = self._evaluate(run)
        except CannotJudge as why:
            answers = dict.fromkeys(run.declared, Metric.unjudged(str(why)))
        print("\n" + json.dumps(payload(answers) | {"executions": run.executions}, default=_plain))
        return 0


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, Path):
        return str(value)
    raise TypeError(
        f"a metric cannot be a {type(value).__name__}: give a bool, a number, text, a list or a set"
    )
