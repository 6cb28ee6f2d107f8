"""Two scripted runs on a Rust crate whose dependency takes ten seconds to build, cold and warm.

Usage: python -m benchmarks.builds
"""

import statistics
import tempfile
import time
from pathlib import Path

from tests.support import Lab
from tests.workspace.crate import furnish


def measure(lab: Lab, name: str) -> None:
    start = time.monotonic()
    lab("run")
    seconds, rows = time.monotonic() - start, lab.rows()
    assert [row["metrics"]["prints"] for row in rows] == [101, 102], "a run tested another's code"
    run = statistics.median(row["duration"] for row in rows)
    print(f"{name:<28} a run {run:5.2f} s, the whole command {seconds:5.2f} s")
    lab.archive.rename(lab.root / name)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        furnish(lab, seconds=10)
        lab.config["isolation"]["backend"] = "bwrap"
        setup = lab.scenario["task"].pop("setup")
        measure(lab, "cold")
        lab.scenario["task"]["setup"] = setup
        measure(lab, "warm, first matrix")
        lab.config["defaults"]["workdir"] = "../another"
        measure(lab, "warm, from the kept cache")


if __name__ == "__main__":
    main()
