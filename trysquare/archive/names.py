"""Users' names as folder and step names."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from trysquare.spec.model import digest

# What a file system refuses, what doit reads as a pattern or a variable, and what hides a folder.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|=\[\]]|^[.\s]|[.\s]$')
_LONGEST = 60


def slugs(names: Iterable[str], settled: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return a safe name for each, distinct even where case and accents' encoding are ignored."""
    chosen = dict(settled or {})
    taken = {_folded(slug) for slug in chosen.values()}
    for name in names:
        if name in chosen:
            continue
        plain = name.replace(" / ", "_")
        slug = _UNSAFE.sub("-", plain[:_LONGEST])
        if slug != plain or _folded(slug) in taken:
            slug += "-" + digest(name)[:8]
        chosen[name] = slug
        taken.add(_folded(slug))
    return chosen


def _folded(slug: str) -> str:
    return unicodedata.normalize("NFC", slug).casefold()
