"""The lines about a scenario that the plan shares with `validate` and `status`."""

from collections.abc import Iterator

from trysquare.spec.model import Experiment
from trysquare.wording import counted


def size(experiment: Experiment) -> str:
    factors = [counted(len(experiment.cells), "cell"), counted(experiment.repetitions, "repetition")]
    factors += [counted(len(experiment.tasks), "task")] if experiment.is_suite else []
    runs = len(experiment.cells) * experiment.repetitions * len(experiment.tasks)
    return f"{' x '.join(factors)} = {counted(runs, 'run')}"


def blindness(experiment: Experiment) -> Iterator[str]:
    cells = experiment.cells.values()
    prompts_vary = any(len({cell.inputs[task].prompt for cell in cells}) > 1 for task in experiment.tasks)
    for validator in experiment.validators:
        if validator.judge and prompts_vary and "prompt" in validator.judge.pieces:
            yield f"! The judge {validator.name!r} is not blind: it reads the prompt, which varies by cell."
        elif validator.judge:
            yield f"  the judge {validator.name!r} is blind: it reads {', '.join(validator.judge.pieces)}"


def changed_lines(changed: dict[str, list[str]]) -> Iterator[str]:
    for cell, keys in changed.items():
        yield f"! CHANGED: cell {cell!r}: {', '.join(keys)} no longer as in its archived runs"
