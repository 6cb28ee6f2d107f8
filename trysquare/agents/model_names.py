"""Tells whether the model that answered is the one that was asked."""

import re

_DATE = re.compile(r"(?<![a-z\d])(20\d\d-?\d\d-?\d\d|\d\d-20\d\d|\d{3,4})(?![a-z\d])")
_DECORATION = re.compile(r"\[\w+\]$|-v\d+:\d+$|-v1$|:[a-z]+$|\.gguf$")
_ALIAS_WORDS = {"latest", "preview", "chat", "reasoner", "instruct", "auto", "default", "0"}
_TIERS = {"mini", "nano", "lite", "flash", "small", "medium", "large", "pro", "max", "turbo"}
_TIERS |= {"haiku", "sonnet", "opus", "codex", "o"}


def same_model(asked: str, answered: str) -> bool:
    """Return whether two names mean one model, as an alias, a dated snapshot or a prefixed name does.

    In doubt it says yes, since a mismatch has a paid run launched again.
    """
    if asked.startswith("arn:"):
        return True
    ours, theirs = _words(asked), _words(answered)
    related = set(ours) <= set(theirs) or set(theirs) <= set(ours)
    if not _version(ours):
        # A name without a version stands for some version of its family and tier.
        family = bool(_version(theirs)) and ours[:1] == theirs[:1]
        return related or (family and _TIERS & set(ours) <= set(theirs))
    return related and _version(theirs) in ([], _version(ours)) and not _TIERS & (set(ours) ^ set(theirs))


def _words(name: str) -> list[str]:
    bare = _DATE.sub("", _DECORATION.sub("", name.lower().rpartition("/")[2]))
    return [
        word for word in re.findall(r"\d+[bk]\b|q\d\w*|fp\d+|[a-z]+|\d+", bare) if word not in _ALIAS_WORDS
    ]


def _version(words: list[str]) -> list[str]:
    return [word for word in words if word.isdigit()]
