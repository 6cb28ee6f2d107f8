"""The same job as a plain script: a clone for each run in a thread pool, and a bootstrap in plain Python.

plain.py run FOLDER CELLS REPETITIONS  |  plain.py suite FOLDER  |  plain.py render MEASURES
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

DRAWS = 10_000


def measure(folder, cell, repetition, tag):
    with tempfile.TemporaryDirectory() as tree:

        def run(*argv, **options):
            return subprocess.run(argv, cwd=tree, capture_output=True, text=True, **options)

        run("git", "clone", "-q", "--branch", tag, folder / "repo", ".", check=True)
        if (folder / "packages.tar").exists():
            run("tar", "-xf", folder / "packages.tar", check=True)
        start = time.monotonic()
        answer = json.loads(run(folder / "agent.sh", cell, input="Fix it", check=True).stdout)
        duration = time.monotonic() - start
        run("git", "add", "-A", check=True)
        patch = run("git", "diff", "--cached", "--binary", check=True).stdout
        (folder / f"out/{cell}-{tag}-{repetition}.patch").write_text(patch)
        passed = run("grep", "-q", "fixed", "file0.txt").returncode == 0
    return {"cell": cell, "usage": answer["usage"], "duration": duration, "metrics": {"tests": passed}}


def report(rows):
    cells = {}
    for row in rows:
        values = [*(row["usage"][key] for key in ("input", "output", "turns")), row["duration"]]
        cells.setdefault(row["cell"], []).append([*values, row["metrics"]["tests"]])
    reference, *others = ([*zip(*runs, strict=True)] for runs in cells.values())
    for cell in others:
        for number, (theirs, ours) in enumerate(zip(reference, cell, strict=True)):
            middle, pick = statistics.fmean if number == 4 else statistics.median, random.Random(1).choices
            gaps = sorted(
                middle(pick(ours, k=len(ours))) - middle(pick(theirs, k=len(theirs))) for _ in range(DRAWS)
            )
            print(middle(ours) - middle(theirs), gaps[DRAWS // 40], gaps[-DRAWS // 40])


if sys.argv[1] == "render":
    report(json.loads(Path(sys.argv[2]).read_text()))
else:
    folder, (cells, repetitions) = Path(sys.argv[2]), map(int, sys.argv[3:] or (2, 2))
    tags = [f"t{number}" for number in range(12)] if sys.argv[1] == "suite" else ["v1"]
    (folder / "out").mkdir()
    runs = [(folder, f"c{c}", r, tag) for r in range(repetitions) for tag in tags for c in range(cells)]
    with ThreadPoolExecutor(5) as pool:
        report(list(pool.map(lambda run: measure(*run), runs)))
