"""Measure whether a change to a coding agent's set-up really helps."""

# Every validator's start pays for what is imported here, and `typing` alone takes milliseconds.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike

    from pandas import DataFrame


def load(folder: "str | PathLike[str]") -> "DataFrame":
    """The runs of the matrix in `folder`, one line each, as its measures.json has them."""
    from pathlib import Path

    from trysquare.archive.folder import Archive
    from trysquare.stats.frame import frame

    return frame(Archive.named(Path(folder)).read_rows())
