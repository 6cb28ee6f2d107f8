"""Checks `[protocol] looks`, the numbers of runs at which a cell may stop early."""

import math

from trysquare.spec.model import Validator
from trysquare.spec.reader import Reader
from trysquare.spec.schema import ScenarioFile

USUAL_MARGIN = 0.1
_PAIRS = 180
"""At most this many runs a side show a gain of 10 points, or no such loss, by benchmarks/verdicts.py."""


def usual_repetitions(tasks: int) -> int:
    return max(2, math.ceil(_PAIRS / tasks))


def usual_looks(repetitions: int) -> list[int]:
    return sorted({math.ceil(repetitions * sixths / 6) for sixths in range(2, 7)})


def check_looks(file: ScenarioFile, validators: tuple[Validator, ...], reader: Reader) -> tuple[int, ...]:
    key, verdict = "[protocol] looks", file.verdict
    looks, repetitions = file.protocol.looks, file.protocol.repetitions
    if not looks:
        return ()
    if list(looks) != sorted(set(looks)) or looks[-1] != repetitions:
        raise reader.refuse(key, f"must rise, and end at the number of repetitions, {repetitions}.")
    if len(looks) == 1:
        return ()
    if verdict.margin is not None and not verdict.better:
        raise reader.refuse(
            key, 'must know which way the margin runs. Add better = "higher" or "lower" to [verdict].'
        )
    if verdict.sections:
        raise reader.refuse(key, "would stop single cells, and [verdict] sections needs them all. Remove it.")
    if any(v.mode == "form" and {verdict.criterion, *verdict.validity} & set(v.metrics) for v in validators):
        raise reader.refuse(
            key, "need the criterion during the launch, and a form comes after it. Remove them."
        )
    return looks
