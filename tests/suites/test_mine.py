import os
import signal
import sys
import tomllib

import pytest

from tests.init.projects import offer_pytest
from tests.support import commit, git, wait_for
from trysquare.suites.scenario_edits import link_suite
from trysquare.suites.spread import Place, spread
from trysquare.workspace.files import scan

MINE = ("tasks", "mine", "../repo", "--test-command", "sh {tests}", "--repeats", 1)


def feature(repo, word, test=None):
    files = {f"src/{word}": f"{word}\n", f"tests/{word}_test.sh": test or f"grep -q {word} src/{word}\n"}
    return commit(repo, files, message=f"Add {word}")[:10]


def entries(lab, folder=""):
    return tomllib.loads((lab.folder / folder / "tasks.toml").read_text())["tasks"]


def test_a_mined_suite_is_sound_and_tells_solving_from_idling(boxed):
    lab = boxed
    parent = git(lab.repo, "rev-parse", "HEAD")
    ant = feature(lab.repo, "ant")
    feature(lab.repo, "vacuous", "true\n")
    feature(lab.repo, "wrong", "false\n")
    commit(lab.repo, {"a.txt": "no test\n"})
    commit(lab.repo, {"tests/doc_test.sh": "true\n", "README.md": "words\n"})
    bee = feature(lab.repo, "bee")
    before = scan(lab.repo)

    output = lab(*MINE)
    assert scan(lab.repo) == before
    assert not [path for path in lab.workdir.rglob("*") if path.is_file() and path.suffix != ".lock"]
    for why in (
        "passes untouched",
        "fails with the solution",
        "changes no source",
        "adds or changes no test",
    ):
        assert f"    1  {why}" in output
    assert 'tasks = "tasks.toml"' in output
    assert [entry["id"] for entry in entries(lab)] == [bee, ant]
    assert (entries(lab)[1]["repo"], entries(lab)[1]["etalon"]) == ("demo", parent)
    assert "tests/" not in (lab.folder / "tasks" / ant / "solution.patch").read_text()

    lab.scenario["scenario"] = {"tasks": "tasks.toml"}
    lab.scenario["validation"][0]["metrics"] = ["hidden_tests"]
    lab.scenario["verdict"]["criterion"] = "hidden_tests"
    lab.agent("read _ word; [ -f AGENTS.md ] && echo $word > src/$word")
    assert "2 of 2 tasks sound" in lab("tasks", "check", "--repeats", 1)
    lab("run")
    assert [row["metrics"]["hidden_tests"] for row in lab.rows()] == [False, False, True, True]


@pytest.mark.slow
def test_check_repeats_only_what_mine_has_not_repeated_as_it_now_is(lab):
    log = lab.root / "tried"
    ant = feature(lab.repo, "ant", f"echo >> {log}; test -e src/ant\n")
    lab(*MINE[:-2])
    lab.scenario["scenario"] = {"tasks": "tasks.toml"}
    lab.scenario["validation"][0]["metrics"] = ["hidden_tests"]
    lab.scenario["verdict"]["criterion"] = "hidden_tests"

    def test_runs(*options):
        log.unlink()
        assert "1 of 1 task sound" in lab("tasks", "check", *options)
        return len(log.read_text())

    assert (test_runs(), test_runs("--repeats", 4)) == (2, 8)
    hidden = lab.folder / "tasks" / ant / "hidden/tests/ant_test.sh"
    hidden.write_text(f"true\n{hidden.read_text()}")
    assert test_runs() == 6


@pytest.mark.slow
def test_a_prompt_names_the_expected_errors_and_a_silent_warning_makes_no_task(lab):
    def change(name, body, expects, message):
        test = f"import unittest, {name}\nclass T(unittest.TestCase):\n    def test_it(self):\n"
        test += f"        with self.{expects}:\n            {name}.act()\n"
        files = {f"{name}.py": f"import warnings\ndef act():\n    {body}\n", f"test_{name}.py": test}
        return commit(lab.repo, files, message=message)[:10]

    warns = ("warnings.warn('', FutureWarning)", "assertWarns(FutureWarning)")
    strict = change("strict", "raise KeyError", "assertRaises(KeyError)", "Turn every call down")
    change("silent", *warns, "Add an action")
    told = change("told", *warns, "Add an action, which warns")
    output = lab(*MINE[:3], "--test-command", f"{sys.executable} -m unittest {{tests}}", "--repeats", 1)
    assert {entry["id"] for entry in entries(lab)} == {strict, told}
    assert "1  has tests that expect a warning which it does not mention" in output
    assert "warnings:\n\n- `KeyError`" in (lab.folder / "tasks" / strict / "prompt.md").read_text()


def test_mining_goes_on_where_it_was_stopped_and_keeps_the_users_edits(lab):
    log, gate = lab.root / "tried", lab.root / "gate"
    ant = feature(lab.repo, "ant", f"until [ -e {gate} ]; do sleep 0.05; done; test -e src/ant\n")
    feature(lab.repo, "wrong", f"echo >> {log}; false\n")
    bee = feature(lab.repo, "bee")
    cat = feature(lab.repo, "cat")
    process = lab.start(*MINE)
    ledger = lab.folder / "tasks/mined.json"
    wait_for(lambda: ledger.exists() and "fails" in ledger.read_text())
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[0]
    assert process.returncode == 130

    gate.touch()
    _, _, second = (lab.folder / "tasks.toml").read_text().split("[[tasks]]")
    lab.write({"tasks.toml": f"# mine\n[[tasks]]{second}", f"tasks/{cat}/prompt.md": "My words"})
    assert "you removed it" in lab(*MINE)
    assert [entry["id"] for entry in entries(lab)] == [bee, ant]
    assert (lab.folder / "tasks.toml").read_text().startswith("# mine\n")
    assert log.read_text() == "\n\n"  # Once untouched and once solved, in the first command alone.

    (lab.folder / "tasks.toml").unlink()
    lab(*MINE, "--limit", 1)
    assert [entry["id"] for entry in entries(lab)] == [cat]
    assert (lab.folder / "tasks" / cat / "prompt.md").read_text() == "My words"


def test_any_layout_can_be_mined_with_its_globs_and_its_setup(lab):
    feature(lab.repo, "old")
    files = {"src/b.txt": "three\n", "src/b.verify": "test -e built && grep -q three src/b.txt\n"}
    commit(lab.repo, files, message="Count on")
    lab.write({"install.sh": "#!/bin/sh\ntouch built\n"})
    options = ("--tests", "*.verify", "--rev", "HEAD~1..", "--into", "sub")
    assert "fails with the solution" in lab(*MINE, *options, code=1)
    assert "dropped" not in lab(*MINE, *options, "--setup", "./install.sh")
    [entry] = tomllib.loads((lab.folder / "sub/tasks.toml").read_text())["tasks"]
    assert entry["setup"] == "./../install.sh"
    assert "*.verify" in entry["hidden"]["protected"]


@pytest.mark.slow
def test_a_commit_whose_tests_hang_on_the_parent_is_waited_for_only_twice_and_dropped(lab):
    feature(lab.repo, "ant", f"test -e src/ant && exit; echo >> {lab.root}/hung; sleep 99\n")
    assert "1  has tests that time out" in lab(*MINE, "--repeats", 3, "--timeout", 1, code=1)
    assert (lab.root / "hung").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("dem",), "Did you mean 'demo'?"),
        (("demo",), "--test-command"),
        (("demo", "--rev", "nowhere"), "no commit 'nowhere'"),
        (("demo", "--test-command", "no-such-runner"), "Install that program"),
    ],
)
def test_what_cannot_be_mined_is_refused_with_the_fix(lab, arguments, said):
    feature(lab.repo, "ant")
    assert said in lab("tasks", "mine", *arguments, code=1)
    assert not (lab.folder / "tasks.toml").exists()


@pytest.mark.slow
def test_picks_are_spread_over_folders_and_sizes_and_can_be_narrowed(lab, monkeypatch):
    def change(path, lines=1):
        files = {path: "x\n" * lines, f"tests/{path.replace('/', '_')}_test.sh": f"test -e {path}\n"}
        commit(lab.repo, files, message=f"Add {path}\n\nWith a body.")

    def titles(into, *options):
        lab(*MINE, "--into", into, *options)
        return [entry["title"][4:] for entry in entries(lab, into)]

    with monkeypatch.context() as patch:
        patch.setenv("GIT_COMMITTER_DATE", "2001-02-03T12:00:00")
        change("web/old")
    for path, lines in (("web/large", 100), ("api/one", 1), ("api/two", 1), ("api/three", 1)):
        change(path, lines)
    assert titles("spread", "--limit", 2) == ["api/three", "web/large"]
    assert titles("web", "--path", "web") == ["web/large", "web/old"]
    assert titles("recent", "--path", "web", "--since", "2002-01-01") == ["web/large"]


@pytest.mark.slow
def test_init_mine_and_check_give_a_fair_suite_with_no_edit_by_hand(lab):
    old = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_known(self): self.fail()\n"
    offer_pytest(lab)
    lab.env["PATH"] = f"{sys.base_prefix}/bin:{os.environ['PATH']}"
    commit(lab.repo, {"requirements.txt": "", "calc.py": "", "tests/test_calc.py": old})
    code = 'def double(number):\n    """Return twice the number."""\n    return number * 2 + 0\n'
    tests = f"{old}    def test_double(self): assert calc.double(2) == 4\n"
    news = "- Numbers can be doubled.\n"
    fair = commit(lab.repo, {"calc.py": code, "tests/test_calc.py": tests, "NEWS.md": news}, message="Double")
    tests += "    def test_helper(self): calc._Helper()\n"
    commit(lab.repo, {"calc.py": f"{code}class _Helper: pass\n", "tests/test_calc.py": tests})
    lab("init", "new", "--repo", lab.repo)
    scenario = lab.folder / "new/scenario.toml"
    before = scenario.read_text()

    output = lab("tasks", "mine", lab.repo, "--into", "new", "--repeats", 1)
    assert "1  has tests that need new private names" in output
    assert set(scenario.read_text().splitlines()) - set(before.splitlines()) == {
        'tasks = "tasks.toml"',
        'metrics = ["delivered", "lines_changed", "hidden_tests"]',
        'criterion = "hidden_tests"',
        'claim = "these_tasks"',
    }
    prompt = lab.folder / f"new/tasks/{fair[:10]}/prompt.md"
    assert all(
        part in prompt.read_text() for part in (news, "def double(number):", "Return twice", "test_double`")
    )
    assert "* 2" not in prompt.read_text()
    sound = "Double  fails untouched, passes with the solution, 1 test, 1 left out"
    assert sound in lab("tasks", "check", "new", "--repeats", 1)

    prompt.write_text("Numbers can be doubled.")
    assert "prompt of 'baseline': double (calc.py)" in lab("tasks", "check", "new", "--repeats", 1, code=1)


@pytest.mark.parametrize(
    ("text", "made"),
    [
        (
            '[[validation]]\nmode = "script"\nmetrics = ["s"]\n'
            "[verdict] # mine\ncriterion = 's'\nbetter = \"lower\"",
            True,
        ),
        (
            '[[validation]]\nmode = "checks"\nmetrics = [ # a ] mine\n  "s",\n]\n[verdict]\ncriterion="s"\n',
            True,
        ),
        ('validation = [{mode = "checks", metrics = ["s"]}] # mine\n[verdict]\ncriterion = "s"', False),
        ('[[validation]]\nmode = "checks"\nmetrics = ["s"]\n[verdict]\ncriterion = "s"\nmargin = 5', False),
    ],
)
def test_a_scenario_is_edited_rightly_or_left_as_it_is(tmp_path, text, made):
    (path := tmp_path / "scenario.toml").write_text(text)
    edits, was_made = link_suite(path, "tasks.toml")
    assert (str(edits[0]), was_made) == ('[scenario] tasks = "tasks.toml"', made)
    if not made:
        assert path.read_text() == text
        return
    now = tomllib.loads(path.read_text())
    assert [metric for table in now["validation"] for metric in table["metrics"]] == ["s", "hidden_tests"]
    assert (now["verdict"]["criterion"], now["verdict"].get("better", "higher")) == ("hidden_tests", "higher")
    assert link_suite(path, "tasks.toml") == ([], False)


def test_of_like_commits_those_that_share_an_install_come_first():
    places = [Place("src", 5, "a"), Place("src", 5, "b"), Place("src", 5, "a"), Place("web", 99, "c")]
    assert [place.manifests for place in spread(places, lambda place: place, 9)] == ["a", "a", "c", "b"]


@pytest.mark.slow
def test_sweeps_and_changes_of_dependencies_alone_are_dropped_untried(lab):
    commit(lab.repo, {"src/all": "", **{f"tests/{n}_test.sh": "test -e src/all" for n in range(21)}})
    commit(lab.repo, {"Gemfile": "", "tests/gem_test.sh": "test -e Gemfile"})
    output = lab(*MINE, code=1)
    assert ("1  sweeps through more than 20" in output, "1  changes no source" in output) == (True, True)
