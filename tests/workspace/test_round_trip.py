"""Whatever an agent does to its tree, the patch rebuilds that tree, and the next run gets a clean one."""

import os
import random
import shlex
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import commit
from trysquare.execution.host import Host
from trysquare.execution.scoring import RebuiltTrees
from trysquare.spec.model import Judging
from trysquare.validators.base import ScoringInput
from trysquare.workspace.patch import capture, real_name

NAMES = ["a.txt", "src", "src/b.txt", "src/deep/c.py", "new", "new/x", "crlf.bat", "link", "link/y", "sub/f"]
NAMES += ["src/café.py", 'q"u\\o te', "-dash", "line\nbreak", ":(top)odd", "caf\udce9", "tab\tname"]
NAMES += [".gitattributes", "empty"]
CONTENTS = [
    r"text\n",
    r"no newline",
    r"dos\r\nlines\r\n",
    r"caf\351\n",
    r"\0\1\2binary",
    "",
    r"$Id: x$ \n\n\n",
    r"* text=auto\n",
]
GIT = ["add -A", "commit -qam x", "commit -qm y", "checkout -qb other", "reset -q --hard", "reset -q HEAD~"]
GIT += ["stash -u", "stash pop", "rm -rq --cached .", "clean -fdq", "init -q sub", "mv src moved", "gc -q"]
GIT += ["checkout -q HEAD~"]


def step(rng):
    a, b = (shlex.quote(f"./{rng.choice(NAMES)}") for _ in range(2))
    put = f"mkdir -p \"$(dirname {a})\"; printf '{rng.choice(CONTENTS)}'"
    return rng.choice(
        [
            f"{put} > {a}",
            f"{put} > {a}",
            f"{put} >> {a}",
            f"rm -rf {a}; {put} > {a}",
            f"rm -rf {a}",
            f"mv {a} {b}",
            f"cp -a {a} {b}",
            f"rm -rf {a}; ln -s {rng.choice(['nowhere', 'nowhere/', 'a.txt'])} {a}",
            f"ln {a} {b}",
            f"chmod {rng.choice(['+x', 'u-x,+X', 'go-r'])} {a}",
            f"rm -rf {a}; mkdir -p {a}",
            f"echo {a} >> .gitignore",
            f"git {rng.choice(GIT)}",
            f"git {rng.choice(GIT)}",
            rng.choice(["rm -rf .git", "touch .git/index.lock", f"mkfifo ./pipe{rng.randrange(9)}"]),
        ]
    )


def picture(root, with_git=False):
    """Made without the product's own scanner."""
    found = {}
    for path in Path(root).rglob("*"):
        name = path.relative_to(root)
        if with_git or not (".git" in name.parts or name.suffix == ".log"):
            if path.is_symlink():
                found[str(name)] = os.readlink(path)  # noqa: PTH115
            elif path.is_file():
                found[str(name)] = (path.read_bytes(), bool(path.stat().st_mode & 0o100))
            elif with_git:
                found[str(name)] = path.stat().st_mode
    return found


@pytest.fixture
def host(lab):
    files = {
        "src/deep/c.py": "$Id$\n",
        "crlf.bat": "x\ny\n",
        "empty": "",
        ".gitignore": "*.log\n",
        "AGENTS.md": "Own\n",
    }
    (lab.repo / "link").symlink_to("src")
    commit(lab.repo, files | {".gitattributes": "*.bat text eol=crlf\n*.py ident\n*.txt -diff\n"}, tag="v1")
    experiment = lab.load()
    with closing(Host.of(experiment, lab.root / "owner")) as host:
        host.lock()
        yield host, experiment, host.source("demo", "v1", None).commit


def round_trip(host, cell, script):
    host, experiment, commit_id = host
    inputs = experiment.cells[cell].inputs[""]
    with host.temp_dir() as folder:
        patch, base = folder / "diff.patch", folder / "base.patch"
        with host.lend(inputs, commit_id, experiment.contents) as (tree, placed):
            before, whole = picture(tree.path), picture(tree.path, with_git=True)
            env = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(tree.path.parent)}
            subprocess.run(["sh", "-c", script], cwd=tree.path, env=env, capture_output=True, timeout=60)
            after = picture(tree.path)
            changes = capture(tree, placed, patch, base, folder)
        differing = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        assert set(map(real_name, changes)) == differing, script
        run = ScoringInput(
            experiment.runs()[0], inputs, commit_id, Judging(), experiment.contents, changes, folder
        )
        with RebuiltTrees(host, run).patched() as copy:
            assert picture(copy.path) == after, script
        with host.lend(inputs, commit_id, experiment.contents) as (tree, _):
            assert picture(tree.path, with_git=True) == whole, script
        return changes


def test_the_rebuilt_tree_equals_the_agents_after_random_operations(host):
    touched = 0
    for seed in range(int(os.environ.get("ROUND_TRIPS", 80))):
        rng = random.Random(seed)
        script = "\n".join(step(rng) for _ in range(rng.randint(1, 14)))
        touched += len(round_trip(host, rng.choice(["base", "rule"]), script))
    assert touched > 100


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("true", {}),
        ("touch a.txt; git gc -q; echo x > debug.log", {}),
        ("echo two >> a.txt; git commit -qam work", {"a.txt": 1}),
        ("echo ONE > a.txt; touch -r src/b.txt a.txt", {"a.txt": 2}),
        ("git mv a.txt z.txt; rm -rf .git", {"a.txt": 1, "z.txt": 1}),
        ("echo x > mine; echo mine >> .gitignore", {"mine": 1, ".gitignore": 1}),
        (
            "git init -q sub; cd sub; echo x > f; git add f; git -c user.name=a -c user.email=a commit -qm x",
            {"sub/f": 1},
        ),
        (
            "echo x > src/deep/left.log; rm -r src/deep; echo x > src/deep",
            {"src/deep": 1, "src/deep/c.py": 1},
        ),
        ("echo more >> AGENTS.md", {"AGENTS.md": 2}),
    ],
)
def test_the_patch_holds_the_agents_work_and_nothing_else(host, script, expected):
    assert {change.path: change.lines for change in round_trip(host, "rule", script)} == expected


def test_an_agent_that_deletes_its_whole_tree_has_deleted_every_file(host):
    assert len(round_trip(host, "base", 'rm -rf "$PWD"')) == 9
