import tempfile
from pathlib import Path

import pytest

from trysquare.errors import Refusal
from trysquare.spec.config import address, load_config


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def config(tmp_path, text):
    (tmp_path / "trysquare.toml").write_text(text)
    return load_config(tmp_path / "deeper" / "still")


def test_paths_are_expanded_and_urls_are_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("CODE", "/code")
    monkeypatch.setenv("HOME", "/home/me")
    urls = ["https://host/$CODE/a.git", "git@host:org/$CODE.git", "file:///~/a", "ssh://host/a"]
    names = "".join(f'{n} = "{where}"\n' for n, where in enumerate(["near", "$CODE/a", "~/a", *urls]))
    repos = config(tmp_path, f"[repos]\n{names}").machine.repos
    assert list(repos.values()) == [str(tmp_path / "near"), "/code/a", "/home/me/a", *urls]


def test_what_is_measured_cannot_come_from_the_config(tmp_path):
    with pytest.raises(
        Refusal, match=r"model, \[defaults\] repetitions, \[agent\] thinking.*belongs to the scenario"
    ):
        config(tmp_path, 'model = "x"\n[defaults]\nrepetitions = 3\n[agent]\nthinking = "x"')


@pytest.mark.parametrize("written", ["$TMPDIR/mine", "${TMPDIR}/mine"])
@pytest.mark.parametrize("value", [None, "", "/fast"])
def test_tmpdir_is_the_temp_folder_where_it_is_not_set(tmp_path, monkeypatch, written, value):
    monkeypatch.setenv("TMPDIR", value or "")
    if value is None:
        monkeypatch.delenv("TMPDIR")
    workdir = config(tmp_path, f'[defaults]\nworkdir = "{written}"').machine.workdir
    assert workdir == Path(value or tempfile.gettempdir(), "mine").resolve()


def test_any_other_variable_must_be_set(tmp_path):
    with pytest.raises(Refusal, match=r"\$TMPDIR_2, which is not set"):
        config(tmp_path, '[defaults]\nworkdir = "$TMPDIR_2/mine"')


@pytest.mark.parametrize("line", ["cpus = 2", 'memory = "4g"', 'image = "agents:1"'])
def test_a_containers_keys_point_to_the_scenario(tmp_path, line):
    with pytest.raises(Refusal, match=rf"cannot set {line.split()[0]}\. Move that to \[agent\]"):
        config(tmp_path, f"[isolation]\n{line}")


def test_a_repository_may_be_called_model(tmp_path):
    assert address(config(tmp_path, '[repos]\nmodel = "/m"').machine, "model") == "/m"


def test_a_misspelt_key_is_refused_with_the_near_one(tmp_path):
    with pytest.raises(Refusal, match="Did you mean 'concurrency'"):
        config(tmp_path, "[defaults]\nconcurency = 3")


def test_a_value_typed_into_env_is_refused_and_not_echoed(tmp_path):
    with pytest.raises(Refusal, match="'KEY'") as caught:
        config(tmp_path, '[isolation]\nenv = ["KEY=hunter2"]')
    assert "hunter2" not in str(caught.value)


def test_an_unknown_repository_names_the_known_ones_and_the_file(tmp_path):
    machine = config(tmp_path, '[repos]\nshop = "a"\nblog = "b"').machine
    with pytest.raises(Refusal, match=r"trysquare\.toml.*Did you mean 'shop'.*'blog'"):
        address(machine, "shp")


def test_with_no_config_the_refusal_shows_the_two_lines_to_write(tmp_path):
    with pytest.raises(Refusal, match=r'Create one(.|\n)*\[repos\]\n  shop = "'):
        address(load_config(tmp_path).machine, "shop")


def test_a_config_that_was_asked_for_must_exist(tmp_path):
    with pytest.raises(Refusal, match=r"absent\.toml"):
        load_config(tmp_path, tmp_path / "absent.toml")


def test_a_flag_beats_the_scenario_which_beats_the_config(lab):
    from trysquare.loading import load

    lab.config["defaults"] |= {"concurrency": 2, "timeout": 20, "attempts": 7, "seed": 5}
    lab.scenario["protocol"] |= {"concurrency": 3, "timeout": 30}
    lab.scenario["verdict"]["seed"] = 0
    lab.save()
    experiment = load(lab.folder / "scenario.toml", concurrency=4)
    assert (experiment.load.concurrency, experiment.load.timeout, experiment.load.attempts) == (4, 30, 7)
    assert (experiment.verdict.draws, experiment.verdict.seed) == (200, 0)
