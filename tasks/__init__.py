"""The doit graph. An experiment's dodo.py needs only `from trysquare.tasks import *`."""

from typing import Any

from trysquare.collector import collect_less

__all__ = ["DOIT_CONFIG", "task_graph"]


def __getattr__(name: str) -> Any:
    # The graph depends on doit's command line, which only a dodo file's import may read.
    if name not in __all__:
        raise AttributeError(name)
    collect_less()
    from .dodo import dodo

    return dodo()[name]
