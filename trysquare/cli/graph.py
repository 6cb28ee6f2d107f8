"""The way into the doit graph, which is `tasks` in the source tree and `trysquare.tasks` once installed."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tasks.engine import execute
else:
    from trysquare.tasks.engine import execute

__all__ = ["execute"]
