"""From the folder that a user names to its archive."""

from pathlib import Path

from trysquare.archive.folder import Archive
from trysquare.errors import Refusal
from trysquare.report.text import listed


def locate(folder: Path) -> Archive:
    """The archive's own folder, or an output folder that holds just one."""
    archive = Archive(folder.expanduser())
    inside = sorted(path.parent for path in archive.folder.glob(f"*/{archive.measures_file.name}"))
    if archive.measures_file.exists() or not inside:
        return archive
    if len(inside) > 1:
        raise Refusal(f"{folder} holds several archives. Name one: {listed(path.name for path in inside)}.")
    return Archive(inside[0])
