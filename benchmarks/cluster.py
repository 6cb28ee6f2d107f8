"""How busy a cluster's slots stay: 200 scripted runs of one second on two workers of ten slots.

Usage: python -m benchmarks.cluster [none|bwrap]
"""

import sys
import tempfile
import time
from pathlib import Path

from tests.cluster.machines import Machines
from tests.support import Lab

RUNS, SLOTS = 200, 20


def main(backend: str = "bwrap") -> None:
    with tempfile.TemporaryDirectory() as here, tempfile.TemporaryDirectory() as there:
        lab = Lab(Path(here))
        machines = Machines(Path(there), lab.root)
        try:
            machines.add("one", "two", slots=SLOTS // 2, isolation={"backend": backend})
            lab.config["cluster"] = {"address": machines.address}
            lab.scenario["protocol"] |= {"repetitions": RUNS // 2, "concurrency": SLOTS}
            lab.agent("date +%s.%N; sleep 1; echo edit >> a.txt; date +%s.%N")
            start = time.monotonic()
            lab("run")
            whole = time.monotonic() - start
        finally:
            machines.close()
        logs = lab.archive.rglob("stdout.log")
        spans = [tuple(map(float, log.read_text().split()[:2])) for log in logs]
    busy, window = sum(end - begin for begin, end in spans), max(max(s) for s in spans) - min(spans)[0]
    print(f"{len(spans)} scripted runs, {backend}: {window:.2f} s from the first start to the last end,")
    print(f"slots {busy / SLOTS / window:.1%} busy; the whole command took {whole:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
