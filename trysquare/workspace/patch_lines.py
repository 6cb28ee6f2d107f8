"""Reads the lines that a patch adds."""

import codecs
import re
from collections.abc import Iterator

_HUNK = re.compile(rb"@@ -\S+ \+\d+(?:,(\d+))? @@")


def added_lines(patch: bytes) -> Iterator[tuple[str, str]]:
    """Yield the path and the text of each added line. Lines are counted, since one may look like a header."""
    path, left = "", 0
    for line in patch.split(b"\n"):
        if left:
            left -= not line.startswith((b"-", b"\\"))
            if line.startswith(b"+"):
                yield path, line[1:].decode(errors="replace").removesuffix("\r")
        elif hunk := _HUNK.match(line):
            left = int(hunk[1] or 1)
        elif line.startswith(b"+++ "):
            name = codecs.escape_decode(line[4:].partition(b"\t")[0].strip(b'"\r'))[0]
            path = name.decode(errors="backslashreplace").removeprefix("b/")
