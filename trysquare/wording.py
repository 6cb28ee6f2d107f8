"""Small phrases that messages in every layer share."""

import os
from pathlib import Path

from trysquare.spec.model import Run


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shown(path: Path) -> str:
    """Return the path relative to the current folder, if it lies within it."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def label(run: Run) -> str:
    return f"{run.cell}{f' [{run.task}]' if run.task else ''} #{run.repetition}"


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
