import signal
import tomllib

import pytest

from tests.support import commit, git, wait_for
from trysquare.suites.prompts import draft_prompt
from trysquare.workspace.files import scan

MINE = ("tasks", "mine", "../repo", "--test-command", "sh {tests}", "--repeats", 1)


def feature(repo, word, test=None):
    files = {f"src/{word}": f"{word}\n", f"tests/{word}_test.sh": test or f"grep -q {word} src/{word}\n"}
    return commit(repo, files, message=f"Add {word}")[:10]


def entries(lab):
    return tomllib.loads((lab.folder / "tasks.toml").read_text())["tasks"]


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
    assert log.read_text() == "\n"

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


def test_a_prompt_keeps_the_request_and_loses_the_answer():
    patch = " def mean(xs):\n-    return sum(xs)\n+    return sum(xs) / len(xs)\n+    # Fix the mean\n"
    message = (
        "Fix the mean (#12)\n\nIn `def mean(xs):` use `return sum(xs) / len(xs)`.\n\n"
        "@@ -1 +1 @@\n-old\n+new\n\nhttps://example.org/o/r/pull/12\n\nSigned-off-by: A <a@example.org>\n"
    )
    assert draft_prompt(message, patch) == "Fix the mean\n\nIn `def mean(xs):` use `[...]`.\n"
    assert draft_prompt("return sum(xs) / len(xs)", patch) == ""
