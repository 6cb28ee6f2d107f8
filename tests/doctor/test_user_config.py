import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from trysquare.cli import main
from trysquare.loading import load
from trysquare.spec import user_config
from trysquare.spec.config import load_config


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "home/.trusty-tools/trysquare/config.yaml"
    assert user_config.file() == path
    return path


def save(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text if isinstance(text, bytes) else text.encode())


def config(*arguments, code=0):
    result = CliRunner().invoke(main, ["config", *arguments])
    assert result.exit_code == code, result.output
    return result


def test_a_flag_beats_the_scenario_then_the_committed_file_then_the_users(lab, file):
    save(file, "concurrency: 1\ntimeout: 10\nattempts: 9\nworkdir: ~/w\nrepos: {demo: /mine, more: ~/more}")
    lab.config["defaults"] = {"concurrency": 2, "timeout": 20}
    lab.scenario["protocol"]["concurrency"] = 3
    experiment = lab.load()
    assert (experiment.load.concurrency, experiment.load.timeout, experiment.load.attempts) == (3, 20, 9)
    assert experiment.machine.repos == {"demo": str(lab.repo), "more": str(lab.root / "home/more")}
    assert experiment.machine.workdir == lab.root / "home/w"
    assert load(lab.folder, concurrency=4).load.concurrency == 4
    rows = {
        line.split()[0]: line.split(None, 2)[1:] for line in config("show", "experiment").stdout.splitlines()
    }
    assert rows["concurrency"] == ["3", "experiment/scenario.toml"]
    assert rows["timeout"] == ["20", str(lab.folder / "trysquare.toml")]
    assert rows["attempts"] == ["9", str(file)]
    assert rows["build.sccache"] == ["false", "built in"]


def test_a_committed_file_needs_no_personal_path(lab, file):
    lab.config = {"isolation": {"backend": "none"}}
    config("set", "repos.demo", "repo")
    config("set", "workdir", "~/work")
    lab("run")
    assert lab.launches == 2
    assert list((lab.root / "home/work/sources").iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "attempts: 9\nrepos: [",
        "- a\n- b",
        "attempts: 9\n\tb: 1",
        b"attempts: 9 # caf\xe9",
        "attempts: 9\nattempts: 8",
    ],
)
def test_a_malformed_file_warns_on_stderr_gives_the_defaults_and_is_never_overwritten(file, text):
    save(file, text)
    before, result = file.read_bytes(), config("show")
    assert f"{file}" in result.stderr
    assert "warning" not in result.stdout
    assert load_config(file.parent).defaults.attempts == 3
    config("set", "timeout", "5", code=1)
    assert file.read_bytes() == before


def test_each_key_that_cannot_apply_is_named_and_the_others_apply(file, capsys):
    save(
        file,
        "concurency: 2\ntimeout: soon\nattempts: 7\nmodel: big\nagent: {thinking: high}\n"
        "workdir: $UNSET_X/w\n"
        "build: {jobs: 3, sccache: true}\nrepos: {model: /m, bad: [1]}\nharness: 3\n",
    )
    loaded = load_config(file.parent)
    assert (loaded.defaults.attempts, loaded.defaults.timeout, loaded.defaults.concurrency) == (7, 900, 5)
    assert (loaded.machine.repos, loaded.machine.build.sccache) == ({"model": "/m"}, True)
    out, err = capsys.readouterr()
    said = ["mean 'concurrency'", "timeout", "belongs to the scenario", "agent.thinking is never applied"]
    said += ["$UNSET_X", "'build.jobs'", "repos.bad", "harness"]
    assert not out
    assert [word in line for word, line in zip(said, err.splitlines(), strict=True)] == [True] * 8


def test_a_byte_order_mark_crlf_quoted_numbers_and_empty_sections_change_nothing(file, capsys):
    save(file, "\ufeffattempts: '7'\r\nrepos:\r\nbuild: {}\r\ntimeout: 1.5\r\n")
    defaults = load_config(file.parent).defaults
    assert (defaults.attempts, defaults.timeout, capsys.readouterr().err) == (7, 1.5, "")


def test_set_keeps_comments_other_keys_and_a_link(file, tmp_path):
    text = '# mine\ntimeout: 60  # slow models\nfuture: "x"\nrepos:\n    # work\n    a: ~/a\n'
    (real := tmp_path / "dotfile").write_text(text)
    file.parent.mkdir(parents=True)
    file.symlink_to(real)
    config("set", "timeout", "90")
    config("set", "repos.my.app", "git@host:org/app.git")
    config("set", "build.sccache", "true")
    added = "    my.app: git@host:org/app.git\nbuild:\n    sccache: true\n"
    assert real.read_text() == text.replace("60", "90") + added


def test_set_keeps_a_file_that_holds_only_comments(file):
    save(file, "# nothing yet")
    config("set", "attempts", "2")
    assert file.read_text() == "# nothing yet\nattempts: 2\n"


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("model", "big", "belongs to the scenario"),
        ("concurency", "2", "Did you mean 'concurrency'"),
        ("sccache", "true", "Did you mean 'build.sccache'"),
        ("concurrency", "-1", ">= 1"),
        ("build.sccache", "maybe", "true or false"),
        ("repos", "x", "is a section"),
        ("workdir", "", "needs a value"),
    ],
)
def test_set_refuses_what_would_not_apply(file, key, value, said):
    assert said in config("set", key, value, code=1).output
    assert not file.exists()


def test_set_says_when_the_committed_file_comes_first(file, tmp_path):
    (tmp_path / "trysquare.toml").write_text("[defaults]\nattempts = 1")
    assert "comes first" in config("set", "attempts", "2").stdout


def test_show_hides_a_token_in_an_address(file):
    save(file, "repos: {a: 'https://me:hunter2@host/a.git'}")
    assert "https://***@host/a.git" in config("show").stdout


def test_loading_imports_neither_yaml_nor_dask_when_they_are_not_needed(lab):
    lab.save()
    code = (
        "import sys, pathlib, trysquare.cli.run\n"
        "from trysquare.loading import load; load(pathlib.Path())\n"
        "print({'ruamel.yaml', 'distributed'} & sys.modules.keys())"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=lab.folder, env=os.environ | lab.env)
        == b"set()\n"
    )
