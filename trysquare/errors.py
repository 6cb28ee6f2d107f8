"""How trysquare says no."""

from collections.abc import Iterable


class Refusal(Exception):
    """Shown to the user as it is, without a traceback: where, what, and what to do."""


class SetupFailed(Refusal):
    """The scenario's `setup` did not succeed, so nothing can start from its tree."""


class DamagedTree(Exception):
    """Something outside the launch, such as a cleaner of temporary files, changed a tree or its template."""


class Interrupted(Exception):
    """The launch was told to stop. What was under way has no answer, and none is recorded."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name."""
    import difflib

    names = list(known)
    by_lower = {name.lower(): name for name in names}
    if near := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    return f"Known: {', '.join(map(repr, names[:30]))}." if names else "None is declared."


def explain(error: Exception) -> str:
    """Anything but a refusal or the system's own error is our fault, and keeps its traceback."""
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, OSError):
        where = f" ({error.filename})" if error.filename else ""
        cause = f"{error.strerror or error}{where}"
        return f"Stopped by a system error: {cause}. Mend that and run again; finished runs are kept."
    import traceback

    return "".join(traceback.format_exception(error))
