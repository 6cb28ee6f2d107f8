"""Times whole processes in turn, with their peak memory and disk."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's size, so the parent has to be small.
METER = """import os, sys, time
start = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.monotonic() - start, usage.ru_maxrss / 1000, os.waitstatus_to_exitcode(status), file=sys.stderr)"""


class Timed(NamedTuple):
    seconds: float
    memory: float
    disk: float
    """This is the most that the file system's use grew by, in MB, so nothing else should write to it."""


def once(argv, folder, drop, codes):
    for path in [path for pattern in drop for path in folder.glob(pattern)]:
        # Moved and not deleted: a file system is slow for a while after many deletions.
        path.rename(Path(tempfile.mkdtemp(dir=folder, prefix=".dropped"), "it"))
    os.sync()
    used, ended = [shutil.disk_usage(folder).used], threading.Event()

    def watch_disk():
        while not ended.wait(0.05):
            used.append(shutil.disk_usage(folder).used)

    threading.Thread(target=watch_disk).start()
    try:
        meter = [sys.executable, "-S", "-c", METER, *argv]
        done = subprocess.run(meter, cwd=folder, capture_output=True, text=True)
    finally:
        ended.set()
    seconds, megabytes, code = map(float, done.stderr.split()[-3:])
    assert code in codes, (argv, done.stdout[-2000:], done.stderr[-2000:])
    return seconds, megabytes, (max(used) - used[0]) / 1e6


def in_turn(commands, folder, drop=(), codes=(0,), repeats=3):
    """Return each command's medians. `drop` are globs to take away before each go."""
    rounds = [[once(argv, folder, drop, codes) for argv in commands] for _ in range(repeats)]
    return [Timed(*map(statistics.median, zip(*goes, strict=True))) for goes in zip(*rounds, strict=True)]


def timed(argv, *arguments, **options):
    return in_turn([argv], *arguments, **options)[0]
