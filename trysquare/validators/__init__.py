"""The validator modes, one file each, and the loading of a scenario's `[[validation]]` tables."""

import operator
import re
from collections import Counter
from collections.abc import Collection
from functools import reduce
from typing import Annotated, Any

from msgspec import Meta, defstruct

from trysquare.errors import suggestion
from trysquare.spec.model import Task, Validator
from trysquare.spec.reader import Reader
from trysquare.spec.schema import ScenarioFile
from trysquare.spec.strict import convert
from trysquare.validators import behaviour, checks, form, judge, script
from trysquare.validators.base import Declaration, Mode

MODES: dict[str, Mode] = {
    "checks": checks.MODE,
    "behaviour": behaviour.MODE,
    "script": script.MODE,
    "judge": judge.MODE,
    "form": form.MODE,
}


def is_free(mode: str) -> bool:
    """Return whether a validator of this mode can answer again at no cost."""
    return mode in MODES and MODES[mode].answer is not None


def whole_scenario_type() -> type:
    """Return `ScenarioFile` with each mode's own keys spelled out, for its JSON Schema."""
    tables: Any = reduce(operator.or_, (mode.table for mode in MODES.values()))
    fields = [("validation", Annotated[tuple[tables, ...], Meta(min_length=1)])]
    return defstruct("ScenarioFile", fields, bases=(ScenarioFile,), frozen=True, kw_only=True)


def load_validators(file: ScenarioFile, tasks: Collection[Task], reader: Reader) -> tuple[Validator, ...]:
    validators: dict[str, Validator] = {}
    owners: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for number, keys in enumerate(file.validation, 1):
        if (mode := str(keys.get("mode"))) not in MODES:
            fault = f"cannot have the mode {mode!r}" if "mode" in keys else "lacks 'mode'"
            raise reader.refuse(f"[validation #{number}]", f"{fault}. {suggestion(mode, MODES)}")
        own = {key: value for key, value in keys.items() if key != "mode"}
        table = convert(own, MODES[mode].table, reader.file, f"validation #{number}")
        seen[mode] += 1
        name = table.name or (mode if seen[mode] == 1 else f"{mode}-{seen[mode]}")
        declaration = Declaration(name, reader, file.agent, tasks)
        if not re.fullmatch(r"\w[\w .-]*", name) or name.lower() in validators:
            raise declaration.refuse("needs a name of its own, in letters, digits, spaces, dots and dashes.")
        for metric in table.metrics:
            if metric in owners:
                raise declaration.refuse(
                    f"declares {metric!r}, as {owners[metric]!r} does. A metric has one owner."
                )
            owners[metric] = name
        validators[name.lower()] = MODES[mode].load(table, declaration)
    return tuple(validators.values())
