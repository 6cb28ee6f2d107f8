"""Sets a miner to work on this machine or its cluster."""

import shlex

from msgspec.structs import replace

from trysquare.cluster import choose_executor
from trysquare.init.snapshot import TESTS
from trysquare.launch.events import Events
from trysquare.spec.model import Limits
from trysquare.suites.check_pool import CheckPool, tasks_host
from trysquare.suites.commit_commands import CommitCommands
from trysquare.suites.mine import Miner, MiningOptions
from trysquare.suites.task_folder import TaskFolder
from trysquare.suites.test_setup import TestSetup
from trysquare.workspace.repository import Repository


def mine_into(
    folder: TaskFolder,
    repository: Repository,
    pointed_at: str,
    test_setup: TestSetup,
    search: MiningOptions,
    limits: Limits,
    events: Events,
) -> int:
    """Return how many of the history's commits are tasks now. The user named the sub-folder `pointed_at`."""
    commands, machine = CommitCommands(repository, search.tip, pointed_at, test_setup), folder.config.machine
    if commands.package and not search.within:
        search = replace(search, within=(f"{commands.package}/",))
    machine = replace(machine, repos={repository.name: str(repository.folder)} | machine.repos)
    host = tasks_host(machine, limits, folder.folder, own_clones=True)
    with CheckPool(choose_executor(host, events.say), limits.concurrency) as pool:
        pool.need_sandbox()
        shown = shlex.join(commands.at(search.tip).test).replace(shlex.quote(TESTS), TESTS)
        events.say(f"Mining {repository.name} with: {shown}")
        return Miner(folder, test_setup, commands, search, host, pool, events).mine()
