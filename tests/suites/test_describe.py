import signal

import pytest

from tests.support import commit, wait_for

TICKET = (
    """printf '%s\\n' '{"usage": {"input": 100, "output": 10}, "response": "A ticket. return 1 + 1 + 1"}'"""
)
DESCRIBE = ("tasks", "describe")


@pytest.fixture
def mined(lab):
    """Two mined tasks, and a scripted agent that answers with a ticket which quotes the fix."""
    lab.prompts = []
    for word in ("ant", "bee"):
        files = {
            f"{word}.sh": f"{word}_count=3\nreturn 1 + 1 + 1\n",
            f"tests/{word}_test.sh": f"grep -q {word}_count {word}.sh\n",
        }
        lab.prompts.append(
            lab.folder / "tasks" / commit(lab.repo, files, message=f"Add {word}")[:10] / "prompt.md"
        )
    lab("tasks", "mine", "demo", "--test-command", "sh {tests}", "--repeats", 1)
    lab.scenario["scenario"] = {"tasks": "tasks.toml"}
    lab.scenario["validation"][0]["metrics"] = ["hidden_tests"]
    lab.scenario["verdict"]["criterion"] = "hidden_tests"
    lab.scenario["protocol"]["concurrency"] = 1
    lab.agent(f"cat >> {lab.root}/asked", TICKET)
    return lab


@pytest.mark.slow
def test_each_draft_is_paid_for_once_and_a_persons_prompt_is_kept(mined):
    ant, bee = mined.prompts
    draft = ant.read_text()
    bee.write_text("My words on bee_count in bee.sh")
    assert "1 paid call to command scripted/m" in mined(*DESCRIBE, "--dry-run")
    assert (mined.launches, ant.read_text()) == (0, draft)

    output = mined(*DESCRIBE)
    assert ant.read_text() == f"A ticket. [...]\n\n{draft[draft.index('## Interface') :]}"
    assert (ant.with_name("prompt.draft.md").read_text(), bee.read_text()) == (
        draft,
        "My words on bee_count in bee.sh",
    )
    assert (output.count("model-written"), "2 of 2 tasks sound" in output) == (1, True)
    asked = (mined.root / "asked").read_text()
    assert ("+grep -q ant_count" in asked, "1 + 1" in asked) == (True, False)

    assert "0 paid calls" in mined(*DESCRIBE, "--retry")
    ant.write_text(draft)
    mined(*DESCRIBE)
    assert (mined.launches, ant.read_text()) == (1, draft)


@pytest.mark.slow
def test_a_kill_loses_no_answer_and_repeats_no_call(mined):
    ended = mined.root / "ended"
    # The first call stops trysquare before it answers, so the answer is there but cannot be recorded.
    mined.agent(f"[ -e {ended} ] || kill -STOP $(cat {mined.root}/pid)", f"{TICKET}; touch {ended}")
    process = mined.start(*DESCRIBE)
    (mined.root / "pid").write_text(str(process.pid))
    wait_for(lambda: ended.exists() and any(path.read_text() for path in mined.workdir.rglob("logs/outcome")))
    process.kill()
    process.communicate()
    assert not [prompt for prompt in mined.prompts if "A ticket" in prompt.read_text()]

    mined(*DESCRIBE)
    assert (mined.launches, [prompt.read_text()[:8] for prompt in mined.prompts]) == (2, ["A ticket"] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_call_that_was_cut_short_is_paid_for_again_only_when_asked(mined, stop):
    mined.agent("sleep 60")
    process = mined.start(*DESCRIBE)
    wait_for(lambda: mined.launches)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[0]

    mined.agent("true", TICKET)
    assert "To pay again, add --retry" in mined(*DESCRIBE, code=1)
    assert mined.launches == 2
    mined(*DESCRIBE, "--retry")
    assert mined.launches == 3


def test_an_edit_made_during_the_call_is_kept(mined):
    ant = mined.prompts[0]
    mined.agent(f"echo ant_count in ant.sh > {ant}", TICKET)
    mined(*DESCRIBE, "--only-task", ant.parent.name)
    assert ant.read_text() == "ant_count in ant.sh\n"
