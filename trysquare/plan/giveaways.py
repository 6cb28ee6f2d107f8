"""Finds the names that a task's solution introduces, and that only some cells' agent files mention."""

import os
import re
from collections.abc import Mapping
from functools import cache

from trysquare.agents.files.cell_setup import CellSetup
from trysquare.plan.etalons import Etalon
from trysquare.workspace.listing import content
from trysquare.workspace.patch_lines import added_lines

_WORD = re.compile(r"[A-Za-z_]\w{3,}", re.ASCII)
_OLD_LINE = re.compile(r"(?m)^(?: |-(?!-- )).*")
# Any other word of a solution is as likely to be plain English.
_NAME = re.compile(
    r"\b(?:def|class|function|func|fn|struct|enum|trait|interface) (\w{4,})(?=\s*[({<:])"
    r"|\b(\w*(?:[A-Za-z0-9]_[A-Za-z]|[a-z][A-Z])\w*)",
    re.ASCII,
)


def giveaways(solution: bytes, etalon: Etalon, setups: Mapping[str, CellSetup]) -> dict[str, list[str]]:
    """Return the cells that are told each such name. One that the etalon or the prompt has is no secret."""
    agent_files = {name for setup in setups.values() for name in setup.etalon.files}
    lines = (line for path, line in added_lines(solution) if path not in agent_files)
    names = {defined or compound for line in lines for defined, compound in _NAME.findall(line)}
    names.difference_update(
        *(_WORD.findall(line) for line in _OLD_LINE.findall(solution.decode(errors="replace")))
    )
    told: dict[str, list[str]] = {}
    for cell, setup in setups.items():
        texts = (content(file) for file in setup.files.values() if file)
        names -= _words(setup.contents[setup.inputs.prompt])
        for name in {name for text in texts for name in names & _words(text)}:
            told.setdefault(name, []).append(cell)
    told = {name: cells for name, cells in sorted(told.items()) if name in names and len(cells) < len(setups)}
    if not told:
        return {}
    options = ("-I", "-E", "-w", "-o", "-z", "--no-color", "--no-line-number", "--no-column", "-f", "-")
    found = etalon.repository.ask("grep", *options, etalon.commit, stdin=f"({'|'.join(told)})".encode())
    hits = re.findall(r"(?m)^\w+:([^\0]*)\0(\w+)$", os.fsdecode(found))
    known = {name for path, name in hits if path not in agent_files}
    return {name: cells for name, cells in told.items() if name not in known}


@cache
def _words(data: bytes) -> frozenset[str]:
    return frozenset(_WORD.findall(data.decode(errors="replace")))
