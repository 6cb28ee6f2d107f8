"""Times whole processes side by side, and prints the tables of docs/speed.md.

uv run python benchmarks/speed.py [ROW ...]

With no name it times all of ROWS, which takes about 20 minutes.
"""

import compileall
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

from speed_inputs import archived, experiment, suite
from timing import in_turn, timed

HERE = Path(__file__).parent.resolve()
BIN = Path(sys.executable).parent
TRYSQUARE, DOIT, PLAIN = [BIN / "trysquare"], [BIN / "doit"], [sys.executable, HERE / "peers/plain.py"]
INSPECT = HERE.parent / ".tools/inspect/bin/inspect"
AGENTS = HERE.parent / ".agent-clis/node_modules/.bin"
COLD = ["out", "work"]


def row(job, ours, doit=None, inspect=None, plain=None):
    peers = (f"{p.seconds:.2f} s ({p.seconds / ours.seconds:.1f}x)" if p else "" for p in (inspect, plain))
    cells = [job, f"{ours.seconds:.2f} s", f"{doit.seconds:.2f} s" if doit else "", *peers]
    print(f"| {' | '.join(cells)} | {ours.memory:.0f} MB | {ours.disk:.0f} MB |", flush=True)


def whole_job(job, folder, repetitions, repeats=3, **options):
    experiment(folder, 6, repetitions, **options)
    shutil.copy(HERE / "peers/inspect_job.py", folder)
    inspect = [INSPECT, "eval", "inspect_job.py", "--model=mockllm/model", "--display=none", "--log-dir=out"]
    inspect += ["--max-samples=5", "--max-subprocesses=5", f"-Tfolder={folder}", "-Tcells=6"]
    inspect += [f"-Trepetitions={repetitions}"]
    plain = [*PLAIN, "run", folder, "6", str(repetitions)]
    row(job, *in_turn([[*TRYSQUARE, "run"], DOIT, inspect, plain], folder, COLD, repeats=repeats))


def installed(root):
    suite(root, 15_000)
    ours, doit, plain = in_turn([[*TRYSQUARE, "run"], DOIT, [*PLAIN, "suite", root]], root, COLD)
    row("48 runs on 12 commits, 15,000 installed files", ours, doit, plain=plain)


def kept_install(root):
    """The same suite, from a workdir that holds nothing but the install."""
    for files in (15_000, 150_000):
        suite(folder := root / str(files), files)
        subprocess.run([*TRYSQUARE, "run"], cwd=folder, check=True, capture_output=True)
        both = in_turn([[*TRYSQUARE, "run"], DOIT], folder, ["out", "work/matrices", "work/sources"])
        row(f"the same, {files:,} files that are kept", *both)


def tasks(root):
    suite(root, 15_000, declared=False)
    mine = [*TRYSQUARE, "tasks", "mine", "repo", "--limit=10", "--test-command=python3 -m unittest"]
    row("`tasks mine`, 10 tasks, 15,000 installed files", timed(mine, root, ["work", "tasks*"]))
    row("`tasks check` of those", timed([*TRYSQUARE, "tasks", "check"], root))


def rehearse(root):
    """The real pi of .ci/run, in a network that has only loopback, with no variable or home of the user's."""
    experiment(root, 6, 10, backend="bwrap", cli="pi")
    path = os.pathsep.join(map(str, [AGENTS, Path(shutil.which("git")).parent, os.defpath]))
    alone = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--clearenv", "--setenv", "PATH", path]
    alone += ["--setenv", "HOME", tempfile.mkdtemp(dir=root), "--"]
    row("`rehearse`, 6 cells of pi", timed([*alone, *TRYSQUARE, "rehearse"], root, COLD))


def network(root):
    """The same runs with a private network and without. One at a time, so that the difference is per run."""
    experiment(root, 1, 100, backend="bwrap")
    scenario = (root / "scenario.toml").read_text()
    (root / "host.toml").write_text(scenario.replace("[task]\n", '[task]\nnetwork = "host"\n'))
    commands = [[*TRYSQUARE, "run", name, "--concurrency=1"] for name in ("scenario.toml", "host.toml")]
    sealed, shared = in_turn(commands, root, COLD, repeats=5)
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
            cells.append(
                f"{timed(argv, folder.parent.parent, ['new', 'out/*/synthesis*'], (0, 3)).seconds:.2f} s"
            )
        print(f"| `{words}` | {' | '.join(cells)} |", flush=True)


ROWS = {
    "60": partial(whole_job, "60 runs, 3 files, no sandbox", repetitions=10, repeats=7),
    "600": partial(whole_job, "600 runs, 3 files, no sandbox", repetitions=100),
    "large": partial(whole_job, "60 runs, 8,000 files", repetitions=10, files=8000, backend="bwrap"),
    **{job.__name__: job for job in (installed, kept_install, tasks, rehearse, network)},
    **{job.__name__: job for job in (render, start, archive, commands)},
}


def main(names):
    if unknown := set(names) - ROWS.keys():
        sys.exit(f"There is no row {min(unknown)}. Choose from: {' '.join(ROWS)}")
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
    print(f"| Job | `trysquare` | `doit` | Inspect | Plain script | Memory | Disk |\n{'|---' * 7}|")
    for name in names or ROWS:
        with tempfile.TemporaryDirectory() as root:
            ROWS[name](Path(root).resolve())


if __name__ == "__main__":
    main(sys.argv[1:])
