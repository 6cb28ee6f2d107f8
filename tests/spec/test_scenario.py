import pytest

from trysquare.errors import Refusal
from trysquare.loading import load


def refusal(lab):
    with pytest.raises(Refusal) as caught:
        lab.load()
    return str(caught.value)


def text(experiment, cell, key):
    digest = getattr(experiment.cells[cell].inputs[""], key)
    return digest and experiment.contents.text(digest)


@pytest.fixture
def grid(lab):
    del lab.scenario["variants"]
    lab.scenario |= {
        "axes": {"rule": ["none", "strict"], "effort": ["low", "high"]},
        "values": {"rule": {"strict": {"context": "Be strict"}}},
        "presets": {"high": {"thinking": "high"}, "big": {"model": "big"}, "small": {"model": "small"}},
    }
    lab.scenario["verdict"]["reference"] = {"effort": "low", "rule": "none"}
    return lab


def test_cells_come_as_grid_then_includes_then_variants(grid):
    grid.scenario["axes"] |= {
        "exclude": [{"rule": "strict", "effort": "low"}],
        "include": [["big", "high"], {"name": "x", "use": ["small"]}],
    }
    grid.scenario["variants"] = {"own": {"use": ["big", "small"], "model": "mine"}}
    experiment = grid.load()
    assert list(experiment.cells) == ["none / low", "none / high", "strict / high", "+high+big", "x", "own"]
    assert [cell.inputs[""].model for cell in experiment.cells.values()] == [
        "m",
        "m",
        "m",
        "big",
        "small",
        "mine",
    ]
    assert experiment.cells["strict / high"].inputs[""].thinking == "high"
    assert text(experiment, "strict / high", "context") == "Be strict"
    assert experiment.verdict.reference == "none / low"


def test_appended_rules_add_up(grid):
    grid.scenario["presets"] |= {"a": {"context_append": "Rule A"}, "b": {"context_append": "Rule B"}}
    grid.scenario["variants"] = {"both": {"use": ["a", "b"]}}
    assert text(grid.load(), "both", "context_append") == "Rule A\n\nRule B\n"


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda s: s.update(variants={"x": {"use": ["big", "small"]}}), ["'big'", "'small'", "'model'"]),
        (lambda s: s["values"]["rule"]["strict"].update(thinking="max"), ["disagree", "'thinking'"]),
        (lambda s: s["axes"]["effort"].append("max"), ["[values.effort.max]", "changes nothing"]),
        (lambda s: s["values"]["rule"].update(strct={"model": "x"}), ["Did you mean 'strict'"]),
        (lambda s: s["values"]["rule"]["strict"].update(thinkng="x"), ["[values.rule.strict]", "'thinking'"]),
        (lambda s: s["axes"].update(exclude=[{"rul": "none"}]), ["exclude", "Did you mean 'rule'"]),
        (lambda s: s["axes"].update(effort=[1, 2]), ["effort", "text in quotes"]),
        (lambda s: s["presets"].update(a={"use": ["b"]}, b={"use": ["a"]}), ["circle"]),
        (lambda s: s.update(variants={"again": {"use": ["high"]}}), ["same inputs", "control = true"]),
        (lambda s: s["verdict"].update(reference={"rule": "none"}), ["reference", "'effort'"]),
        (lambda s: s["verdict"].update(reference="none/low"), ["Did you mean 'none / low'"]),
        (lambda s: s["verdict"].update(criterion="deliverd"), ["Did you mean 'delivered'"]),
        (lambda s: s["verdict"].update(criterion="touched"), ["criterion", "true or false"]),
        (lambda s: s["task"].update(promt="x"), ["[task] has no key 'promt'", "'prompt'"]),
        (lambda s: s["task"].update(prompt="promt.md"), ["[task] prompt", "promt.md"]),
        (lambda s: s["task"].update(prompt="rules/my rule.md"), ["[task] prompt", "cannot read"]),
        (lambda s: s["agent"].update(command="sh agent.sh"), ["[agent] command", "./agent.sh"]),
        (lambda s: s["task"].pop("prompt"), ["no prompt"]),
        (lambda s: s["task"].update(test_command="make && make test"), ["`&&`", "sh -c"]),
        (lambda s: s["task"].update(test_command="make>log"), ["`>`"]),
        (lambda s: s["task"].update(etalon="--upload-pack=x"), ["etalon"]),
        (lambda s: s.update(task=[s["task"]]), ["[[tasks]]"]),
        (lambda s: s.update(validation=s["validation"][0]), ["[[validation]]"]),
        (lambda s: s["protocol"].pop("repetitions"), ["[protocol] lacks 'repetitions'"]),
        (lambda s: s["protocol"].update(repetitions=0), ["[protocol] repetitions", ">= 1"]),
        (lambda s: s["protocol"].update(repetitions="10"), ["[protocol] repetitions", "whole number"]),
        (lambda s: s["protocol"].update(repetitions=True), ["[protocol] repetitions", "whole number"]),
        (lambda s: s["protocol"].update(timeout=float("nan")), ["[protocol] timeout"]),
        (lambda s: s["protocol"].update(repetitions=10_000_000), ["limit is 100,000"]),
        (lambda s: s["axes"].update({f"a{n}": ["x", "y"] for n in range(40)}), ["limit is 1,000"]),
        (lambda s: s["validation"][0].update(mode="check"), ["Did you mean 'checks'"]),
        (lambda s: s["validation"][0]["metrics"].append("tests"), ["test_command"]),
        (lambda s: s["validation"].append({"mode": "form", "metrics": ["delivered"]}), ["one owner"]),
    ],
)
def test_a_faulty_scenario_is_refused_with_file_key_and_fix(grid, edit, words):
    edit(grid.scenario)
    message = refusal(grid)
    assert all(word in message for word in ["scenario.toml", *words]), message


def test_a_control_may_repeat_another_cell(lab):
    lab.scenario["variants"]["again"] = {"control": True}
    cells = lab.load().cells
    assert cells["again"].inputs == cells["base"].inputs


def test_an_operator_inside_quotes_is_an_ordinary_argument(lab):
    lab.scenario["task"]["test_command"] = """sh -c 'a && b' "x|y" \\;"""
    assert lab.load().tasks[""].judging.test_command == ("sh", "-c", "a && b", "x|y", ";")


@pytest.mark.parametrize(
    "prompt",
    ["fix src/a.py", "- first item", "@team look", "Fix.", "Update the docs/intro.md", "x" * 300_000],
    ids=len,
)
def test_a_prompt_that_names_no_file_is_text(lab, prompt):
    lab.scenario["task"]["prompt"] = prompt
    assert text(lab.load(), "base", "prompt") == prompt


def test_text_and_file_can_be_explicit(lab):
    lab.write({"ask": "From the file"})
    lab.scenario["task"]["prompt"] = {"text": "ask"}
    lab.scenario["variants"]["rule"] = {"prompt": {"file": "ask"}}
    experiment = lab.load()
    assert [text(experiment, cell, "prompt") for cell in experiment.cells] == ["ask", "From the file"]


def test_files_saved_on_windows_load_like_clean_ones(lab):
    lab.write({"prompt.md": "Café\nsecond line\n"})
    lab.scenario["task"]["prompt"] = "prompt.md"
    clean = lab.load()
    for name in ("scenario.toml", "trysquare.toml", "prompt.md"):
        lab.write({name: b"\xef\xbb\xbf" + (lab.folder / name).read_bytes().replace(b"\n", b"\r\n")})
    windows = load(lab.folder / "scenario.toml")
    assert (windows.cells, windows.machine) == (clean.cells, clean.machine)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_a_prompt_in_another_encoding_is_refused(lab, encoding):
    lab.write({"prompt.md": "Café au lait".encode(encoding)})
    lab.scenario["task"]["prompt"] = "prompt.md"
    assert "[task] prompt" in refusal(lab)
    assert "Save it as UTF-8" in refusal(lab)


@pytest.mark.parametrize(
    ("name", "content", "mode", "words"),
    [
        ("score.py", "def (", 0o644, "does not parse"),
        ("score.sh", "#!/bin/sh\n", 0o644, "chmod +x"),
        ("score.sh", "#!/bin/sh\r\necho\r\n", 0o755, "LF line ends"),
        ("other.py", "", 0o644, 'mode = "checks"'),
    ],
)
def test_a_validator_that_cannot_start_is_refused(lab, name, content, mode, words):
    lab.write({name: content})
    (lab.folder / name).chmod(mode)
    lab.scenario["validation"].append({"mode": "script", "command": "score" + name[-3:], "metrics": ["ok"]})
    assert words in lab("run", code=1)
    assert lab.launches == 0


def test_a_validator_changes_with_the_files_that_it_names_and_no_others(lab):
    lab.validator("import helper\nreturn {}", ["ok"])
    lab.write(
        {"helper.py": "from lib import deep\nopen('expected.json')", "lib/deep.py": "", "expected.json": "1"}
    )
    seen = [lab.load().validators[1].fingerprint]
    for name in ("helper.py", "lib/deep.py", "expected.json"):
        lab.write({name: (lab.folder / name).read_text() + "\n"})
        seen.append(lab.load().validators[1].fingerprint)
    assert len(set(seen)) == 4
    lab.write({"notes.md": "unrelated", "other.py": ""})
    assert lab.load().validators[1].fingerprint == seen[-1]


def test_run_ids_do_not_depend_on_the_repetition_count(lab):
    few = lab.load().runs()
    lab.scenario["protocol"]["repetitions"] = 500
    many = lab.load().runs()
    assert many[:2] == few
    assert len({run.id for run in many}) == 1000


@pytest.mark.parametrize(
    ("command", "edited"),
    [
        ("python3 -m checks.main", "checks/main.py"),
        ("sh -c 'python3 other.py $0'", "other.py"),
        ("link.py", "checks/helper.py"),
        ("other.py --limit=limit.txt", "limit.txt"),
        ("other.py gold", "gold/a.txt"),
        ("checks/main.py", "my data.txt"),
    ],
)
def test_a_validator_changes_with_what_it_reaches_in_a_roundabout_way(lab, command, edited):
    lab.write({"checks/main.py": "import helper\nopen('my data.txt')\n", "other.py": ""} | {edited: ""})
    (lab.folder / "link.py").symlink_to("checks/main.py")
    lab.scenario["validation"].append({"mode": "script", "command": command, "metrics": ["ok"]})
    before = lab.load().validators[1].fingerprint
    lab.write({edited: "# edited"})
    assert before and before != lab.load().validators[1].fingerprint
