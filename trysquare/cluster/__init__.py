"""The second executor, whose Dask workers share no disk with the coordinator."""

from collections.abc import Callable

from trysquare.execution.executor import Executor
from trysquare.execution.host import Host
from trysquare.execution.local import LocalExecutor


def choose_executor(host: Host, warn: Callable[[str], None]) -> Executor:
    """Return the executor that the config asks for. A cluster's connects when it is first needed."""
    if not host.machine.cluster:
        return LocalExecutor(host)
    from trysquare.cluster.executor import ClusterExecutor

    return ClusterExecutor(host, warn)
