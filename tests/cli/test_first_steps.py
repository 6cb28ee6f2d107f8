"""What a new user types."""

import json
import os
import pty
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, commit, git, need
from trysquare.cli import COMMANDS, main


@pytest.mark.slow
def test_the_example_shows_established_and_inconclusive_gaps(lab):
    lab("init", "--example", lab.root / "demo")
    assert "Report: " in lab.doit("-f", lab.root / "demo/dodo.py")
    [synthesis] = lab.root.glob("demo/out/*/synthesis.json")
    marks = {
        gap["cell"]: gap["established"]
        for gap in json.loads(synthesis.read_text())["gaps"]
        if gap["measure"] == "in_scope"
    }
    assert marks["scope / vague"]
    assert not all(marks.values())
    assert "scripted" in synthesis.with_suffix(".md").read_text().splitlines()[0]
    assert "exists already" in lab("init", "--example", lab.root / "demo", code=1)
    assert "6 cells" in lab("validate", lab.root / "demo/real-agent.toml")


def test_the_skeleton_is_refused_until_its_validator_is_written(lab):
    lab.write({"../new/prompt.md": "Mine"})
    lab("init", lab.root / "new")
    output = lab("validate", lab.root / "new/scenario.toml", code=1)
    assert "score.py" in output
    assert "checks" in output
    assert (lab.root / "new/prompt.md").read_text() == "Mine"
    assert "exists already" in lab("init", lab.root / "new", code=1)


def test_init_with_a_repository_validates_at_once(lab):
    repo = lab.root / 'odd "name".v2'
    head = commit(repo, {"pyproject.toml": ""})
    lab("init", lab.root / "new", "--repo", repo)
    output = lab("validate", lab.root / "new")
    assert head in output
    assert "checks: delivered, tests" in output
    assert "wrote them: provider, model, prompt, hypothesis" in output
    assert output.endswith("ok\n")


def test_init_keeps_a_config_found_above_and_uses_its_names(lab):
    lab("init", "inner", "--repo", lab.repo)
    assert not (lab.folder / "inner/trysquare.toml").exists()
    assert "v1 of demo" in lab("validate", "inner/scenario.toml")


def test_a_terminal_gets_a_progress_bar_and_no_escape_from_an_agent(lab):
    lab.scenario["protocol"]["attempts"] = 1
    lab.agent("", r"""printf %s '{"usage": {"input": 1}, "error": "\u001b]0;owned"}'""")
    lab.env["TERM"] = "xterm"
    leader, follower = pty.openpty()
    launch = lab.start("run", stdout=follower)
    os.close(follower)
    output = b""
    with pytest.raises(OSError):
        while output := output + os.read(leader, 4096):
            pass
    assert launch.wait() == 1
    assert b"measuring" in output
    assert b"owned" in output
    assert b"\x1b]0" not in output


def test_every_command_has_an_example_in_its_help():
    commands = [main, *(main.get_command(None, name) for name in main.list_commands(None))]
    leaves = [leaf for command in commands for leaf in getattr(command, "commands", {}).values() or [command]]
    assert len(leaves) > 8
    assert [command.callback for command in leaves if "  trysquare " not in command.help] == []


def test_a_wrong_option_is_a_usage_error(lab):
    lab("run", "--repetitions", "0", code=2)
    assert "Did you mean 'rule'" in lab("run", "--only", "rul", code=1)
    assert "Did you mean 'rule'" in lab("run", "--overwrite", "rul", code=1)


@pytest.mark.slow
def test_the_wheel_holds_every_file_under_one_top_level_name(tmp_path):
    need(shutil.which("uv"), "uv is not on PATH")
    for name in ("trysquare", "tasks", "examples"):
        shutil.copytree(
            ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__", "project.git", "out")
        )
    sources = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(["uv", "build", "-q", "--wheel", "--python", sys.executable], cwd=tmp_path, check=True)
    names = {
        name
        for name in zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist()
        if ".dist-info/" not in name
    }
    assert names == {name if name.startswith("trysquare/") else f"trysquare/{name}" for name in sources}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_example_runs_from_an_installation_outside_the_checkout(lab, source):
    need(shutil.which("uv"), "uv is not on PATH")
    copy = lab.root / "copy"
    names = git(
        ROOT, "ls-files", "trysquare", "tasks", "examples", "pyproject.toml", "README.md"
    ).splitlines()
    commit(copy, {name: (ROOT / name).read_bytes() for name in names})
    tools = {"UV_TOOL_DIR": str(lab.root / "tools"), "UV_TOOL_BIN_DIR": str(lab.root / "bin")}
    env = os.environ | lab.env | tools | {"UV_PYTHON": sys.executable, "TMPDIR": str(lab.root)}

    def run(*argv, cwd=lab.root):
        done = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    if source == "wheel":
        run("uv", "build", "--wheel", cwd=copy)
    run("uv", "tool", "install", next(copy.glob("dist/*.whl"), f"git+file://{copy}"))
    run(lab.root / "bin/trysquare", "init", "--example", "x")
    assert "Report: " in run(lab.root / "bin/trysquare", "run", cwd=lab.root / "x")
    assert "U measure:none_vague:0" in run(
        lab.root / "bin/trysquare", "doit", "list", "--all", "-s", cwd=lab.root / "x"
    )


def test_the_list_of_commands_gives_each_ones_own_first_sentence():
    assert {name: main.get_command(None, name).help.splitlines()[0] for name in COMMANDS} == COMMANDS
