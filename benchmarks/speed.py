"""Times whole processes side by side, and prints the tables of docs/speed.md.

uv run python benchmarks/speed.py [SECTION ...]

The sections are: matrix large network render start archive commands
"""

import compileall
import os
import platform
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from speed_inputs import archived, experiment

HERE = Path(__file__).parent.resolve()
BIN = Path(sys.executable).parent
TRYSQUARE, DOIT, PLAIN = [BIN / "trysquare"], [BIN / "doit"], [sys.executable, HERE / "peers/plain.py"]
INSPECT = HERE.parent / ".tools/inspect/bin/inspect"
REPEATS = 3
# A child's peak memory starts at its parent's size, so the parent has to be small.
METER = """import os, sys, time
start = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.monotonic() - start, usage.ru_maxrss / 1000, os.waitstatus_to_exitcode(status), file=sys.stderr)"""


def once(argv, folder, drop, codes):
    for path in [path for pattern in drop for path in folder.glob(pattern)]:
        # Moved and not deleted: a file system is slow for a while after many deletions.
        path.rename(Path(tempfile.mkdtemp(dir=folder, prefix=".dropped"), "it"))
    os.sync()
    done = subprocess.run(
        [sys.executable, "-S", "-c", METER, *argv], cwd=folder, capture_output=True, text=True
    )
    seconds, megabytes, code = map(float, done.stderr.split()[-3:])
    assert code in codes, (argv, done.stdout[-2000:], done.stderr[-2000:])
    return seconds, megabytes


def in_turn(commands, folder, drop=(), codes=(0,), repeats=REPEATS):
    """Each command's median seconds and MB. `drop` are globs to take away before each go."""
    rounds = [[once(argv, folder, drop, codes) for argv in commands] for _ in range(repeats)]
    return [tuple(map(statistics.median, zip(*goes, strict=True))) for goes in zip(*rounds, strict=True)]


def timed(argv, *arguments):
    return in_turn([argv], *arguments)[0]


def row(job, ours, doit=None, inspect=None, plain=None):
    peers = (f"{peer[0]:.2f} s ({peer[0] / ours[0]:.1f}x)" if peer else "" for peer in (inspect, plain))
    cells = [job, f"{ours[0]:.2f} s", f"{doit[0]:.2f} s" if doit else "", *peers, f"{ours[1]:.0f} MB"]
    print(f"| {' | '.join(cells)} |", flush=True)


def whole_job(job, folder, cells, repetitions, repeats=REPEATS, **options):
    experiment(folder, cells, repetitions, **options)
    shutil.copy(HERE / "peers/inspect_job.py", folder)
    inspect = [INSPECT, "eval", "inspect_job.py", "--model=mockllm/model", "--display=none", "--log-dir=out"]
    inspect += ["--max-samples=5", "--max-subprocesses=5", f"-Tfolder={folder}", f"-Tcells={cells}"]
    inspect += [f"-Trepetitions={repetitions}"]
    plain = [*PLAIN, "run", folder, str(cells), str(repetitions)]
    row(job, *in_turn([[*TRYSQUARE, "run"], DOIT, inspect, plain], folder, ["out", "work"], repeats=repeats))


def matrix(root):
    whole_job("60 runs, 3 files, no sandbox", root / "60", 6, 10, repeats=7)
    whole_job("600 runs, 3 files, no sandbox", root / "600", 6, 100)


def large(root):
    whole_job("60 runs, 8,000 files, in the sandbox", root, 6, 10, files=8000, backend="bwrap")


def network(root):
    """The same runs with a private network and without. One at a time, so that the difference is per run."""
    experiment(root, 1, 100, backend="bwrap")
    scenario = (root / "scenario.toml").read_text()
    (root / "host.toml").write_text(scenario.replace("[task]\n", '[task]\nnetwork = "host"\n'))
    commands = [[*TRYSQUARE, "run", name, "--concurrency=1"] for name in ("scenario.toml", "host.toml")]
    sealed, shared = in_turn(commands, root, ["out", "work"], repeats=5)
    row("100 runs in turn, private networks", sealed)
    row('100 runs in turn, `network = "host"`', shared)


def render(root):
    for cells, repetitions in ((6, 10), (24, 40)):
        archive = archived(folder := root / str(cells), cells, repetitions)
        ours = (timed([*program, "render"], folder, ["out/*/synthesis*"]) for program in (TRYSQUARE, DOIT))
        row(
            f"render {cells} x {repetitions}",
            *ours,
            plain=timed([*PLAIN, "render", archive / "measures.json"], folder),
        )


def start(root):
    archived(root, 6, 10)
    inspect = timed([INSPECT, "--help"], root)
    subprocess.run([*TRYSQUARE, "render"], cwd=root, check=True, capture_output=True)
    for words in ("--help", "validate", "run --dry-run -o elsewhere"):
        row(f"`{words.partition(' -o')[0]}`", timed([*TRYSQUARE, *words.split()], root), inspect=inspect)
    row("`run` with nothing to do, 60 runs", timed([*TRYSQUARE, "run"], root), timed(DOIT, root), inspect)
    row("an assay validator's start", timed([sys.executable, "score.py", "context.json"], root))


def archive(root):
    archived(root, 10, 1000)
    row(
        "render, 10,000 runs",
        *(timed([*program, "render"], root, ["out/*/synthesis*"]) for program in (TRYSQUARE, DOIT)),
    )
    row(
        "`run` with nothing to do, 10,000 runs",
        *(timed([*program, "run"], root) for program in (TRYSQUARE, DOIT)),
    )


def commands(root):
    archives = [archived(root / str(repetitions), 6, repetitions) for repetitions in (10, 100)]
    print("\n| Command | 60 runs | 600 runs |\n|---|---|---|")
    others = [
        "status",
        "gate --cell c1",
        "export --format csv",
        "export --format atif",
        "compare A A",
        "power",
    ]
    others += [
        "render --html",
        "replay A",
        "replay A --rescore",
        "doit list --all --status",
        "doctor",
        "config show",
    ]
    for words in [*others, "init new --example"]:
        cells = []
        for folder in archives:
            argv = [*TRYSQUARE, *(folder if word == "A" else word for word in words.split())]
            cells.append(f"{timed(argv, folder.parent.parent, ['new', 'out/*/synthesis*'], (0, 3))[0]:.2f} s")
        print(f"| `{words}` | {' | '.join(cells)} |", flush=True)


def main(names):
    if not INSPECT.exists():
        subprocess.run(["uv", "venv", "-q", "--clear", INSPECT.parent.parent], check=True)
        python = INSPECT.with_name("python")
        subprocess.run(
            ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python, "inspect-ai"], check=True
        )
    for folder in (HERE.parent / "trysquare", HERE.parent / "tasks", sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)
    version = subprocess.run(
        [INSPECT, "--version"], capture_output=True, text=True, check=True
    ).stdout.strip()
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"Inspect {version}\n"
    )
    print("| Job | `trysquare` | `doit` | Inspect | Plain script | Memory |\n|---|---|---|---|---|---|")
    for section in (matrix, large, network, render, start, archive, commands):
        if section.__name__ in names or not names:
            with tempfile.TemporaryDirectory() as root:
                section(Path(root).resolve())


if __name__ == "__main__":
    main(sys.argv[1:])
