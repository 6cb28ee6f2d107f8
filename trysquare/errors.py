"""How trysquare says no."""

from collections.abc import Iterable


class Refusal(Exception):
    """Shown to the user as it is, without a traceback: where, what, and what to do."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name."""
    import difflib

    names = list(known)
    by_lower = {name.lower(): name for name in names}
    if near := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    return f"Known: {', '.join(map(repr, names[:30]))}." if names else "None is declared."
