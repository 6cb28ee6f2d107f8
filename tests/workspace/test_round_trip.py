"""Whatever an agent does to its tree, the patch rebuilds that tree, and the next run gets a clean one."""

import os
import random
import shlex
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import commit, need, need_sandbox
from trysquare.execution.host import Host
from trysquare.execution.scoring import RebuiltTrees
from trysquare.execution.templates import lend
from trysquare.spec.model import Judging
from trysquare.validators.base import ScoringInput
from trysquare.workspace import watch
from trysquare.workspace.patch import capture, real_name

SLOW = pytest.mark.slow
KINDS = ["large", "copied install", "overlaid install", "large, overlaid install"]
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


def step(rng, names):
    a, b = (shlex.quote(f"./{rng.choice(names)}") for _ in range(2))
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
        installed = name.parts[0] == "deps" or name.parts[:2] == ("src", "deps")
        if with_git or not (installed or ".git" in name.parts or name.suffix == ".log"):
            if path.is_symlink():
                found[str(name)] = os.readlink(path)  # noqa: PTH115
            elif path.is_file():
                found[str(name)] = (path.read_bytes(), bool(path.stat().st_mode & 0o100))
            elif with_git:
                found[str(name)] = path.stat().st_mode
    return found


INSTALL = """#!/bin/sh
mkdir -p deps/one/lib deps/two src/deps
for name in deps/one/lib/x.js deps/one/index.js deps/two/y.js deps/two/gone.js src/deps/z.js; do
    echo $name > $name
done
ln -s one/index.js deps/link
"""
SETUP = "sh -c 'echo set up >> deps/two/y.js; rm deps/two/gone.js; rm -r deps/one/lib; mkdir deps/one/lib'"
INSTALLED = ["deps", "deps/one", "deps/one/lib", "deps/one/index.js", "deps/two/y.js", "deps/two/gone.js"]
INSTALLED += ["deps/link", "src/deps", "src/deps/z.js", "deps/one/lib/x.js"]


def open_host(lab, kind):
    files = {
        "src/deep/c.py": "$Id$\n",
        "crlf.bat": "x\ny\n",
        "empty": "",
        ".gitignore": "*.log\n",
        "AGENTS.md": "Own\n",
    }
    (lab.repo / "link").symlink_to("src")
    commit(lab.repo, files | {".gitattributes": "*.bat text eol=crlf\n*.py ident\n*.txt -diff\n"}, tag="v1")
    if "install" in kind:
        lab.write({"install.sh": INSTALL})
        lab.scenario["task"] |= {"install": "./install.sh", "setup": SETUP}
    if "overlaid" in kind:
        need_sandbox()
        lab.config["isolation"]["backend"] = "bwrap"
    experiment = lab.load()
    with closing(Host.of(experiment, lab.root / "owner")) as host:
        host.lock()
        need("overlaid" not in kind or host.has_overlays(), "There are no overlays here.")
        yield host, experiment, host.source("demo", "v1", None).commit


@pytest.fixture
def host(lab):
    yield from open_host(lab, "plain")


@pytest.fixture(params=["plain", *(pytest.param(kind, marks=SLOW) for kind in KINDS)])
def any_host(lab, request, monkeypatch):
    monkeypatch.setattr(watch, "LARGE", 0 if "large" in request.param else watch.LARGE)
    yield from open_host(lab, request.param)


def seen_by(workspace, **options):
    """Return the picture of the tree as a command sees it."""
    if not workspace.under:
        return picture(workspace.path, **options)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(workspace.unconfined(["cp", "-a", workspace.path, f"{folder}/tree"]), check=True)
        return picture(f"{folder}/tree", **options)


def round_trip(host, cell, script):
    host, experiment, commit_id = host
    inputs = experiment.cells[cell].inputs[""]
    with host.temp_dir() as folder:
        patch, base = folder / "diff.patch", folder / "base.patch"
        with lend(host, inputs, commit_id, experiment.contents) as (tree, placed):
            workspace = host.workspace(tree.path, folder, inputs, None, tree.template.install)
            before, whole = seen_by(workspace), seen_by(workspace, with_git=True)
            if inputs.install:
                assert whole["deps/two/y.js"][0] == b"deps/two/y.js\nset up\n"
                assert "src/deps/z.js" in whole
                assert whole.keys().isdisjoint(["deps/two/gone.js", "deps/one/lib/x.js"])
            workspace.run(["sh", "-c", script], env={"GIT_CEILING_DIRECTORIES": str(tree.path.parent)})
            after = seen_by(workspace)
            changes = capture(tree, placed, patch, base, host.differ, folder)
        differing = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        assert set(map(real_name, changes)) == differing, script
        run = ScoringInput(
            experiment.runs()[0], inputs, commit_id, Judging(), experiment.contents, changes, folder
        )
        # The first tree is made of the files that were just captured, and the second by applying the patch.
        for _ in range(2):
            with RebuiltTrees(host, run).patched() as copy:
                assert seen_by(copy) == after, script
            host.differ._recent.clear()
        with lend(host, inputs, commit_id, experiment.contents) as (tree, _):
            workspace = host.workspace(tree.path, folder, inputs, None, tree.template.install)
            assert seen_by(workspace, with_git=True) == whole, script
        return changes


def test_the_rebuilt_tree_equals_the_agents_after_random_operations(any_host):
    touched, names = 0, NAMES + (INSTALLED if any_host[1].cells["base"].inputs[""].install else [])
    for seed in range(int(os.environ.get("ROUND_TRIPS", 80))):
        rng = random.Random(seed)
        script = "\n".join(step(rng, names) for _ in range(rng.randint(1, 14)))
        touched += len(round_trip(any_host, rng.choice(["base", "rule"]), script))
    assert touched > 100


@pytest.mark.parametrize(
    "script",
    [
        "rm -rf deps",
        "rm -rf deps; mkdir -p deps/two deps/one/lib",
        "rm -rf deps/one; git clean -fdxq",
        "mkdir -p deps/one/lib; rmdir deps/one/lib; mkdir deps/one/lib",
        "rm -rf src; git checkout -q .",
        "echo more >> deps/one/index.js; echo new > deps/two/gone.js",
    ],
)
def test_what_a_run_does_to_installed_files_reaches_no_other(any_host, script):
    round_trip(any_host, "base", script)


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
